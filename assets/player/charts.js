// Charts on canvas. A curve is sampled once per pixel, so its cost does not depend on the number of tokens.

import { el, setText } from "./dom.js";

const MARGIN = { left: 26, right: 14, top: 10, bottom: 36 };
const TICK_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3]];

function niceTicks(limit, wanted) {
  const rough = limit / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  return Array.from({ length: Math.floor(limit / step + 1e-9) + 1 }, (_, index) => +(index * step).toPrecision(12));
}

function plainTicks(limit) {
  return (wanted) => niceTicks(limit, wanted).map((tick) => [tick, TICK_FORMAT.format(tick)]);
}

export class Chart {
  #draw = () => {};
  #legendKey = "";

  constructor(title) {
    this.canvas = el("canvas", { role: "img", "aria-label": title });
    this.title = el("span", {}, title);
    this.legend = el("span", { class: "tp-legend" });
    this.element = el("figure", { class: "tp-chart" }, el("figcaption", {}, this.title, this.legend), this.canvas);
    new ResizeObserver(([{ contentRect }]) => {
      this.size = contentRect;
      this.redraw();
    }).observe(this.canvas);
  }

  /** An entry is a name, in the colour of its place, or {name, colour, area}. */
  setLegend(entries) {
    const key = JSON.stringify(entries);
    if (key === this.#legendKey) return;
    this.#legendKey = key;
    const item = (entry, index) => {
      const swatch = el("i", { class: "tp-swatch", "data-area": entry.area });
      return el("span", { "data-colour": entry.colour ?? index }, swatch, entry.name ?? entry);
    };
    this.legend.replaceChildren(...entries.map(item));
  }

  /** `draw` gets a context, the scales x and y, and a function from a series' index to its colour. */
  show({ xMax, yMax, xTitle, yTitle, xTicks = plainTicks(xMax) }, draw) {
    this.#draw = (context, width, height, colour) => {
      Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
      const plotHeight = height - MARGIN.top - MARGIN.bottom;
      const yTicks = plainTicks(yMax)(Math.max(2, Math.floor(plotHeight / 24))).filter(([tick]) => yMax < 4 || Number.isInteger(tick));
      const left = MARGIN.left + Math.max(20, ...yTicks.map(([, label]) => context.measureText(label).width));
      const x = (value) => left + (value / xMax) * (width - left - MARGIN.right);
      const y = (value) => height - MARGIN.bottom - (value / yMax) * plotHeight;
      for (const [tick, label] of yTicks) {
        context.fillStyle = colour("line");
        context.fillRect(left, Math.round(y(tick)), x(xMax) - left, 1);
        context.fillStyle = colour("muted");
        context.fillText(label, left - 7, y(tick));
      }
      context.textAlign = "center";
      let takenUpTo = 0;
      for (const [tick, label] of xTicks(Math.max(3, Math.floor(width / 80)))) {
        const half = context.measureText(label).width / 2;
        const at = Math.min(x(tick), width - half);
        if (at - half < takenUpTo) continue;
        context.fillText(label, at, y(0) + 12);
        takenUpTo = at + half + 8;
      }
      context.fillText(xTitle, x(xMax / 2), height - 7);
      context.save();
      context.translate(7, height / 2 - 8);
      context.rotate(-Math.PI / 2);
      context.fillText(yTitle, 0, 0);
      context.restore();
      draw(context, x, y, (index) => colour(index < 4 ? `series-${index}` : "muted"));
    };
    this.redraw();
  }

  redraw() {
    if (!this.size?.width) return;
    const { width, height } = this.size;
    const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (this.canvas.width !== across || this.canvas.height !== down) Object.assign(this.canvas, { width: across, height: down });
    const context = this.canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(this.canvas);
    this.#draw(context, width, height, (name) => style.getPropertyValue(`--tp-${name}`));
  }
}

export function secondsTicks(limitMs) {
  return (wanted) => niceTicks(limitMs, wanted).map((ms) => [ms, TICK_FORMAT.format(ms / 1000)]);
}

/** Tokens against time: solid up to `now`, and faint beyond it where the future is known. */
export function drawCurves(chart, lanes, bands, now) {
  const live = lanes.some((lane) => !lane.ended);
  const xMax = Math.max(100, live ? Math.ceil((now + 500) / 2000) * 2000 : 0, ...bands.map((band) => band.late_ms.at(-1)), ...lanes.map((lane) => (live ? 0 : lane.lastMs)));
  const most = Math.max(...lanes.map((lane) => lane.tokensAt(xMax)));
  const axes = { xMax, yMax: Math.max(4, most), xTicks: secondsTicks(xMax), xTitle: "Time (s)", yTitle: "Tokens" };
  chart.show(axes, (context, x, y, colour) => {
    for (const band of bands) {
      context.beginPath();
      band.tokens.forEach((count, index) => context.lineTo(x(band.early_ms[index]), y(count)));
      band.tokens.findLast((count, index) => context.lineTo(x(band.late_ms[index]), y(count)));
      Object.assign(context, { globalAlpha: 0.14, fillStyle: colour(band.lane) }).fill();
    }
    const stepMs = xMax / (x(xMax) - x(0));
    const trace = (lane, from, to, globalAlpha) => {
      context.beginPath();
      for (let t = from; t < to; t += stepMs) context.lineTo(x(t), y(lane.tokensAt(t)));
      context.lineTo(x(to), y(lane.tokensAt(to)));
      Object.assign(context, { globalAlpha }).stroke();
    };
    lanes.forEach((lane, index) => {
      const reached = Math.max(0, lane.ended ? Math.min(now, lane.lastMs) : now);
      Object.assign(context, { strokeStyle: colour(index), lineWidth: 2, lineJoin: "round" });
      context.setLineDash(DASHES[index % 4]);
      if (!live && reached < lane.lastMs) trace(lane, reached, lane.lastMs, 0.25);
      trace(lane, 0, reached, 1);
    });
  });
}

/** The gaps between events, on a logarithmic axis: a stall is many times a step. */
export function drawGaps(chart, lanes) {
  const BINS_PER_DECADE = 8;
  const binsOf = ({ t, tokens }) =>
    t
      .filter((_, index) => tokens[index])
      .map((time, index, times) => Math.floor(Math.log10(Math.max(time - times[index - 1], 0.1)) * BINS_PER_DECADE + 1e-6))
      .slice(1);
  const series = lanes.map((lane) => binsOf(lane.data));
  const all = [...new Set(series.flat())];
  if (!all.length) return false;
  const [first, count] = [Math.min(...all) - 2, Math.max(...all) - Math.min(...all) + 5];
  const counts = series.map((bins) => bins.reduce((sums, bin) => (sums[bin - first]++, sums), Array(count).fill(0)));
  const xTicks = (wanted) =>
    [-1, 0, 1, 2, 3, 4, 5]
      .flatMap((power) => (count / BINS_PER_DECADE > wanted / 2 ? [1] : [1, 2, 5]).map((digit) => +`${digit}e${power}`))
      .map((ms) => [Math.log10(ms) * BINS_PER_DECADE - first, ms < 1000 ? `${ms} ms` : `${ms / 1000} s`])
      .filter(([position]) => position >= 0 && position <= count);
  const axes = { xMax: count, yMax: Math.max(4, ...counts.flat()), xTicks, xTitle: "Gap, on a logarithmic scale", yTitle: "Gaps" };
  chart.show(axes, (context, x, y, colour) => {
    const width = (x(1) - x(0) - 2) / lanes.length;
    counts.forEach((sums, index) => {
      context.fillStyle = colour(index);
      sums.forEach((sum, bin) => context.fillRect(x(bin) + 1 + index * width, y(sum), width, y(0) - y(sum)));
    });
  });
  return true;
}

/** Lines through given points: a `Plot` of scene.py. Hides the chart if there is none. */
export function drawPlot(chart, plot) {
  chart.element.hidden = !plot;
  if (!plot) return;
  const { title, lines, x_title: xTitle, y_title: yTitle, marker, marker_label: markerLabel } = plot;
  const [xMax, yMax] = ["x", "y"].map((axis) => Math.max(1e-9, ...lines.flatMap((line) => line[axis])));
  setText(chart.title, title);
  chart.canvas.setAttribute("aria-label", title);
  chart.setLegend(lines.length > 1 ? lines.map((line) => line.name) : []);
  chart.show({ xMax, yMax: 1.08 * yMax, xTitle, yTitle }, (context, x, y, colour) => {
    lines.forEach((line, index) => {
      context.beginPath();
      line.x.forEach((at, point) => context.lineTo(x(at), y(line.y[point])));
      context.setLineDash(DASHES[index % 4]);
      Object.assign(context, { strokeStyle: colour(index), lineWidth: 2 }).stroke();
    });
    if (marker === null) return;
    context.fillRect(x(marker), 0, 1, y(0));
    context.textAlign = "left";
    context.fillText(markerLabel, x(marker) + 5, 6);
  });
}
