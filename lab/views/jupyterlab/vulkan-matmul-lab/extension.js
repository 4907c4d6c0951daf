// What a widget cannot do for itself in JupyterLab: outlive its kernel, and borrow JupyterLab's own CodeMirror.
// It is a federated module written out by hand, so there is nothing to build.
(() => {
  const NAME = "vulkan-matmul-lab";
  const OURS = "application/vnd.vulkan-matmul-lab.view+json", WIDGET = "application/vnd.jupyter.widget-view+json";
  const GONE = ["restarting", "autorestarting", "dead"];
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
      context.saveState.connect((_, state) => (this.savedTooSoon ||= state === "started" && !!this.copying), this);
    }

    async renderModel(model) {
      this.model = model;
      const id = model.data[OURS].model_id, session = this.notebook.sessionContext;
      if (id === this.modelId) return;
      this.modelId = id;
      if (!session.session?.kernel?.hasComm(id)) {
        this.showCopy("waiting");
        this.reconnect(id);
      } else this.showWidget();
    }

    async reconnect(id) {
      const session = this.notebook.sessionContext;
      await session.ready;
      const reply = await session.session?.kernel?.requestCommInfo({}).catch(() => null);
      if (this.isDisposed || id !== this.modelId) return;
      reply?.content.comms?.[id] ? this.showWidget() : this.showCopy("stale");
    }

    showWidget() {
      this.replace(WIDGET, { model_id: this.modelId, version_major: 2, version_minor: 0 }, true);
    }

    showCopy(why) {
      if (!this.model || this.isDisposed) return;
      const { data, trusted } = this.model, note = data[OURS].notes?.[why];
      const kind = ["text/html", "image/png", "text/plain"].find((one) => data[one] && (one !== "text/plain" || !note));
      this.replace(kind, data[kind], trusted, note, why);
    }

    replace(kind, content, trusted, note, why) {
      for (const child of [...this.widgets]) child.dispose();
      this.node.replaceChildren();
      if (note) {
        const paragraph = Object.assign(document.createElement("p"), { textContent: note, className: `lab-${why}` });
        const colour = data => (data[OURS].is_a_panel && why !== "waiting" ? "--jp-warn-color1" : "--jp-border-color1");
        paragraph.style.cssText = `margin: 4px 0; padding: 4px 10px; border-left: 3px solid var(${colour(this.model.data)});
          color: var(--jp-ui-font-color1); background: var(--jp-layout-color2); font: var(--jp-ui-font-size1) var(--jp-ui-font-family)`;
        const holder = new Panel();
        holder.node.append(paragraph);
        this.addWidget(holder);
      }
      if (!kind) return;
      const renderer = this.notebook.content.rendermime.createRenderer(kind);
      this.addWidget(renderer);
      renderer.renderModel(new MimeModel({ data: { [kind]: content }, trusted }));
    }

    // The widget's own type is dropped from what is saved, so that any other viewer shows the copy too.
    async keep(copying) {
      this.copying = copying;
      const copy = await copying.catch(() => null);
      if (this.copying !== copying) return;
      this.copying = null;
      if (!copy || this.isDisposed) return;
      const { [WIDGET]: widget, "image/png": png, ...data } = this.model.data;
      if (widget || data["text/html"] !== copy["text/html"]) {
        this.model.setData({ data: { ...data, ...copy }, metadata: this.model.metadata });
        if (this.savedTooSoon) this.notebook.context.save();
      }
      this.savedTooSoon = false;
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
