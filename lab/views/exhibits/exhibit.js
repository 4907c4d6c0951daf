// Draws an exhibit's blocks into `root`, for a panel and for a report alike. Returns how to show and to close it.
function mountExhibit(root, plotly, { config, onDark }, onClick = () => {}) {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (document.body.dataset.jpThemeLight ?? String(!systemIsDark.matches)) === "false";
  const darkened = (key, value) => {
    if (key === "colorscale" && Array.isArray(value)) return value.map(([at, colour]) => [at, onDark[colour] ?? colour]);
    return /color$/.test(key) && typeof value === "string" ? (onDark[value] ?? value) : value;
  };
  const plots = () => [...root.querySelectorAll(".js-plotly-plot")];
  let blocks = [];

  function drawFigure(slot, json) {
    const { figure } = JSON.parse(json, isDark() ? darkened : undefined);
    const { height = 450, meta = {} } = figure.layout ?? {};
    const fresh = !slot.firstChild?.data;
    if (fresh) slot.replaceChildren(document.createElement("div"));
    const plot = slot.firstChild;
    // A figure of the user's own keeps its colours, so it keeps its white page too.
    slot.className = meta.small ? "lab-figure lab-small" : meta.min_width ? "lab-figure" : "lab-figure lab-foreign";
    Object.assign(plot.style, { height: `${height}px`, minWidth: `${meta.min_width ?? 0}px` });
    return () => {
      plotly.react(plot, { ...figure, config });
      if (fresh) plot.on("plotly_click", ({ points }) => points[0]?.customdata && onClick(points[0].customdata));
    };
  }

  function show(next = blocks) {
    blocks = next;
    root.className = isDark() ? "lab-exhibit lab-dark" : "lab-exhibit";
    const drawing = [];
    // Each figure keeps its element, and with it its zoom, whatever text comes or goes above it.
    const spare = [...root.children], isFigure = (slot) => slot.classList.contains("lab-figure");
    blocks.forEach((block, index) => {
      const found = spare.findIndex((slot) => isFigure(slot) === !!block.figure);
      const slot = found < 0 ? document.createElement("div") : spare.splice(found, 1)[0];
      if (root.children[index] !== slot) root.insertBefore(slot, root.children[index] ?? null);
      const json = JSON.stringify(block);
      if (slot.shown === root.className + json) return;
      slot.shown = root.className + json;
      if (block.figure) return drawing.push(drawFigure(slot, json));
      Object.assign(slot, { className: "lab-text", innerHTML: block.html });
    });
    for (const slot of spare) {
      if (slot.firstChild?.data) plotly.purge(slot.firstChild);
      slot.remove();
    }
    drawing.forEach((draw) => draw());  // last, when every figure has its final width
    fit();
  }

  // plotly follows the window's size, but a notebook's pane changes on its own.
  function fit() {
    for (const plot of plots())
      if (plot.offsetWidth && plot._fullLayout?.width !== plot.offsetWidth) plotly.Plots.resize(plot);
  }

  const redraw = () => show();
  const observers = [new ResizeObserver(fit), new MutationObserver(redraw)];
  observers[0].observe(root);
  observers[1].observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  systemIsDark.addEventListener("change", redraw);
  const close = () => {
    observers.forEach((observer) => observer.disconnect());
    systemIsDark.removeEventListener("change", redraw);
    plots().forEach(plotly.purge);
  };
  return { show, close };
}
