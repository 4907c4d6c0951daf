export default {
  render({ model, el }) {
    el.innerHTML = `<div class="lab-editor" data-lm-suppress-shortcuts="true"><div aria-hidden="true"></div>
      <textarea aria-label="shader source" spellcheck="false" wrap="off" autocapitalize="off"></textarea></div>`;
    const [gutter, area] = el.firstChild.children;
    const number = () => {
      const faulty = new Set(model.get("error_lines"));
      const numbers = area.value.split("\n").map((_, i) => (faulty.has(i + 1) ? `<mark>${i + 1}</mark>` : i + 1));
      gutter.innerHTML = `${numbers.join("\n")}\n\n\n`;
      gutter.scrollTop = area.scrollTop;
    };
    const load = () => {
      if (area.value !== model.get("shown")) area.value = model.get("shown");
      area.readOnly = model.get("read_only");
      number();
    };
    area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
    area.addEventListener("input", () => {
      // A change of state can be held back behind a click on Run. A message cannot.
      model.send({ typed: area.value });
      model.set("shown", area.value);
      model.save_changes();
    });
    area.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
      event.preventDefault();
      model.send({ run: true });
    });
    model.on("change:shown", load);
    model.on("change:read_only", load);
    model.on("change:error_lines", () => {
      const [first] = model.get("error_lines");
      if (first) area.scrollTop = (first - 5) * parseFloat(getComputedStyle(area).lineHeight);
      number();
    });
    load();
  },
};
