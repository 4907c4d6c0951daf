// Each kind of editor takes its host, and what to call on a change and on a key. It returns how to drive it.
const PACKAGES = ["@codemirror/state", "@codemirror/view", "@codemirror/commands", "@codemirror/language",
  "@codemirror/search", "@jupyterlab/codemirror"];

async function codeMirror(host, typed, pressed) {
  const [state, view, commands, language, search, jupyter] = await Promise.all(PACKAGES.map(matmulLabHost.shared));
  const { Annotation, Compartment, EditorState, StateEffect, StateField } = state, { Decoration, EditorView } = view;
  const [setErrors, loading, locking] = [StateEffect.define(), Annotation.define(), new Compartment()];
  const errors = StateField.define({
    create: () => Decoration.none,
    update: (marks, change) => change.effects.find((one) => one.is(setErrors))?.value ?? marks.map(change.changes),
    provide: (field) => EditorView.decorations.from(field),
  });
  const key = (name, action) => ({ key: name, run: () => (pressed(action), true) });
  const extensions = [
    view.lineNumbers(), view.drawSelection(), view.highlightActiveLine(), commands.history(), errors, locking.of([]),
    language.StreamLanguage.define(glsl), language.bracketMatching(), language.indentUnit.of("    "), jupyter.jupyterTheme,
    view.keymap.of([
      key("Shift-Enter", "run"), key("Mod-Enter", "run"), key("Mod-s", "save"), commands.indentWithTab,
      { key: "Mod-Shift-z", run: commands.redo }, { key: "Enter", run: commands.insertNewlineKeepIndent },
      ...commands.defaultKeymap, ...commands.historyKeymap, ...search.searchKeymap,
    ]),
    EditorView.contentAttributes.of({ "aria-label": "shader source" }),
    EditorView.updateListener.of(({ docChanged, transactions, state }) => {
      if (docChanged && !transactions.some((one) => one.annotation(loading))) typed(state.doc.toString());
    }),
  ];
  const editor = new EditorView({ parent: host }), histories = new Map();
  let shown;
  return {
    load(name, text) {
      if (name !== shown) {
        histories.set(shown, editor.state);
        editor.setState(histories.get((shown = name)) ?? EditorState.create({ doc: text, extensions }));
      }
      if (editor.state.doc.toString() === text) return;
      const annotations = [loading.of(true), commands.isolateHistory.of("full")];
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text }, annotations });
    },
    lock: (locked) => editor.dispatch({ effects: locking.reconfigure(EditorState.readOnly.of(locked)) }),
    mark(found) {
      const { doc } = editor.state, start = (line) => doc.line(Math.min(line, doc.lines)).from;
      const marks = found.map(([line, title]) => Decoration.line({ class: "lab-faulty", attributes: { title } }).range(start(line)));
      editor.dispatch({ effects: setErrors.of(Decoration.set(marks, true)) });
      if (found.length) editor.scrollDOM.scrollTop = editor.lineBlockAt(start(found[0][0])).top - 80;
    },
    close: () => editor.destroy(),
  };
}

// Outside JupyterLab there is no CodeMirror to borrow.
function textArea(host, typed, pressed) {
  const area = Object.assign(host.appendChild(document.createElement("textarea")), { spellcheck: false, wrap: "off" });
  area.setAttribute("aria-label", "shader source");
  area.addEventListener("input", () => typed(area.value));
  area.addEventListener("keydown", (event) => {
    const control = event.ctrlKey || event.metaKey;
    const action = event.key === "Enter" && (control || event.shiftKey) ? "run" : event.key === "s" && control && "save";
    if (action) event.preventDefault(), pressed(action);
  });
  return { load: (_, text) => area.value !== text && (area.value = text), lock: (locked) => (area.readOnly = locked), mark() {} };
}

export default linked(async ({ el, link, on }) => {
  const host = Object.assign(el.appendChild(document.createElement("div")), { className: "lab-editor" });
  host.dataset.lmSuppressShortcuts = "true";
  host.addEventListener("keydown", (event) => event.key !== "Escape" && event.stopPropagation());
  const author = String(Math.random());
  let name;
  const typed = (text) => link.send({ typed: { name, text, author } });
  const pressed = (key) => {
    link.send({ pressed: key });
    if (key === "save") globalThis.matmulLabHost?.saveNotebook();
  };
  const editor = await (globalThis.matmulLabHost ? codeMirror : textArea)(host, typed, pressed);
  const lock = () => {
    editor.lock(link.get("read_only"));
    host.classList.toggle("lab-locked", link.get("read_only"));
  };
  const load = () => {
    const document = link.get("document");
    if (document.author === author) return;  // the echo of typing, which may have gone on since
    editor.load((name = document.name), document.text);
    lock();
  };
  const mark = () => editor.mark(link.get("errors"));
  on("change:document", () => (load(), mark()));
  on("change:read_only", lock);
  on("change:errors", mark);
  load();
  mark();
  return editor.close;
});
