// Charts on canvas. A curve is sampled once per pixel, so its cost does not depend on the number of tokens.

import { el, formatNumber, setText } from "./dom.js";

const MARGIN = { left: 46, right: 14, top: 10, bottom: 24 };
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3]];

export function niceTicks(limit, wanted) {
  const rough = limit / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  return Array.from({ length: Math.floor(limit / step + 1e-9) + 1 }, (_, index) => +(index * step).toPrecision(12));
}

export class Chart {
  #draw = () => {};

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

  setLegend(names) {
    const entry = (name, index) => el("span", { "data-colour": index }, el("i", { class: "tp-swatch" }), name);
    this.legend.replaceChildren(...names.map(entry));
  }

  /** `draw` gets a context, the scales x and y, and a function from a series' index to its colour. */
  show({ xMax, yMax, xTicks, yLabel = String }, draw) {
    this.#draw = (context, width, height, colour) => {
      const x = (value) => MARGIN.left + (value / xMax) * (width - MARGIN.left - MARGIN.right);
      const y = (value) => height - MARGIN.bottom - (value / yMax) * (height - MARGIN.top - MARGIN.bottom);
      Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
      for (const tick of niceTicks(yMax, 4).filter((value) => yMax < 1 || Number.isInteger(value))) {
        context.fillStyle = colour("line");
        context.fillRect(MARGIN.left, Math.round(y(tick)), x(xMax) - MARGIN.left, 1);
        context.fillStyle = colour("muted");
        context.fillText(yLabel(tick), MARGIN.left - 7, y(tick));
      }
      for (const [tick, label] of xTicks(Math.max(2, Math.floor(width / 90)))) {
        context.textAlign = x(tick) > width - 26 ? "right" : "center";
        context.fillText(label, x(tick) > width - 26 ? width : x(tick), height - 9);
      }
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
  return (wanted) => niceTicks(limitMs, wanted).map((ms) => [ms, `${ms / 1000} s`]);
}

/** Tokens against time: solid up to `now`, and faint beyond it where the future is known. */
export function drawCurves(chart, lanes, bands, now) {
  const live = lanes.some((lane) => !lane.ended);
  const xMax = Math.max(100, live ? Math.ceil((now + 500) / 2000) * 2000 : 0, ...bands.map((band) => band.late_ms.at(-1)), ...lanes.map((lane) => (live ? 0 : lane.lastMs)));
  const most = Math.max(...lanes.map((lane) => lane.tokensAt(xMax)));
  const axes = { xMax, yMax: Math.max(4, most), xTicks: secondsTicks(xMax), yLabel: formatNumber };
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
  chart.show({ xMax: count, yMax: Math.max(4, ...counts.flat()), xTicks, yLabel: formatNumber }, (context, x, y, colour) => {
    const width = (x(1) - x(0) - 2) / lanes.length;
    counts.forEach((sums, index) => {
      context.fillStyle = colour(index);
      sums.forEach((sum, bin) => context.fillRect(x(bin) + 1 + index * width, y(sum), width, y(0) - y(sum)));
    });
  });
  return true;
}

/** Lines through given points: {title, lines: [{name, x, y}], x_unit, y_unit, marker}. Hides the chart if there is none. */
export function drawPlot(chart, plot) {
  chart.element.hidden = !plot;
  if (!plot) return;
  const { title, lines, x_unit: xUnit, y_unit: yUnit, marker } = plot;
  const [xMax, yMax] = ["x", "y"].map((axis) => Math.max(1e-9, ...lines.flatMap((line) => line[axis])));
  setText(chart.title, title);
  chart.canvas.setAttribute("aria-label", title);
  chart.setLegend(lines.length > 1 ? lines.map((line) => line.name) : []);
  const xTicks = (wanted) => niceTicks(xMax, wanted).map((tick) => [tick, tick + xUnit]);
  chart.show({ xMax, yMax, xTicks, yLabel: (tick) => tick + yUnit }, (context, x, y, colour) => {
    lines.forEach((line, index) => {
      context.beginPath();
      line.x.forEach((at, point) => context.lineTo(x(at), y(line.y[point])));
      context.setLineDash(DASHES[index % 4]);
      Object.assign(context, { strokeStyle: colour(index), lineWidth: 2 }).stroke();
    });
    if (marker !== null) context.fillRect(x(marker), y(yMax), 1, y(0) - y(yMax));
  });
}
