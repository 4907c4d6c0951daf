;export default {
  render({ model, el }) {
    const plotly = module.exports;
    const plot = el.appendChild(document.createElement("div"));
    el.style.overflow = "auto hidden";
    const draw = () => {
      const json = model.get("figure_json");
      plot.hidden = !json;
      if (!json) return plotly.purge(plot);
      const figure = JSON.parse(json);
      plot.style.height = `${figure.layout.height}px`;
      plot.style.minWidth = `${figure.layout.meta.min_width}px`;
      plotly.react(plot, { ...figure, config: model.get("plot_config") });
    };
    // plotly follows the window's size, but a notebook's pane changes on its own.
    const resizing = new ResizeObserver(() => plot.data && plot.offsetWidth && plotly.Plots.resize(plot));
    resizing.observe(el);
    model.on("change:figure_json", draw);
    draw();
    return () => {
      resizing.disconnect();
      plotly.purge(plot);
    };
  },
};
