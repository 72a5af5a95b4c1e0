import { el, setText } from "../../player/dom.js";
import { Player } from "../../player/player.js";
import { MarkdownView } from "../../player/views.js";
import { SceneFeed, stopJob, watchServer } from "../feed.js";
import { chooseFiles, openFiles } from "../files.js";
import { browserId, keep, randomId, recall } from "../memory.js";
import { relay } from "../relay.js";
import { button, Form, hint, saveText } from "./form.js";

const SAMPLE_SCRIPT = "The sample script knows hello, recipe, plan and code.";

/**
 * A conversation under the first lane's timing. A turn's clock starts when the message is sent, not when the server answers,
 * so the trip to the server is hidden inside the emulated wait.
 */
export class Chat {
  #turn = null;
  #lookKey = "";

  constructor(workspace) {
    this.workspace = workspace;
    /** A turn is {prompt, text, markdown}. */
    this.state = { turns: [], unsent: "", source: "script", script: null, scriptName: "", ...recall("chat") };
    const host = el("div");
    this.player = new Player(host, { stopJob });
    this.player.root.classList.add("tp-conversation");
    this.heardFromServer = watchServer(this.player);
    this.input = el("input", { type: "text", dir: "auto", placeholder: "Type a message", "aria-label": "Your message", value: this.state.unsent });
    this.input.addEventListener("input", () => this.#store({ unsent: this.input.value }));
    this.composer = el("form", { class: "tp-composer", onsubmit: (event) => this.#submit(event) }, this.input, el("button", {}, "Send"));
    this.form = new Form(() => this.state, () => this.#store());
    this.about = hint();
    this.save = button("Save the chat", () => saveText("chat.md", this.#transcript()));
    this.clear = button("New conversation", () => this.#restart([]));
    this.restore = button("Bring the last one back", () => this.#restart(this.cleared), { hidden: true });
    const buttons = [this.clear, this.restore, this.save, button("Load a script", () => chooseFiles(openFiles))];
    buttons.forEach((each) => this.player.transport.presentButton.before(each));
    const source = this.form.choice("source", "Replies from", [["A script", "script"], ["The small model", "model"]]);
    this.element = el("div", { class: "tp-fields" }, el("h2", {}, "Chat at the first lane's speed"), source, this.about, host);
    const feed = new SceneFeed();
    relay("chat").listen((value) => this.#receive(feed.read(value)));
  }

  /** A new look waits for the reply under way to end. */
  show() {
    const key = JSON.stringify(this.#look());
    if (key !== this.#lookKey && !this.player.underWay) this.#showTurn(null);
    this.#showControls();
  }

  useScript(script, scriptName) {
    this.#store({ script, scriptName, source: "script" });
  }

  #look() {
    const { look } = this.workspace.draft;
    return { ...look, locale: "", frame: look.frame === "plain" ? "chat" : look.frame, prompt: "" };
  }

  #store(values = {}) {
    keep("chat", Object.assign(this.state, values));
    this.#showControls();
  }

  async #showControls() {
    const { turns, source, script, scriptName } = this.state;
    this.form.show();
    this.save.hidden = this.clear.hidden = !turns.length;
    this.restore.hidden = turns.length > 0 || !this.cleared?.length;
    if (source === "script") setText(this.about, script ? `${scriptName} has ${script.replies.length} scripted replies.` : SAMPLE_SCRIPT);
    else {
      const { notice = "" } = await (this.download ??= this.workspace.call("chat_download", {}));
      setText(this.about, `The model's tokens are slowed to the lane's pace. ${notice}`);
    }
  }

  #restart(turns) {
    if (this.player.scene.job) this.player.stop();
    this.cleared = this.state.turns;
    this.#store({ turns });
    this.#showTurn(null);
    this.input.focus();
  }

  #submit(event) {
    event.preventDefault();
    const prompt = this.input.value.trim();
    if (!prompt) return;
    const { turns, source, script } = this.state;
    const history = turns.filter(({ text }) => text).map(({ prompt, text }) => [prompt, text]);
    const turn = { id: randomId(), prompt, text: "", markdown: [] };
    this.input.value = "";
    this.#showTurn(turn);
    this.#store({ turns: [...turns, turn], unsent: "" });
    this.input.focus();
    relay("chat").send({ browser: browserId, draft: this.workspace.draft, id: turn.id, prompt, history, source, script });
  }

  #receive(scene) {
    if (!scene || scene.id !== this.#turn?.id) return;
    this.player.load({ ...scene, look: this.player.scene.look });
    this.heardFromServer();
    const [lane] = this.player.lanes;
    Object.assign(this.#turn, { text: lane.stream.text, markdown: lane.data.markdown ?? [] });
    if (scene.progress) this.download = null;
    else this.#store();
  }

  /** The earlier turns, and then the lane for this one, if there is one. */
  #showTurn(turn) {
    const { blank_chat: blank } = this.workspace.options;
    const look = this.#look();
    this.#turn = turn;
    this.#lookKey = JSON.stringify(look);
    const waiting = turn && { id: turn.id, job: turn.id, autoplay: true, lanes: [{ ...blank.lanes[0], status: "running" }] };
    this.player.load({ ...blank, id: randomId(), look: { ...look, prompt: turn?.prompt ?? "" }, ...waiting }, { atOnce: true });
    this.heardFromServer();
    const [lane] = this.player.lanes;
    lane.screen.prepend(...this.state.turns.flatMap(pastTurn));
    lane.device.append(this.composer);
    requestAnimationFrame(() => (lane.screen.scrollTop = lane.screen.scrollHeight));
  }

  #transcript() {
    return this.state.turns.map(({ prompt, text }) => `**You:** ${prompt}\n\n**Assistant:** ${text}\n`).join("\n");
  }
}

function pastTurn({ prompt, text, markdown }) {
  const output = el("div", { class: "tp-output tp-markdown", dir: "auto" });
  new MarkdownView(output).advance({ text, markdown }, text.length, null);
  return [el("div", { class: "tp-prompt", dir: "auto" }, prompt), text ? el("div", { class: "tp-reply tp-past" }, output) : ""];
}
