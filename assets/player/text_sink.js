import { el } from "./dom.js";

const SEGMENT_CHARACTERS = 1200;
export const FADE_MS = 250;

/**
 * Appends text to one block at a cost that does not grow with the text already there.
 * A browser lays out a whole paragraph again when it changes, so the text goes into short segments that end where
 * a line does. They are inline blocks, which add no line break to text that is copied or read by a script.
 */
export class TextSink {
  #block;
  #length = 0;
  #fading = [];

  constructor(block) {
    this.#block = block;
    this.#startSegment();
  }

  /** `element` wraps this text; `fadeFrom` is the run time at which it starts to fade in. */
  append(text, { element = null, fadeFrom = null } = {}) {
    const cut = this.#length > SEGMENT_CHARACTERS && !element ? text.lastIndexOf("\n") + 1 : 0;
    if (cut) {
      this.#write(text.slice(0, cut), null, fadeFrom);
      this.#startSegment();
    } else if (this.#length > 2 * SEGMENT_CHARACTERS) {
      this.#breakAtLastLine();
    }
    if (cut < text.length) this.#write(text.slice(cut), element, fadeFrom);
  }

  /** Opacity follows the run's clock, so that pausing, scrubbing and video all agree. True while any fades. */
  fade(now) {
    while (this.#fading.length && now - this.#fading[0].from >= FADE_MS) {
      const { span, plain } = this.#fading.shift();
      if (!plain) span.style.opacity = "";
      else if (span.previousSibling instanceof Text) {
        span.previousSibling.appendData(span.textContent);
        span.remove();
      } else span.replaceWith(span.textContent);
    }
    for (const { span, from } of this.#fading) span.style.opacity = 0.15 + (0.85 * (now - from)) / FADE_MS;
    return this.#fading.length > 0;
  }

  #write(text, element, fadeFrom) {
    this.#length += text.length;
    const span = element ?? (fadeFrom === null ? null : el("span"));
    if (span) {
      span.append(text);
      if (span.parentNode !== this.segment) this.segment.append(span);
      if (fadeFrom !== null) this.#fading.push({ span, from: fadeFrom, plain: !element });
    } else if (this.segment.lastChild instanceof Text) this.segment.lastChild.appendData(text);
    else this.segment.append(text);
  }

  #startSegment() {
    this.segment = this.#block.appendChild(el("span", { class: "tp-segment" }));
    this.#length = 0;
  }

  /** For a long paragraph with no line break of its own: find where its last line wrapped. */
  #breakAtLastLine() {
    this.fade(Infinity);
    const node = this.segment.lastChild;
    if (!(node instanceof Text)) return;
    const range = document.createRange();
    const topFrom = (offset) => {
      range.setStart(node, offset);
      range.setEnd(node, node.length);
      return range.getBoundingClientRect().top;
    };
    const lastTop = topFrom(node.length - 1) - 4;
    let [above, within] = [Math.max(0, node.length - 400), node.length - 1];
    if (topFrom(above) >= lastTop) return;
    while (within - above > 1) {
      const middle = (above + within) >> 1;
      if (topFrom(middle) >= lastTop) within = middle;
      else above = middle;
    }
    while (node.data[within] === " ") within += 1;
    const line = node.splitText(within);
    this.#startSegment();
    this.segment.append(line);
    this.#length = line.length;
  }
}
