// Controls that each edit one value of an object, named by a path such as "profile.ttft_ms".

import { el } from "../../player/dom.js";
import { randomId } from "../memory.js";
import { Combobox } from "./combobox.js";

const TYPING_MS = 350;

export function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

/** 0, then from `least` to `most` in round steps that grow with the value. */
export function roundStops(least, most, { zero = false } = {}) {
  const stops = zero ? [0] : [];
  for (let unit = 10 ** Math.floor(Math.log10(least)); unit <= most; unit *= 10) {
    stops.push(...[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8].map((step) => +(step * unit).toPrecision(3)));
  }
  return stops.filter((stop) => stop === 0 || (stop >= least && stop <= most && (least < 1 || Number.isInteger(stop))));
}

export class Form {
  #refreshers = [];

  /** `subject` gives the object. `onChange` gets the path, and the value that it had. */
  constructor(subject, onChange) {
    this.subject = subject;
    this.onChange = onChange;
  }

  /** Puts the object's values into the controls. */
  show() {
    this.#refreshers.forEach((refresh) => refresh());
  }

  onShow(refresh) {
    this.#refreshers.push(refresh);
  }

  get(path) {
    return path.split(".").reduce((part, key) => part?.[key], this.subject());
  }

  /** A value that has not changed is no edit, so opening a menu and leaving it does nothing. */
  set(path, value) {
    const before = this.get(path);
    if (before === value) return;
    const keys = path.split(".");
    const last = keys.pop();
    keys.reduce((part, key) => part[key], this.subject())[last] = value;
    this.onChange(path, before);
  }

  /** Shown only while `applies` holds for the object. */
  when(applies, ...children) {
    const element = el("div", { class: "tp-fields" }, ...children);
    this.onShow(() => (element.hidden = !applies(this.subject())));
    return element;
  }

  /** The box also takes values between the stops and beyond them. */
  slider(path, label, stops, unit = "") {
    const box = this.#numberBox(path, { "aria-label": label });
    const track = el("input", { type: "range", min: 0, max: stops.length - 1, "aria-label": `${label} slider` });
    track.addEventListener("input", () => this.set(path, stops[track.valueAsNumber]));
    this.onShow(() => {
      const value = this.get(path) ?? 0;
      const distances = stops.map((stop) => Math.abs(stop - value));
      track.value = distances.indexOf(Math.min(...distances));
      track.setAttribute("aria-valuetext", `${value} ${unit}`.trim());
    });
    return el("div", { class: "tp-slider" }, el("span", {}, label), track, box, el("small", {}, unit));
  }

  number(path, label, placeholder = null) {
    return labelled(label, this.#numberBox(path, { placeholder }));
  }

  text(path, label, { rows, ...attributes } = {}) {
    const input = rows ? el("textarea", { rows, dir: "auto", ...attributes }) : el("input", { type: "text", dir: "auto", ...attributes });
    this.#bindTyping(input, path, () => input.value);
    return labelled(label, input);
  }

  /** `choices` gives [label, value] pairs. */
  select(path, label, choices) {
    const menu = el("select", { onchange: () => this.set(path, menu.value) });
    let shown = "";
    this.onShow(() => {
      const now = choices();
      if (JSON.stringify(now) !== shown) menu.replaceChildren(...now.map(([text, value]) => el("option", { value }, text)));
      shown = JSON.stringify(now);
      menu.value = this.get(path);
    });
    return labelled(label, menu);
  }

  /** A searchable menu that also takes what is typed. */
  search(path, label, choices) {
    const box = new Combobox(label, choices, (value) => this.set(path, value));
    this.onShow(() => box.show(this.get(path) ?? ""));
    return labelled(label, box.input, box.list);
  }

  choice(path, label, choices) {
    const name = randomId();
    const option = ([text, value]) => {
      const radio = el("input", { type: "radio", name, onchange: () => this.set(path, value) });
      this.onShow(() => (radio.checked = this.get(path) === value));
      return el("label", {}, radio, text);
    };
    const options = el("div", { class: "tp-segments" }, ...choices.map(option));
    return el("div", { class: "tp-choice", role: "radiogroup", "aria-label": label }, el("span", {}, label), options);
  }

  check(path, label) {
    const box = el("input", { type: "checkbox", onchange: () => this.set(path, box.checked) });
    this.onShow(() => (box.checked = Boolean(this.get(path))));
    return el("label", { class: "tp-check" }, box, label);
  }

  #numberBox(path, attributes) {
    const box = el("input", { type: "number", step: "any", ...attributes });
    this.#bindTyping(box, path, () => (Number.isFinite(box.valueAsNumber) ? box.valueAsNumber : null));
    return box;
  }

  /** Waits for a pause, so that the "0" of "0.5" is not refused. */
  #bindTyping(input, path, read) {
    let timer = null;
    const commit = () => {
      if (timer === null) return;
      clearTimeout(timer);
      timer = null;
      this.set(path, read());
    };
    input.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(commit, TYPING_MS);
    });
    input.addEventListener("change", commit);
    addEventListener("pagehide", commit);
    this.onShow(() => {
      if (timer === null && read() !== this.get(path)) input.value = this.get(path) ?? "";
    });
  }
}

export function labelled(label, control, ...rest) {
  control.id = `tp-${randomId()}`;
  return el("div", { class: "tp-field" }, el("label", { for: control.id }, label), control, ...rest);
}

export function row(...children) {
  return el("div", { class: "tp-row" }, ...children);
}

export function hint(text = "") {
  return el("p", { class: "tp-hint" }, text);
}

export function problem() {
  return el("p", { class: "tp-problem", role: "alert" });
}

export function download(filename, href) {
  el("a", { href, download: filename }).click();
}

export function saveText(filename, text) {
  const href = URL.createObjectURL(new Blob([text]));
  download(filename, href);
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
