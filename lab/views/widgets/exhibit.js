async function plotlyFrom(model) {
  const carrier = await modelOf(model, "plotly_id");
  const text = new Blob([carrier.get("packed")]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = new Blob([await new Response(text).arrayBuffer()], { type: "text/javascript" });
  return (await import(URL.createObjectURL(script))).default;
}

function download(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Brings as much of `wanted` into sight as it can without losing `kept`. It does nothing if that is out of sight.
function revealBelow(kept, wanted) {
  const pane = kept?.closest(".jp-WindowedPanel-outer");
  if (!pane || !wanted) return;
  const [frame, keep, want] = [pane, kept, wanted].map((one) => one.getBoundingClientRect());
  const by = Math.min(want.bottom - frame.bottom + 8, keep.top - frame.top - 4);
  if (keep.top < frame.bottom && by > 0) pane.scrollBy(0, by);
}

export default linked(async ({ el, link, model, on }) => {
  const root = el.appendChild(document.createElement("div"));
  on("msg:custom", (message, buffers) => {
    if ("catch_up" in message) link.send({ caught_up: message.catch_up });
    if (message.download && link.downloaded !== message) download((link.downloaded = message).download, buffers[0]);
    if (message.reveal === "point") root.querySelector(".lab-point")?.scrollIntoView({ block: "nearest" });
    if (message.reveal === "start") {
      const buttons = el.closest(".lab-panel")?.querySelector(".lab-buttons");
      revealBelow(buttons, root.querySelector(".lab-figure") ?? root.firstChild);
    }
  });
  link.send({ viewed: true });

  const plotly = await (globalThis.matmulLabPlotly ??= plotlyFrom(model).catch((error) => {
    delete globalThis.matmulLabPlotly;
    throw error;
  }));
  const options = model.get("options");
  const exhibit = mountExhibit(root, plotly, options, (key) => link.send({ clicked: key }));
  const offerCopy = copier(el, plotly, model.get("_css"));
  const draw = () => {
    const blocks = JSON.parse(link.get("blocks_json"));
    exhibit.show(blocks);
    if (link.get("copy_key")) offerCopy(blocks, link.get("copy_key"));
  };
  on("change", draw);
  draw();
  return exhibit.close;
});
