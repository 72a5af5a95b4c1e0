// Stands between the app and `fetch`: decides which responses are replies, and paces, replays or fails them.

import { watchForPaint } from "./paint.js";
import { formatOf } from "./pieces.js";
import { PacedReply } from "./reply.js";
import { changedSettings, firstSettings, OWN_PROFILE, STATUS_FAULTS } from "./settings.js";

/**
 * @typedef {import("./settings.js").Settings} Settings
 * @typedef {object} Recording
 * @property {PacedReply} reply
 * @property {string} route
 * @property {import("./pieces.js").Format} format
 * @property {ResponseInit} init
 * @property {Uint8Array[]} chunks
 * @property {number} bytes
 */

const REPLIES_KEPT = 50;
const MOST_RECORDED_BYTES = 16_000_000;

/** It fires "change" when its settings or its latest reply do. */
export class Throttle extends EventTarget {
  /** @type {PacedReply[]} */
  replies = [];
  /** @type {Recording | null} */
  recording = null;
  /** Those that have streamed. A status fault on one need not reach the server. @type {Set<string>} */
  #routes = new Set();
  #repliesSinceSeed = 0;
  #realFetch;

  /**
   * @param {typeof fetch} realFetch
   * @param {Record<string, import("./settings.js").Preset>} presets
   * @param {number} seed
   */
  constructor(realFetch, presets, seed) {
    super();
    this.#realFetch = realFetch;
    this.presets = presets;
    this.settings = firstSettings(presets[OWN_PROFILE].speed, seed);
  }

  /** A reply that is under way keeps the settings that it began with. @param {Partial<Settings>} changes */
  set(changes) {
    this.settings = changedSettings(this.settings, changes, this.presets);
    if ("seed" in changes) this.#repliesSinceSeed = 0;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * @param {RequestInfo | URL} input
   * @param {RequestInit} [init]
   */
  async fetch(input, init) {
    const startMs = performance.now();
    const request = input instanceof Request ? input : null;
    const address = request?.url ?? String(input);
    if (!this.#applies(address)) return this.#realFetch(input, init);

    const url = new URL(address, document.baseURI);
    const method = (init?.method ?? request?.method ?? "GET").toUpperCase();
    const signal = init?.signal === undefined ? request?.signal : init.signal;
    const route = `${method} ${url.origin}${url.pathname}`;
    const begin = () => this.#begin(url.pathname, startMs);
    if (this.#routes.has(route)) {
      signal?.throwIfAborted();
      if (this.settings.fault in STATUS_FAULTS) return refusal(begin());
      if (this.settings.replay && this.recording?.route === route) {
        const { chunks, format, init } = this.recording;
        const body = begin().pace(streamOf(chunks), format, signal);
        return posing(new Response(body, init), { url: url.href, type: "basic", redirected: false });
      }
    }

    const response = await this.#realFetch(input, init);
    const format = formatOf(response.headers, method);
    if (!response.ok || !response.body || !format) return response;
    this.#routes.add(route);
    const reply = begin();
    if (reply.settings.fault in STATUS_FAULTS) {
      response.body.cancel().catch(() => {});
      return refusal(reply);
    }
    const { status, statusText, headers } = response;
    const recording = { reply, route, format, init: { status, statusText, headers }, chunks: [], bytes: 0 };
    this.recording = recording;
    const body = reply.pace(response.body, format, signal, (chunk) => this.#record(recording, chunk));
    return posing(new Response(body, recording.init), response);
  }

  /** @param {string} address */
  #applies(address) {
    const { enabled, match } = this.settings;
    if (!enabled || !URL.canParse(address, document.baseURI) || /^(data|blob):/.test(address)) return false;
    return typeof match === "string" ? address.includes(match) : !match || address.search(match) >= 0;
  }

  /**
   * @param {Recording} recording
   * @param {Uint8Array} chunk
   */
  #record(recording, chunk) {
    recording.bytes += chunk.length;
    if (recording.bytes <= MOST_RECORDED_BYTES) recording.chunks.push(chunk);
    else if (this.recording === recording) this.recording = null;
  }

  /**
   * @param {string} path
   * @param {number} startMs
   */
  #begin(path, startMs) {
    const { seed, fault, fault_times } = this.settings;
    const reply = new PacedReply({ ...this.settings, seed: seed + this.#repliesSinceSeed++ }, path, startMs);
    this.replies = [...this.replies, reply].slice(-REPLIES_KEPT);
    const changed = () => this.dispatchEvent(new Event("change"));
    reply.onChange = () => {
      if (reply.status === "running") watchForPaint(reply, changed);
      else this.#noteEnd(reply);
      changed();
    };
    if (fault === "none" || !fault_times) changed();
    else this.set(fault_times > 1 ? { fault_times: fault_times - 1 } : { fault: "none", fault_times: null });
    return reply;
  }

  /** @param {PacedReply} reply */
  #noteEnd(reply) {
    if (reply.sourceNote) console.warn(`tokenpace: ${reply.sourceNote} Set replay: true to go faster.`);
    // Replayed, a part of a reply would pass for the whole.
    if (reply.isCutShort && this.recording?.reply === reply) this.recording = null;
  }
}

/** @param {Uint8Array[]} chunks */
function streamOf(chunks) {
  return new ReadableStream({
    start(controller) {
      for (const chunk of chunks) controller.enqueue(chunk);
      controller.close();
    },
  });
}

/** @param {PacedReply} reply */
function refusal(reply) {
  const { fault } = reply.settings;
  const message = `${STATUS_FAULTS[fault]} (A fault that tokenpace was asked for.)`;
  reply.end("failed", `${fault}: ${message}`);
  const error = { message, type: fault === "429" ? "rate_limit_error" : "server_error" };
  const headers = { "content-type": "application/json", "retry-after": "1" };
  return new Response(JSON.stringify({ error }), { status: Number(fault), headers });
}

/**
 * The constructor of `Response` cannot be told where it came from.
 * @param {Response} response
 * @param {{url: string, type: string, redirected: boolean}} origin
 * @returns {Response}
 */
function posing(response, { url, type, redirected }) {
  const clone = () => posing(Response.prototype.clone.call(response), { url, type, redirected });
  for (const [name, value] of Object.entries({ url, type, redirected, clone })) {
    Object.defineProperty(response, name, { value, configurable: true, writable: true });
  }
  return response;
}
