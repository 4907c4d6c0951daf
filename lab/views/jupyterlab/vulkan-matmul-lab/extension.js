// What a widget cannot do for itself in JupyterLab: outlive its kernel, and borrow JupyterLab's own CodeMirror.
// It is a federated module written out by hand, so there is nothing to build.
(() => {
  const NAME = "vulkan-matmul-lab";
  const OURS = "application/vnd.vulkan-matmul-lab.view+json", WIDGET = "application/vnd.jupyter.widget-view+json";
  const GONE = ["restarting", "autorestarting", "dead"];
  const RETRY_MS = 300;
  let scope;
  const shared = async (name) => {
    const versions = Object.values(scope[name]);
    return (await (versions.find((one) => one.loaded) ?? versions[0]).get())();
  };

  // An output is its widget for as long as the kernel has that. Otherwise it is the copy that the widget last made.
  const viewClass = (Panel, MimeModel) => class extends Panel {
    constructor(notebook) {
      super();
      this.notebook = notebook;
      this.addClass("lab-view");
      this.node.addEventListener("lab-copy", ({ detail }) => this.keep(detail));
      const { sessionContext: session, context } = notebook;
      session.statusChanged.connect((_, status) => GONE.includes(status) && this.showCopy("stale"), this);
      session.kernelChanged.connect((_, { oldValue }) => oldValue && this.showCopy("stale"), this);
      session.iopubMessage.connect((_, { header, content }) => {
        if (header.msg_type === "comm_close" && content.comm_id === this.modelId) this.showCopy("closed");
      }, this);
      context.saveState.connect((_, state) => {
        this.saving = state === "started";
        // A widget offers its first copy only once plotly has loaded, which can be long after its run is done.
        if (this.saving) this.savedTooSoon = !!this.copying || !this.wasOffered;
        else setTimeout(() => this.saveAgain());
      }, this);
    }

    // It waits for a save that is under way, which could otherwise land last.
    saveAgain() {
      if (!this.savedTooSoon || !this.wasOffered || this.copying || this.saving || this.isDisposed) return;
      this.savedTooSoon = false;
      this.notebook.context.save();
    }

    async renderModel(model) {
      this.model = model;
      const id = model.data[OURS].model_id;
      if (id === this.modelId) return;
      this.modelId = id;
      this.connect(id);
    }

    // After a reload, ipywidgets can say that a model is not found while it is still fetching it. So this asks the
    // kernel, and then tries until the widget is there.
    async connect(id) {
      const session = this.notebook.sessionContext, isHere = () => session.session?.kernel?.hasComm(id);
      const isWanted = () => !this.isDisposed && id === this.modelId && id !== this.goneId;
      if (!isHere()) {
        this.showCopy("waiting");
        await session.ready;
        const reply = await session.session?.kernel?.requestCommInfo({}).catch(() => null);
        if (!reply?.content.comms?.[id]) return isWanted() && this.showCopy("stale");
      }
      for (; isWanted(); await new Promise((resolve) => setTimeout(resolve, RETRY_MS))) {
        if (!isHere()) continue;
        const renderer = this.replace(WIDGET);
        await renderer.renderModel(new MimeModel({ data: { [WIDGET]: { model_id: id } }, trusted: true }));
        if (renderer.isDisposed || renderer.widgets.length) return;
        this.showCopy("waiting");
      }
    }

    showCopy(why) {
      if (!this.model || this.isDisposed) return;
      if (why !== "waiting") this.goneId = this.modelId;
      const { data, trusted } = this.model, note = data[OURS].notes?.[why];
      const kind = ["text/html", "image/png", "text/plain"].find((one) => data[one] && (one !== "text/plain" || !note));
      const colour = why === "waiting" ? "--jp-border-color1" : "--jp-warn-color1";
      this.replace(kind, note, colour)?.renderModel(new MimeModel({ data: { [kind]: data[kind] }, trusted }));
    }

    // Gives a new renderer of that kind, under the note.
    replace(kind, note, colour) {
      for (const child of [...this.widgets]) child.dispose();
      if (note) {
        const holder = new Panel();
        holder.node.textContent = note;
        holder.node.style.cssText = `margin: 4px 0; padding: 4px 10px; border-left: 3px solid var(${colour});
          color: var(--jp-ui-font-color1); background: var(--jp-layout-color2); font-size: var(--jp-ui-font-size1)`;
        this.addWidget(holder);
      }
      const renderer = kind && this.notebook.content.rendermime.createRenderer(kind);
      if (renderer) this.addWidget(renderer);
      return renderer;
    }

    // The widget's own type is dropped from what is saved, so that any other viewer shows the copy too.
    async keep({ key, make }) {
      const copying = (this.copying = key === this.model.data[OURS].copy_of ? null : make());
      this.wasOffered = true;
      if (!copying) return void (this.savedTooSoon = false);
      const copy = await copying.catch(() => null);
      if (this.copying !== copying) return;
      this.copying = null;
      if (!copy || this.isDisposed) return void (this.savedTooSoon = false);
      const { [WIDGET]: widget, "image/png": png, ...data } = this.model.data;
      this.model.setData({ data: { ...data, ...copy, [OURS]: { ...data[OURS], copy_of: key } }, metadata: this.model.metadata });
      this.saveAgain();
    }
  };

  async function activate(app) {
    const [{ Panel }, { MimeModel }] = await Promise.all(["@lumino/widgets", "@jupyterlab/rendermime"].map(shared));
    const View = viewClass(Panel, MimeModel);
    globalThis.matmulLabHost = { shared, saveNotebook: () => app.commands.execute("docmanager:save") };
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew(notebook) {
        const factory = { safe: true, mimeTypes: [OURS], createRenderer: () => new View(notebook) };
        notebook.content.rendermime.addFactory(factory, -20);  // ahead of the widgets' own
      },
    });
  }

  const plugin = { id: `${NAME}:views`, description: "The lab's outputs and its editor", autoStart: true, activate };
  (globalThis._JUPYTERLAB ??= {})[NAME] = { init: (given) => void (scope = given), get: async () => () => plugin };
})();
