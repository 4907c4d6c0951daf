// Makes a still copy of an exhibit, which the lab's JupyterLab extension saves in the notebook.
const MOST_PICTURES = 12, QUIET_MS = 250;

function copier(el, plotly, css) {
  let latest, pictures = new Map();

  async function pictureOf(figure, earlier) {
    const key = JSON.stringify(figure), width = figure.layout.meta?.small ? 440 : 900;
    const options = { format: "png", width, height: figure.layout.height ?? 450 };
    const address = earlier.get(key) ?? (await plotly.toImage(JSON.parse(key), options));
    pictures.set(key, address);
    return { address, width };
  }

  async function copyOf(blocks) {
    await new Promise((resolve) => setTimeout(resolve, QUIET_MS));
    const parts = [], addresses = [], earlier = pictures;
    if (blocks === latest) pictures = new Map();
    for (const { html, figure } of blocks) {
      if (blocks !== latest) return null;
      if (html) parts.push(`<div>${html}</div>`);
      else if (addresses.length < MOST_PICTURES) {
        const { address, width } = await pictureOf(figure, earlier);
        addresses.push(address);
        parts.push(`<div class="${width < 900 ? "lab-small" : ""}"><img alt="A figure" width="${width}" src="${address}"></div>`);
      }
    }
    const html = parts.length ? `<style>${css}</style><div class="lab-exhibit lab-copy">${parts.join("")}</div>` : "";
    return { "text/html": html, ...(addresses.length && { "image/png": addresses[0].split(",")[1] }) };
  }

  return (blocks, key) => {
    latest = blocks;
    if (!globalThis.matmulLabHost) return;
    const detail = { key, make: () => copyOf(blocks) };
    const offer = () => el.dispatchEvent(new CustomEvent("lab-copy", { bubbles: true, detail }));
    // A panel's parts are drawn before the panel is put in its cell.
    const whenPlaced = (tries) => {
      if (blocks === latest) el.closest(".lab-view") ? offer() : tries && setTimeout(whenPlaced, 100, tries - 1);
    };
    whenPlaced(600);
  };
}
