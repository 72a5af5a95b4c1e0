// Cuts a body into the pieces that are paced. They join to exactly its bytes.

import { approximateTokens, NOTHING, readCodedLine, readData, saying } from "./reading.js";

/**
 * @typedef {"events" | "lines" | "coded lines" | "text"} Format
 * @typedef {import("./reading.js").Said & {bytes: Uint8Array<ArrayBuffer>}} Piece
 */

export const EVENT_END = /(?:\r\n|\n|\r(?!\n)){2}/g;
const LINE_END = /\n/g;
const UNFINISHED_CHARACTER = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
const SHORTEST_REPLY_BYTES = 32;
const SHORTEST_REPEAT = 8;

/**
 * Null for anything but a streamed reply. Plain text is one unless it is a file, or a short "OK".
 * @param {Headers} headers
 * @param {string} method
 * @returns {Format | null}
 */
export function formatOf(headers, method) {
  const type = headers.get("content-type")?.toLowerCase() ?? "";
  if (type.startsWith("text/event-stream")) return "events";
  if (/^application\/(x-)?(ndjson|jsonl|json-?lines|json-seq|stream\+json)/.test(type)) return "lines";
  if (!/^text\/(plain|markdown)/.test(type)) return null;
  if (headers.has("x-vercel-ai-data-stream")) return "coded lines";
  const isFile = method === "GET" && ["content-length", "etag", "last-modified"].some((name) => headers.has(name));
  return isFile || Number(headers.get("content-length") ?? Infinity) < SHORTEST_REPLY_BYTES ? null : "text";
}

/**
 * The fields of one server-sent event, in order.
 * @param {string} event
 */
export function eventFields(event) {
  return event.split(/\r\n|\n|\r/).map((line) => {
    const [, name = "", value = ""] = /^([^:]*):? ?(.*)$/s.exec(line) ?? [];
    return { name, value };
  });
}

export class Cutter {
  /** A character for each byte, so that a regular expression can find the ends of pieces. */
  #held = "";
  #textSoFar = "";
  #format;

  /** @param {Format} format */
  constructor(format) {
    this.#format = format;
  }

  /**
   * The pieces that `chunk` completes. With none, the body has ended, and all that is left is given.
   * @param {Uint8Array} [chunk]
   * @returns {Piece[]}
   */
  cut(chunk) {
    const searched = Math.max(0, this.#held.length - 3);
    const held = this.#held + Array.from(chunk ?? [], (byte) => String.fromCharCode(byte)).join("");
    const ends = chunk ? this.#ends(held, searched) : [held.length];
    this.#held = held.slice(ends.at(-1) ?? 0);
    const parts = ends.map((end, index) => held.slice(ends[index - 1] ?? 0, end)).filter(Boolean);
    return parts.flatMap((part) => this.#read(Uint8Array.from(part, (character) => character.charCodeAt(0))));
  }

  /**
   * @param {string} held
   * @param {number} from
   */
  #ends(held, from) {
    if (this.#format === "text") return [held.replace(UNFINISHED_CHARACTER, "").length];
    const found = held.slice(from).matchAll(this.#format === "events" ? EVENT_END : LINE_END);
    return Array.from(found, (end) => from + end.index + end[0].length);
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} bytes
   * @returns {Piece[]}
   */
  #read(bytes) {
    if (this.#format === "text") return tokensOf(bytes);
    const text = new TextDecoder().decode(bytes);
    if (this.#format === "coded lines") return [{ ...readCodedLine(text), bytes }];
    const data = eventFields(text).flatMap(({ name, value }) => (name === "data" ? [value] : []));
    return [{ ...this.#newIn(readData(this.#format === "events" ? data.join("\n") : text.trim())), bytes }];
  }

  /**
   * Some apps send the whole reply so far in each event.
   * @param {import("./reading.js").Said} said
   */
  #newIn(said) {
    if (said.channel !== "answer" || !said.text) return said;
    const before = this.#textSoFar;
    const repeats = before.length >= SHORTEST_REPEAT && said.text.startsWith(before);
    // A word that begins with all the text before it may be a repeat, or the same word again.
    this.#textSoFar = said.text.length > before.length && said.text.startsWith(before) ? said.text : before + said.text;
    return repeats && said.text !== before ? saying(said.text.slice(before.length)) : said;
  }
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @returns {Piece[]}
 */
function tokensOf(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    const encoder = new TextEncoder();
    return approximateTokens(text).map((token) => ({
      ...NOTHING,
      text: token,
      tokens: 1,
      bytes: encoder.encode(token),
    }));
  } catch {
    return [{ ...saying(new TextDecoder().decode(bytes)), bytes }]; // Not UTF-8, so it is passed on in one piece.
  }
}
