export default {
  initialize({ model }) {
    model.on("msg:custom", ({ download }, [content]) => {
      const href = URL.createObjectURL(new Blob([content], { type: "text/html" }));
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  },
  render({ model, el }) {
    const root = el.appendChild(document.createElement("div"));
    const exhibit = mountExhibit(root, loadPlotly(), model.get("options"), (key) => model.send({ clicked: key }));
    const draw = () => exhibit.show(JSON.parse(model.get("blocks_json")));
    model.on("change:blocks_json", draw);
    draw();
    return exhibit.close;
  },
};
