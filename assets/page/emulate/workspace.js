import { browserId, keep, recall, showInAddress } from "../memory.js";

const MOST_EARLIER = 10;
const UNREACHABLE = "The playground cannot be reached. Your settings are kept, and will play when it is back.";

/** The set-up being edited, which the browser keeps. `tokenpace/ui/emulate/draft.py` describes a draft. */
export class Workspace extends EventTarget {
  /** The lane whose controls a phone shows, and into which a file or a device goes. */
  chosen = 0;
  /** The server's last word on the draft: the saved items, and each lane's title, pace and small print. */
  played = { saved: [], lanes: [] };

  constructor(server, options) {
    super();
    this.server = server;
    this.options = options;
    const { draft = null, own = false, example = null, earlier = [] } = recall("emulate") ?? {};
    /** `own` is whether the visitor has changed the draft since an example or a link gave it. */
    Object.assign(this, { draft, own, example, earlier });
  }

  /** A function of tokenpace/ui/emulate/calls.py. A failure of any kind is the result's `error`. */
  async call(name, request) {
    const result = await this.server[name]({ browser: browserId, ...request }).catch(() => null);
    return result ?? { error: UNREACHABLE, unreachable: true };
  }

  /** Call after changing `draft`. */
  edited() {
    this.own = true;
    this.example = null;
    this.#changed();
  }

  /** Puts the visitor's own work where "Back to my set-up" finds it. */
  setAside(draft = this.draft) {
    if (this.own) this.earlier = [...this.earlier, structuredClone(draft)].slice(-MOST_EARLIER);
  }

  replace(draft, example = null) {
    this.setAside();
    Object.assign(this, { draft: structuredClone(draft), own: false, example, chosen: 0 });
    this.store();
  }

  tryExample(name) {
    this.replace(this.options.examples[name], name);
    this.#changed();
  }

  /** Work done since goes to the back of the line, so this loses nothing either. */
  goBack() {
    const draft = this.earlier.pop();
    if (this.own) this.earlier.unshift(this.draft);
    Object.assign(this, { draft, chosen: 0 });
    this.edited();
  }

  /** A name that an example gave a lane may no longer be true of it. */
  editLane(index, values) {
    Object.assign(this.draft.lanes[index], { nickname: "", ...values });
    this.edited();
  }

  store() {
    const { draft, own, example, earlier } = this;
    this.isKept = keep("emulate", { draft, own, example, earlier }) || keep("emulate", { draft, own, example });
  }

  #changed() {
    this.chosen = Math.min(this.chosen, this.draft.lanes.length - 1);
    this.store();
    showInAddress("emulate");
    this.dispatchEvent(new Event("change"));
  }
}
