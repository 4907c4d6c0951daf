// Makes a widget of `render`, which gets the element, the Link of linked.py, a way to listen to it, and the model.
const linked = (render) => ({
  async render({ model, el }) {
    const link = await model.widget_manager.get_model(model.get("link_id")), owner = {};
    const close = await render({ el, link, model, on: (event, listener) => link.on(event, listener, owner) });
    return () => {
      link.off(null, null, owner);
      close?.();
    };
  },
});
