// Figures, tables and notes, from plain data.

import { el, formatDuration, formatNumber } from "./dom.js";

export function figuresElement(figures) {
  const entry = ([label, value, meaning]) => el("div", { title: meaning || null }, el("dt", {}, label), el("dd", {}, value));
  return el("dl", { class: "tp-figures" }, ...figures.map(entry));
}

/** A row's first cell is its name, or {label, meaning}. */
export function tableElement([title, head, rows]) {
  const name = (cell) => el("th", { scope: "row" }, cell.label ?? cell, cell.meaning && el("small", {}, cell.meaning));
  const row = ([first, ...cells]) => el("tr", {}, name(first), ...cells.map((cell) => el("td", {}, cell)));
  const table = el(
    "table",
    {},
    el("caption", {}, title),
    el("thead", {}, el("tr", {}, ...head.map((cell) => el("th", { scope: "col" }, cell)))),
    el("tbody", {}, ...rows.map(row)),
  );
  return el("div", { class: "tp-table", tabindex: 0, role: "group", "aria-label": title }, table);
}

export function notesElement(notes) {
  return el("ul", { class: "tp-notes" }, ...notes.map((note) => el("li", {}, note)));
}

/** One bar of where a run's time went. */
export function timeBarElement(parts) {
  const slice = ({ ms }, index) => el("i", { "data-colour": index, style: `flex-grow: ${ms}` });
  const entry = ({ name, ms }, index) =>
    el("span", { "data-colour": index }, el("i", { class: "tp-swatch", "data-area": "solid" }), `${name} ${formatDuration(ms)}`);
  const caption = el("figcaption", {}, "Where the time went", el("span", { class: "tp-legend" }, ...parts.map(entry)));
  return el("figure", { class: "tp-chart" }, caption, el("div", { class: "tp-time-bar" }, ...parts.map(slice)));
}

/** The schedule beside the times at which the browser painted it. */
export function paintTable(lanes, trusted) {
  const columns = lanes.flatMap((lane) => {
    const prefix = lanes.length > 1 ? `${lane.data.title} ` : "";
    const tokens = lane.totals.at(-1);
    const column = (name, { firstMs, lastMs }) => [
      prefix ? prefix + name.toLowerCase() : name,
      formatDuration(firstMs),
      formatDuration(lastMs),
      formatNumber(lastMs > firstMs && tokens > 1 ? (1000 * (tokens - 1)) / (lastMs - firstMs) : NaN, 1),
    ];
    return [column("Expected", lane), column("Actual", trusted ? lane.painted : {})];
  });
  const [head, ...rows] = ["Metric", "TTFT", "E2E", "Tokens per second"].map((name, row) => [
    name,
    ...columns.map((column) => column[row]),
  ]);
  return ["Expected against what the browser painted", head, rows];
}
