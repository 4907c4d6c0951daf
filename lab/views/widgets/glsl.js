// A tokenizer for CodeMirror's StreamLanguage.
const wordsOf = (text) => new Set(text.split(/\s+/));
const GLSL_KEYWORDS = wordsOf(`break buffer case const continue default discard do else for highp if in inout layout
  lowp mediump out precise readonly restrict return shared struct switch uniform volatile coherent while writeonly`);
const GLSL_TYPE = /^(void|bool|float|double|u?int|(u?int|float|bfloat)\d+_t|([biud]|[iuf]\d+)?(vec[234]|mat[234](x[234])?)|coopmat|tensor(Layout|View)NV)$/;

const glsl = {
  name: "glsl",
  startState: () => ({ inComment: false }),
  languageData: { commentTokens: { line: "//", block: { open: "/*", close: "*/" } } },
  token(stream, state) {
    if (state.inComment ||= !!stream.match("/*")) {
      state.inComment = !stream.match(/^.*?\*\//);
      if (state.inComment) stream.skipToEnd();
      return "comment";
    }
    if (stream.eatSpace()) return null;
    if (stream.match(/^\/\/.*/)) return "comment";
    if (stream.match(/^#\s*\w+/) || stream.match(/^\[\[\w+\]\]/)) return "meta";
    if (stream.match(/^"[^"]*"?/)) return "string";
    if (stream.match(/^(0x[\da-f]+|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)[a-z]*/i)) return "number";
    const word = stream.match(/^\w+/)?.[0];
    if (!word) return /[-+*/%<>=!&|^~?:]/.test(stream.next()) ? "operator" : null;
    if (GLSL_KEYWORDS.has(word)) return "keyword";
    if (word === "true" || word === "false") return "bool";
    return GLSL_TYPE.test(word) || word.startsWith("gl_") ? "builtin" : stream.match(/^\s*\(/, false) ? "def" : null;
  },
};
