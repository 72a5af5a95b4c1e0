// One reply: read from its source as fast as that goes, and handed to the app on schedule.

import { chunkEnd, tokenTimes } from "../timing/schedule.js";
import { newRunId, textAndMetrics } from "../timing/trace.js";
import { Cutter } from "./pieces.js";

/**
 * @typedef {import("./pieces.js").Piece & {arrivedMs: number, begins: number}} Queued
 * `begins` counts the tokens before it, with any thinking that the source does not send.
 */

const READ_AHEAD_BYTES = 512_000;
const PLANNED_TOKENS = 256;
const MOST_EVENTS_KEPT = 100_000;
const USUAL_FAULT_AFTER = 10;
/** Three frames. Less than that is the browser's own noise. */
const NOTICEABLE_MS = 50;

export class PacedReply {
  /** @type {import("../timing/trace.js").TimedText[]} */
  events = [];
  status = "running";
  /** @type {string | null} */
  error = null;
  /** When the app first showed a word of it. @type {number | null} */
  paintedMs = null;
  /** Called when its first word is handed over, and when it ends. */
  onChange = () => {};

  #id = newRunId();
  #lateMs = 0;
  /** @type {Queued[]} */
  #queue = [];
  #queuedBytes = 0;
  #tokensRead = 0;
  #tokensSent = 0;
  #unsentThinking = 0;
  #sourceEnded = false;
  #sourceError = null;
  /** Whether the last piece read came after some text and had none, as an event that says "done" does. */
  #mayBeDone = false;
  #struck = false;
  /** @type {number[]} */
  #plan = [];
  /** How far a late source, a stall or a new plan has moved the schedule. */
  #shiftMs = 0;
  /** @type {Set<() => void>} */
  #sleepers = new Set();
  /** @type {ReadableStreamDefaultReader<Uint8Array> | undefined} */
  #reader;

  /**
   * @param {import("./settings.js").Settings} settings As they were when the request was made.
   * @param {string} path
   * @param {number} startMs The time of the request, by `performance.now`.
   */
  constructor(settings, path, startMs) {
    this.settings = settings;
    this.path = path;
    this.startMs = startMs;
    /** The first piece of the answer that has a letter or a digit. @type {{t_ms: number, text: string} | null} */
    this.firstWord = null;
  }

  get nowMs() {
    return performance.now() - this.startMs;
  }

  /** How much later than its schedule the reply ran because its source did, or 0 if no one would notice. */
  get sourceLateMs() {
    return this.#lateMs > NOTICEABLE_MS ? Math.round(this.#lateMs) : 0;
  }

  /** Once it has ended: whether that left a part of the source unread. */
  get isCutShort() {
    return Boolean(this.#sourceError) || !(this.#sourceEnded || this.#mayBeDone);
  }

  get sourceNote() {
    return this.sourceLateMs ? `The source was the limit: it held the reply up by ${this.sourceLateMs} ms.` : "";
  }

  /**
   * @param {ReadableStream<Uint8Array>} source
   * @param {import("./pieces.js").Format} format
   * @param {AbortSignal | null | undefined} signal
   * @param {(chunk: Uint8Array) => void} [onChunk]
   */
  pace(source, format, signal, onChunk) {
    this.#reader = source.getReader();
    this.#readAhead(this.#reader, new Cutter(format), onChunk);
    /** @type {UnderlyingSource<Uint8Array>} */
    const paced = {
      // A response's body can be read into the caller's own buffer, where the browser has such streams.
      type: "ReadableByteStreamController" in globalThis ? "bytes" : undefined,
      start: (controller) => {
        const abort = () => {
          controller.error(signal?.reason);
          this.#leave();
        };
        if (signal?.aborted) abort();
        else signal?.addEventListener("abort", abort, { once: true });
      },
      pull: (controller) => this.#handOver(controller),
      cancel: () => this.#leave(),
    };
    return new ReadableStream(paced, { highWaterMark: 0 });
  }

  /**
   * @param {string} status
   * @param {string | null} error
   */
  end(status, error = null) {
    if (this.status !== "running") return;
    Object.assign(this, { status, error });
    this.#queue = [];
    this.#reader?.cancel().catch(() => {});
    this.#wake();
    this.onChange();
  }

  /** As a run of a trace, with the times at which the app was given each piece. */
  run() {
    const { ttft_ms, tps, profile, seed, fault, replay } = this.settings;
    return {
      id: this.#id,
      started_at_ms: performance.timeOrigin + this.startMs,
      status: this.status === "running" ? "incomplete" : this.status,
      error: this.error,
      origin: "emulated",
      model: `Throttled: ${this.path}`,
      ...textAndMetrics(this.events),
      events: this.events,
      tokens_estimated: true,
      settings: { throttle: { ttft_ms, tps, profile, seed, fault, replay } },
      notes: [this.sourceNote].filter(Boolean),
      first_word_ms: this.firstWord?.t_ms ?? null,
      painted_ms: this.paintedMs,
      source_late_ms: this.sourceLateMs,
    };
  }

  /** An app may stop reading at the event that says "done", before the body itself ends. */
  #leave() {
    const hasAllGone = this.#sourceEnded && !this.#sourceError && !this.#queue.some((piece) => piece.tokens);
    this.end(hasAllGone ? "complete" : "cancelled");
  }

  /**
   * @param {ReadableStreamDefaultReader<Uint8Array>} reader
   * @param {Cutter} cutter
   * @param {(chunk: Uint8Array) => void} [onChunk]
   */
  async #readAhead(reader, cutter, onChunk) {
    while (!this.#sourceEnded && this.status === "running") {
      if (this.#queuedBytes > READ_AHEAD_BYTES) {
        await this.#sleep();
        continue;
      }
      const { value } = await reader.read().catch((error) => {
        this.#sourceError = error;
        return { value: undefined };
      });
      const arrivedMs = this.nowMs;
      if (value) onChunk?.(value);
      for (const piece of cutter.cut(value)) this.#enqueue(piece, arrivedMs);
      this.#sourceEnded = !value;
      this.#wake();
    }
  }

  /**
   * @param {import("./pieces.js").Piece} piece
   * @param {number} arrivedMs
   */
  #enqueue(piece, arrivedMs) {
    if (piece.tokens && piece.channel !== "reasoning") {
      this.#unsentThinking = Math.max(this.#unsentThinking, (this.settings.thinking_tokens ?? 0) - this.#tokensRead);
    }
    this.#queue.push({ ...piece, arrivedMs, begins: this.#unsentThinking + this.#tokensRead });
    this.#tokensRead += piece.tokens;
    this.#mayBeDone = this.#tokensRead > 0 && !piece.tokens;
    this.#queuedBytes += piece.bytes.length;
  }

  /** @param {ReadableStreamController<any>} controller */
  async #handOver(controller) {
    const askedMs = this.nowMs;
    while (this.status === "running") {
      const piece = this.#queue[0];
      if (!piece && this.#sourceEnded) return this.#close(controller);
      const waitMs = piece?.tokens ? this.#dueMs(piece, askedMs) - this.nowMs : 0;
      if (!piece || waitMs > 0) await this.#sleep(piece && waitMs);
      else if (piece.tokens && this.#isFaultDue(piece)) this.#strike(controller);
      else return this.#send(controller, piece);
    }
  }

  /**
   * @param {Queued} piece
   * @param {number} askedMs When the app asked for it. A piece that was not wanted yet is not late.
   */
  #dueMs(piece, askedMs) {
    this.#replan();
    const count = piece.begins + (this.#tokensSent ? piece.tokens : 1);
    const dueMs = this.#shiftMs + this.#plan[Math.min(chunkEnd(this.settings, count), this.#plan.length) - 1];
    if (piece.arrivedMs <= Math.max(dueMs, askedMs)) return dueMs;
    // The rest keeps its pace from here, where catching up would be faster than was asked.
    this.#lateMs += piece.arrivedMs - Math.max(dueMs, askedMs);
    this.#shiftMs += piece.arrivedMs - dueMs;
    return piece.arrivedMs;
  }

  /** A schedule is of a whole reply. Until the source has ended, it is that of a longer one. */
  #replan() {
    const known = this.#unsentThinking + this.#tokensRead;
    const before = this.#plan;
    if (this.#sourceEnded ? known === before.length : known <= before.length) return;
    this.#plan = tokenTimes(this.settings, this.#sourceEnded ? known : 2 * known + PLANNED_TOKENS, this.settings.seed);
    const last = this.#queue[0].begins - 1;
    if (this.#tokensSent && last < before.length) this.#shiftMs += before[last] - this.#plan[last];
  }

  /** @param {Queued} piece */
  #isFaultDue(piece) {
    const { fault, fault_after } = this.settings;
    if (this.#struck || (fault !== "stall" && fault !== "drop")) return false;
    const length = this.#sourceEnded ? this.#tokensRead : Infinity;
    const after = fault_after ?? Math.min(USUAL_FAULT_AFTER, length / 2);
    return this.#tokensSent >= after || this.#tokensSent + piece.tokens >= length;
  }

  /** @param {ReadableStreamController<any>} controller */
  #strike(controller) {
    this.#struck = true;
    if (this.settings.fault === "stall") {
      this.#shiftMs += this.settings.fault_stall_ms;
      return;
    }
    controller.error(new TypeError("network error"));
    this.end("incomplete", "The connection was dropped on purpose.");
  }

  /**
   * @param {ReadableStreamController<any>} controller
   * @param {Queued} piece
   */
  #send(controller, { bytes, text, tokens, channel }) {
    this.#queue.shift();
    this.#queuedBytes -= bytes.length;
    this.#tokensSent += tokens;
    const event = { t_ms: Math.round(this.nowMs * 1000) / 1000, text, tokens, channel, source: "emulated" };
    if (tokens && this.events.length < MOST_EVENTS_KEPT) this.events.push(event);
    if (!this.firstWord && channel === "answer" && /[\p{L}\p{N}]/u.test(text)) {
      this.firstWord = event;
      this.onChange();
    }
    controller.enqueue(bytes);
    this.#wake();
  }

  /** @param {ReadableStreamController<any>} controller */
  #close(controller) {
    if (this.#sourceError) {
      controller.error(this.#sourceError);
      return this.end("incomplete", "The source broke off.");
    }
    controller.close();
    if ("byobRequest" in controller) controller.byobRequest?.respond(0);
    this.end("complete");
  }

  /**
   * Until anything changes, or for at most `ms`.
   * @param {number} [ms]
   * @returns {Promise<void>}
   */
  #sleep(ms) {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve();
      };
      const timer = ms ? setTimeout(wake, Math.ceil(ms)) : undefined;
      this.#sleepers.add(wake);
    });
  }

  #wake() {
    for (const wake of [...this.#sleepers]) wake();
  }
}
