// Gives the model whose id is in that trait. After a reload it may come later than this one.
async function modelOf(model, trait) {
  for (let tries = 200; ; tries--) {
    try {
      return await model.widget_manager.get_model(model.get(trait));
    } catch (error) {
      if (!tries) throw error;
      await new Promise((resolve) => setTimeout(resolve, 300));
    }
  }
}

// Makes a widget of `render`, which gets the element, the Link of linked.py, a way to listen to it, and the model.
const linked = (render) => ({
  async render({ model, el }) {
    const link = await modelOf(model, "link_id"), owner = {};
    const close = await render({ el, link, model, on: (event, listener) => link.on(event, listener, owner) });
    return () => {
      link.off(null, null, owner);
      close?.();
    };
  },
});
