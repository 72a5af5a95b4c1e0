// An unseen component through which a module sends an event of Gradio's, and hears the values that come back.

const relays = new Map();

export function relay(name) {
  if (!relays.has(name)) relays.set(name, new Relay());
  return relays.get(name);
}

class Relay {
  #connect = null;
  #gradio = new Promise((resolve) => (this.#connect = resolve));

  connect(gradio) {
    this.#connect(gradio);
  }

  async send(data) {
    (await this.#gradio).trigger("submit", { content: data });
  }

  async listen(listener) {
    const { props, watch } = await this.#gradio;
    const hear = () => props.value && listener(props.value);
    watch("value", hear);
    hear();
  }
}

export function mount(gradio, { name }) {
  relay(name).connect(gradio);
}
