export default {
  initialize({ model }) {
    model.on("msg:custom", ({ download }, [content]) => {
      const href = URL.createObjectURL(new Blob([content], { type: "text/html" }));
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  },
  async render({ model, el }) {
    const address = () => URL.createObjectURL(new Blob([model.get("plotly_module")], { type: "text/javascript" }));
    const { default: plotly } = await (globalThis.matmulLabPlotlyModule ??= import(address()));
    const root = el.appendChild(document.createElement("div"));
    const exhibit = mountExhibit(root, plotly, model.get("options"), (key) => model.send({ clicked: key }));
    const draw = () => exhibit.show(JSON.parse(model.get("blocks_json")));
    model.on("change:blocks_json", draw);
    draw();
    return exhibit.close;
  },
};
