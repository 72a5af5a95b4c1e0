// `EventSource` on top of the paced `fetch`. The browser's own would reconnect as soon as a fast source had ended,
// while the app had yet to see the last event and close it.

import { EVENT_END, eventFields } from "./pieces.js";

const STATES = { CONNECTING: 0, OPEN: 1, CLOSED: 2 };
const RETRY_MS = 3000;

/**
 * @param {typeof fetch} pacedFetch
 * @returns {any}
 */
export function eventSourceOn(pacedFetch) {
  class EventSource extends EventTarget {
    readyState = STATES.CONNECTING;
    #closing = new AbortController();
    #lastEventId = "";
    #retryMs = RETRY_MS;

    /**
     * @param {string | URL} url
     * @param {EventSourceInit} [init]
     */
    constructor(url, init) {
      super();
      if (!URL.canParse(url, document.baseURI)) throw new DOMException(`${url} is not a URL.`, "SyntaxError");
      this.url = new URL(url, document.baseURI).href;
      this.withCredentials = Boolean(init?.withCredentials);
      for (const type of ["open", "message", "error"]) {
        Reflect.set(this, `on${type}`, null);
        this.addEventListener(type, (event) => Reflect.get(Object(this), `on${type}`)?.call(this, event));
      }
      this.#connect();
    }

    close() {
      this.readyState = STATES.CLOSED;
      this.#closing.abort();
    }

    async #connect() {
      const refused = await this.#listen().catch(() => false);
      if (this.readyState === STATES.CLOSED) return;
      if (refused) this.close();
      else this.readyState = STATES.CONNECTING;
      this.dispatchEvent(new Event("error"));
      if (!refused) setTimeout(() => this.#connect(), this.#retryMs);
    }

    /** True if the answer was no event stream, so that there is no use in asking again. */
    async #listen() {
      const response = await pacedFetch(this.url, {
        headers: { accept: "text/event-stream", ...(this.#lastEventId && { "last-event-id": this.#lastEventId }) },
        credentials: this.withCredentials ? "include" : "same-origin",
        signal: this.#closing.signal,
      });
      const isStream = /^text\/event-stream/i.test(response.headers.get("content-type") ?? "");
      if (response.status !== 200 || !isStream || !response.body || this.#closing.signal.aborted) return true;
      this.readyState = STATES.OPEN;
      this.dispatchEvent(new Event("open"));
      const origin = new URL(response.url || this.url).origin;
      const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
      let held = "";
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        const events = (held + decoder.decode(read.value, { stream: true })).split(EVENT_END);
        held = events.pop() ?? "";
        for (const event of events) this.#dispatch(event, origin);
      }
      return false;
    }

    /**
     * @param {string} event
     * @param {string} origin
     */
    #dispatch(event, origin) {
      const lines = [];
      let type = "";
      for (const { name, value } of eventFields(event)) {
        if (name === "data") lines.push(value);
        if (name === "event") type = value;
        if (name === "id" && !value.includes("\0")) this.#lastEventId = value;
        if (name === "retry" && /^\d+$/.test(value)) this.#retryMs = Number(value);
      }
      if (!lines.length || this.readyState === STATES.CLOSED) return;
      const details = { data: lines.join("\n"), origin, lastEventId: this.#lastEventId };
      this.dispatchEvent(new MessageEvent(type || "message", details));
    }
  }
  Object.assign(EventSource.prototype, STATES);
  return Object.assign(EventSource, STATES);
}
