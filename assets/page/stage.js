import { Chat } from "../player/chat.js";
import { Player } from "../player/player.js";

/** A player whose scenes come from the server. */
export function mount({ element, props, trigger, watch }, { chat }) {
  const player = new (chat ? Chat : Player)(element.firstElementChild, (data) => trigger("submit", data));
  let scene = null;
  const load = () => {
    scene = JSON.parse(props.value || "null");
    if (scene) player.load(scene);
  };
  watch("value", load);
  load();
  addEventListener("pagehide", () => scene?.job && navigator.sendBeacon(`tokenpace/stop/${scene.job}`));
}
