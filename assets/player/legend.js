import { el } from "./dom.js";

const MEANINGS = {
  large: ["underlined", "written by the large model"],
  draft: ["green", "a draft that the large model accepted"],
  fallback: ["wavy", "the call to the large model failed"],
  parted: ["boxed", "where the two texts part"],
};

/** Under a lane: its caption, and the meaning of each kind of mark that its text has. */
export class Legend {
  element = el("div", { class: "tp-lane-legend" });
  #key = "";

  constructor(showRejected) {
    const box = el("input", { type: "checkbox", onchange: () => showRejected(box.checked) });
    this.rejected = el("label", {}, box, "Rejected drafts");
  }

  show(caption, marks) {
    const sources = Object.keys(MEANINGS).filter((source) => marks.some((mark) => mark.source === source));
    const hasRejections = marks.some((mark) => mark.rejected);
    const key = JSON.stringify([caption, sources, hasRejections]);
    if (key === this.#key) return;
    this.#key = key;
    const entry = (source) => el("span", {}, el("span", { "data-sample": source }, MEANINGS[source][0]), `: ${MEANINGS[source][1]}`);
    const parts = [caption && el("span", {}, caption), ...sources.map(entry), hasRejections && this.rejected];
    this.element.replaceChildren(...parts.filter(Boolean));
  }
}
