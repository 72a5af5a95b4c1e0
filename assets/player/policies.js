// Display policies: when text is shown, apart from when it arrives.
// Arrivals and plans have one shape: at time `at[i]`, the text up to offset `end[i]`.
// No policy uses text before it has arrived, so each can be built for a real stream.

import { countUpTo } from "./dom.js";

const SEGMENT_WINDOW = 4096;

/** The offsets at which graphemes, words or sentences end. Spaces and punctuation join the next word. */
export function segmentEnds(text, granularity, locale) {
  const segmenter = new Intl.Segmenter(locale || undefined, { granularity });
  const ends = [];
  // In windows, because walking one long string's segments takes quadratic time in some browsers.
  for (let start = 0, size = SEGMENT_WINDOW; start < text.length; ) {
    const segments = [...segmenter.segment(text.slice(start, start + size))];
    if (start + size < text.length) segments.splice(-2);
    size = segments.length ? SEGMENT_WINDOW : size * 2;
    for (const { segment, isWordLike } of segments) {
      start += segment.length;
      if (isWordLike !== false) ends.push(start);
    }
  }
  return ends;
}

/** When the text up to `offset` is there. */
export function timeOfOffset(timeline, offset) {
  return timeline.at[countUpTo(timeline.end, offset - 1)];
}

/** Each unit at the time when it is known to be whole: when a character follows it, or the stream ends. */
function wholeUnits({ arrivals, text, ended, locale }, granularity) {
  const end = segmentEnds(text, granularity, locale).filter((offset) => offset < text.length);
  const at = end.map((offset) => timeOfOffset(arrivals, offset + 1));
  return ended && text ? { at: [...at, arrivals.at.at(-1)], end: [...end, text.length] } : { at, end };
}

function graphemes({ arrivals, text, locale }) {
  const end = segmentEnds(text, "grapheme", locale);
  return { at: end.map((offset) => timeOfOffset(arrivals, offset)), end };
}

function capped({ at, end }, gapMs) {
  let previous = -Infinity;
  return { at: at.map((ready) => (previous = Math.max(ready, previous + gapMs))), end };
}

/** Spreads the backlog over the time that its newest character may still wait. */
function buffered({ at: ready, end }, maxDelayMs) {
  const at = ready.slice(0, 1);
  for (let index = 1; index < ready.length; index++) {
    const now = Math.max(at[index - 1], ready[index]);
    const known = countUpTo(ready, now);
    const even = at[index - 1] + (ready[known - 1] + maxDelayMs - now) / (known - index);
    at.push(Math.min(Math.max(even, now), ready[index] + maxDelayMs));
  }
  return { at, end };
}

const POLICIES = {
  raw: (stream) => stream.arrivals,
  word: (stream) => wholeUnits(stream, "word"),
  sentence: (stream) => wholeUnits(stream, "sentence"),
  end: ({ arrivals, ended }) => (ended ? { at: arrivals.at.slice(-1), end: arrivals.end.slice(-1) } : { at: [], end: [] }),
  typewriter: (stream, policy) => capped(graphemes(stream), 1000 / policy.characters_per_s),
  reading: (stream, policy) => capped(wholeUnits(stream, "word"), 60000 / policy.words_per_minute),
  adaptive: (stream, policy) => buffered(graphemes(stream), policy.max_delay_ms),
};

/** `stream` is {arrivals, text, ended, locale}. */
export function displayPlan(stream, policy) {
  return POLICIES[policy?.kind ?? "raw"](stream, policy);
}
