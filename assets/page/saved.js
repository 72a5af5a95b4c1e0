// The list in which a person names, downloads and deletes runs and profiles. It opens from the foot of every tab.

import { el, setText } from "../player/dom.js";
import { callServer } from "./calls.js";
import { button, download, hint, problem } from "./emulate/form.js";

/** @typedef {{key: string, name: string, kind: string, saved_at_ms: number}} Item */

/** The window hears this once an item has been renamed or deleted. */
export const SAVED_CHANGED = "tokenpace:saved";

const TITLE = "Saved runs and profiles";
const NONE = "Nothing is saved yet. Each run that you make, and each trace or profile that you open, is kept here.";
const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

class SavedDialog {
  list = el("ul", { class: "tp-saved-list" });
  empty = hint();
  terms = hint();
  problem = problem();

  /**
   * @param {import("./calls.js").Server} server
   * @param {number} longestName
   * @param {() => void} onChange
   */
  constructor(server, longestName, onChange) {
    this.server = server;
    this.longestName = longestName;
    this.onChange = onChange;
    const close = button("Close", () => this.element.close(), { class: "tp-quiet" });
    const head = el("div", { class: "tp-dialog-head" }, el("h2", {}, TITLE), close);
    const contents = el("div", { class: "tp-fields" }, head, this.problem, this.empty, this.list, this.terms);
    /** @type {HTMLDialogElement} */
    this.element = el("dialog", { "aria-label": TITLE }, contents);
    this.element.addEventListener("click", ({ target }) => target === this.element && this.element.close());
  }

  async open() {
    await this.#showItems();
    if (!this.element.open) this.element.showModal();
  }

  /**
   * @param {string} name
   * @param {object} [request]
   */
  async #ask(name, request) {
    const result = await callServer(this.server, name, request);
    setText(this.problem, result.error ?? "");
    return result;
  }

  async #showItems() {
    const { items = [], terms = "", error } = await this.#ask("list_saved");
    this.list.replaceChildren(...items.map((/** @type {Item} */ item) => this.#row(item)));
    setText(this.empty, items.length || error ? "" : NONE);
    setText(this.terms, items.length && !error ? terms : "");
  }

  /** @param {Item} item */
  #row(item) {
    const name = el("input", { type: "text", dir: "auto", "aria-label": "Name", maxlength: this.longestName });
    name.value = item.name;
    name.addEventListener("change", () => this.#rename(item, name));
    const save = button("Download", () => this.#download(item));
    const remove = button("Delete", () => askToDelete(true));
    const confirm = button("Delete for good", () => this.#delete(item), {
      class: "tp-danger",
      hidden: true,
      "data-once": true,
    });
    const cancel = button("Keep", () => askToDelete(false), { hidden: true });
    const askToDelete = (/** @type {boolean} */ asking) => {
      save.hidden = remove.hidden = asking;
      confirm.hidden = cancel.hidden = !asking;
      (asking ? cancel : remove).focus();
    };
    return el(
      "li",
      {},
      el("div", { class: "tp-field" }, name, hint(`${item.kind} · ${dates.format(item.saved_at_ms)}`)),
      el("div", { class: "tp-buttons" }, save, remove, confirm, cancel),
    );
  }

  /**
   * @param {Item} item
   * @param {HTMLInputElement} box
   */
  async #rename(item, box) {
    const name = box.value;
    const { error } = await this.#ask("rename_saved", { key: item.key, name });
    if (error) box.value = item.name;
    else item.name = name;
    this.onChange();
  }

  /** @param {Item} item */
  async #download({ key }) {
    const { path } = await this.#ask("download_saved", { key });
    if (path) download(path.split(/[\\/]/).at(-1), `gradio_api/file=${encodeURIComponent(path)}`);
  }

  /** @param {Item} item */
  async #delete({ key }) {
    const { error } = await this.#ask("delete_saved", { key });
    if (error) return;
    await this.#showItems();
    this.element.querySelector("button")?.focus();
    this.onChange();
  }
}

/** @type {SavedDialog | null} */
let dialog = null;

export function openSaved() {
  dialog?.open();
}

/**
 * @param {{element: HTMLElement, server: import("./calls.js").Server, trigger: (event: string) => void}} gradio
 * @param {{longest_name: number}} options
 */
export function mount({ element, server, trigger }, options) {
  dialog = new SavedDialog(server, options.longest_name, () => {
    trigger("submit");
    dispatchEvent(new Event(SAVED_CHANGED));
  });
  const opener = el("div", { class: "tp-buttons" }, button(TITLE, openSaved, { class: "tp-quiet" }));
  element.firstElementChild?.replaceChildren(el("div", { class: "tp-own tp-emulate tp-foot" }, opener, dialog.element));
}
