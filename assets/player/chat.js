import { el } from "./dom.js";
import { Player } from "./player.js";

/**
 * A conversation in one lane. A turn's clock starts when the message is sent, not when the server answers,
 * so the trip to the server is hidden inside the emulated wait.
 */
export class Chat {
  #turns = [];
  #transcript = [];
  #turnId = null;

  constructor(host, send) {
    this.player = new Player(host);
    this.player.root.classList.add("tp-conversation");
    this.input = el("input", { type: "text", dir: "auto", placeholder: "Type a message", "aria-label": "Your message" });
    this.button = el("button", {}, "Send");
    const onsubmit = (event) => {
      event.preventDefault();
      this.#submit(send);
    };
    this.composer = el("form", { class: "tp-composer", onsubmit }, this.input, this.button);
    this.player.root.addEventListener("finished", () => (this.button.disabled = false));
  }

  /** A reply to the turn under way, or else the empty scene that starts a conversation. */
  load(scene) {
    if (scene.id === "new-conversation") {
      [this.#turns, this.#transcript, this.#turnId, this.blank] = [[], [], null, scene];
      this.button.disabled = false;
      this.#show({ ...scene, id: Math.random() });
    } else if (scene.id === this.#turnId) {
      this.player.load({ ...scene, look: this.player.scene.look });
    }
  }

  #submit(send) {
    const prompt = this.input.value.trim();
    if (!prompt || this.button.disabled) return;
    const [lane] = this.player.lanes;
    if (this.#turnId && lane.stream.text) {
      this.#turns.push([lane.look.prompt, lane.stream.text]);
      lane.output.removeAttribute("data-output");
      this.#transcript.push(lane.bubble, el("div", { class: "tp-reply tp-past" }, lane.output));
    }
    this.#turnId = `${Date.now()}-${Math.random()}`;
    this.input.value = "";
    this.button.disabled = true;
    const lanes = [{ ...this.blank.lanes[0], status: "running" }];
    this.#show({ ...this.blank, id: this.#turnId, autoplay: "now", lanes, look: { ...this.blank.look, prompt } });
    this.input.focus();
    send({ id: this.#turnId, prompt, history: this.#turns });
  }

  #show(scene) {
    this.player.load(scene);
    const [lane] = this.player.lanes;
    lane.screen.prepend(...this.#transcript);
    lane.device.append(this.composer);
    lane.screen.scrollTop = lane.screen.scrollHeight;
  }
}
