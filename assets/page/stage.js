import { Player } from "../player/player.js";
import { SceneFeed, stopJob, watchServer } from "./feed.js";
import { pageSettled } from "./memory.js";

/** A player whose scenes come from the server. */
export function mount({ element, props, trigger, watch }) {
  const player = new Player(element.firstElementChild, { send: (data) => trigger("submit", data), stopJob, pageSettled });
  const feed = new SceneFeed();
  const heardFromServer = watchServer(player);
  let lastResult = null;
  const load = () => {
    let scene = feed.read(props.value);
    if (!scene) return;
    if (scene.keeps_last && lastResult) {
      const { error, notes } = scene;
      scene = { ...lastResult, error, notes: [...notes, ...lastResult.notes], autoplay: false, live: null, ended: true, reveal: false };
      player.load(scene);
      player.reveal();
    } else {
      if (!scene.job && !scene.progress && !scene.error) lastResult = scene;
      player.load(scene);
    }
    heardFromServer();
  };
  watch("value", load);
  load();
}
