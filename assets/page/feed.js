// Scenes from work that is under way on the server. `tokenpace/ui/streaming.py` is the other end.

const SILENCE_MS = 1000;
const ANSWER_WITHIN_MS = 5000;

/** Reads a value whose first line is a scene, and whose further lines are changes to it. */
export class SceneFeed {
  #read = "";
  #scene = null;

  /** The scene as it now stands, or null if the value holds nothing new. */
  read(value) {
    if (!value || value === this.#read) return null;
    const grown = this.#read && value.startsWith(this.#read);
    const lines = value.slice(grown ? this.#read.length + 1 : 0).split("\n");
    this.#read = value;
    if (!grown) this.#scene = JSON.parse(lines.shift());
    for (const line of lines) {
      for (const [path, action, part] of JSON.parse(line)) this.#scene = changed(this.#scene, path, action, part);
    }
    return this.#scene;
  }
}

/** A copy, so that the player can tell the new scene from the one that it holds. */
function changed(whole, [key, ...rest], action, part) {
  if (key === undefined) return action === "append" ? whole.concat(part) : part;
  const copy = Array.isArray(whole) ? [...whole] : { ...whole };
  copy[key] = changed(whole[key], rest, action, part);
  return copy;
}

/** It goes round Gradio's queue, so it works on a busy machine and as the page closes. */
export function stopJob(job) {
  navigator.sendBeacon(`tokenpace/stop/${job}`);
}

/** While a player's job is silent, asks whether the server is still there. Call the result on each word from it. */
export function watchServer(player) {
  let timer = null;
  const wait = () => {
    clearTimeout(timer);
    timer = player.scene.job ? setTimeout(ask, SILENCE_MS) : null;
  };
  const ask = async () => {
    const asked = timer;
    const answer = await fetch("health", { cache: "no-store", signal: AbortSignal.timeout(ANSWER_WITHIN_MS) }).catch(() => null);
    if (asked !== timer) return;
    if (answer?.ok) wait();
    else player.disconnect();
  };
  addEventListener("pagehide", () => player.scene.job && stopJob(player.scene.job));
  return wait;
}
