// How a stream feels, in numbers. All of them describe what was displayed, not what arrived.

import { ABSENT, formatDuration, formatNumber } from "./dom.js";
import { segmentEnds, timeOfOffset } from "./policies.js";

const FLUID_FIRST_MS = 1000;

/** The idle time of a reader who starts at the request and needs `wordMs` for each word. */
function readerWaitMs(wordTimes, wordMs) {
  let free = 0;
  let waited = 0;
  for (const shown of wordTimes) {
    waited += Math.max(0, shown - free);
    free = Math.max(free, shown) + wordMs;
  }
  return waited;
}

function longestStallMs(times) {
  return times.reduce((longest, time, index) => Math.max(longest, index ? time - times[index - 1] : 0), 0);
}

/** Etalon's index: the share of deadlines met. Early tokens bank their slack; a late one restarts the deadlines. */
export function fluidityIndex(tokenTimes, firstMs, gapMs) {
  let due = firstMs;
  let met = 0;
  let missed = 0;
  for (const time of tokenTimes) {
    if (time <= due) {
      met += 1;
      due += gapMs;
    } else {
      missed += 1 + Math.floor((time - due) / gapMs);
      due = time + gapMs;
    }
  }
  return met / (met + missed);
}

function responseLimit(ms) {
  if (ms <= 100) return "feels instant";
  if (ms <= 1000) return "keeps the flow";
  return ms <= 10000 ? "a noticed wait" : "loses attention";
}

/** `tokens[i]` is the number of tokens in arrival `i`. */
export function measureFeel({ arrivals, text, locale }, tokens, plan, wordsPerMinute) {
  const wordTimes = segmentEnds(text, "word", locale).map((offset) => timeOfOffset(plan, offset));
  const shown = arrivals.end.map((offset) => timeOfOffset(plan, offset));
  const tokenTimes = shown.flatMap((time, index) => Array(tokens[index]).fill(time));
  const wordMs = 60000 / wordsPerMinute;
  return {
    firstMs: plan.at[0],
    readerWaitMs: readerWaitMs(wordTimes, wordMs),
    longestStallMs: longestStallMs(plan.at),
    addedDelayMs: shown.reduce((most, time, index) => Math.max(most, time - arrivals.at[index]), 0),
    fluidity: fluidityIndex(tokenTimes, FLUID_FIRST_MS, (wordMs * Math.max(wordTimes.length, 1)) / tokenTimes.length),
  };
}

export function feelTable(lanes, wordsPerMinute) {
  const feels = lanes.map((lane) => lane.feel(wordsPerMinute));
  const row = (label, meaning, format) => [{ label, meaning }, ...feels.map((feel) => (feel ? format(feel) : ABSENT))];
  return [
    "How it feels",
    ["Measure", ...lanes.map((lane) => (lanes.length > 1 ? lane.data.title : "Displayed"))],
    [
      row(
        "First text",
        "Within 0.1 s feels instant, within 1 s keeps the flow of thought, and beyond 10 s attention is lost.",
        (feel) => `${formatDuration(feel.firstMs)}, ${responseLimit(feel.firstMs)}`,
      ),
      row(
        "Reader waits",
        `How long someone who reads ${wordsPerMinute} words a minute has nothing to read, from the request on.`,
        (feel) => formatDuration(feel.readerWaitMs),
      ),
      row("Longest stall", "The longest time with no new text, once text has begun.", (feel) =>
        formatDuration(feel.longestStallMs),
      ),
      row("Added delay", "The longest that the display policy holds back text that has arrived.", (feel) =>
        formatDuration(feel.addedDelayMs),
      ),
      row(
        "Fluidity",
        "Etalon's index: the share of deadlines met, with 1 s for the first token and the reader's pace after it.",
        (feel) => formatNumber(feel.fluidity, 2),
      ),
    ],
  ];
}
