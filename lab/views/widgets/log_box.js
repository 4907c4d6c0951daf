const PIECE = 2 ** 21, LONGEST_TEXT = 2 ** 20;  // a box with more text than this stalls the page
const sizeOf = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

export default linked(({ el, link, model, on }) => {
  el.innerHTML = `<div class="lab-log-box" data-lm-suppress-shortcuts="true"><b></b>
    <textarea rows="7" spellcheck="false" wrap="off"></textarea>
    <div class="lab-files"><button class="jupyter-button" title="Add one or more files, or drop them on the box">Upload</button>
    <input type="file" multiple hidden><span></span><span role="status"></span></div></div>`;
  const [title, area, button, input, list, status] = el.querySelectorAll("b, textarea, button, input, span");
  const author = String(Math.random());
  title.textContent = area.ariaLabel = model.get("title");
  area.placeholder = model.get("hint");

  let taken, queue = Promise.resolve();
  on("msg:custom", () => taken?.());
  async function send(files) {
    const tooLarge = files.filter((file) => file.size > model.get("most_bytes"));
    const fitting = files.filter((file) => !tooLarge.includes(file));
    let trouble = tooLarge.map((file) => `${file.name} is too large: the limit for a log is 1 GiB; cut out the part to read.`);
    status.className = "";
    for (const file of fitting) {
      try {
        for (let start = 0; start < file.size || start === 0; start += PIECE) {
          status.textContent = `Sending ${file.name}: ${Math.floor((100 * start) / (file.size || 1))}%`;
          const content = await file.slice(start, start + PIECE).arrayBuffer();
          const piece = { name: file.name, start, size: file.size, is_last_file: file === fitting.at(-1) };
          await new Promise((resolve) => ((taken = resolve), link.send({ piece }, {}, content.byteLength ? [content] : [])));
        }
      } catch (error) {
        trouble = [...trouble, `${file.name} cannot be read: ${error.message}`];
      }
    }
    Object.assign(status, { textContent: trouble.join(" "), className: "lab-trouble" });
  }
  const upload = (files) => (queue = queue.then(() => send(files)));
  const asAFile = (text) => upload([new File([text], "pasted text")]);

  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => (upload([...input.files]), (input.value = "")));
  area.addEventListener("keydown", (event) => event.key !== "Escape" && event.stopPropagation());
  area.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  area.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length) event.preventDefault(), upload([...event.dataTransfer.files]);
  });
  area.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text");
    if (text.length > LONGEST_TEXT) event.preventDefault(), asAFile(text);
  });
  area.addEventListener("input", () => {
    if (area.value.length > 2 * LONGEST_TEXT) asAFile(area.value), (area.value = "");
    link.send({ typed: { text: area.value, author } });
  });

  const load = () => link.get("document").author === author || (area.value = link.get("document").text);
  const listFiles = () => list.replaceChildren(...link.get("files").map(([number, name, size]) => {
    const item = Object.assign(document.createElement("span"), { className: "lab-file", textContent: `${name} (${sizeOf(size)})` });
    const remove = Object.assign(document.createElement("button"), { textContent: "×", ariaLabel: `Remove ${name}`, title: "Remove it" });
    remove.addEventListener("click", () => link.send({ removed: number }));
    item.append(remove);
    return item;
  }));
  on("change:document", load);
  on("change:files", listFiles);
  load();
  listFiles();
});
