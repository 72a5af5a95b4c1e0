// Charts of many requests.

import { niceTicks, secondsTicks } from "./charts.js";
import { formatNumber } from "./dom.js";

/** A bar for each request: faint while it waits, solid while it streams. `onPick` gets a clicked request's index. */
export function drawTimeline(chart, { start, ttft, e2e, complete, shown }, onPick) {
  const count = start.length;
  const xMax = start.reduce((most, at, index) => Math.max(most, at + e2e[index]), 1);
  chart.show({ xMax, yMax: count, xTicks: secondsTicks(xMax), yLabel: formatNumber }, (context, x, y, colour) => {
    const row = y(0) - y(1);
    const height = Math.max(1, Math.min(14, row * 0.8));
    start.forEach((at, index) => {
      const top = y(index + 1) + Math.max(0, row - height) / 2;
      const width = (ms) => Math.max(1.5, x(ms) - x(0));
      Object.assign(context, { fillStyle: colour(!complete[index] ? 2 : index === shown ? 0 : 1), globalAlpha: 0.3 });
      context.fillRect(x(at), top, width(ttft[index]), height);
      context.globalAlpha = 1;
      context.fillRect(x(at + ttft[index]), top, width(e2e[index] - ttft[index]), height);
    });
    chart.canvas.onclick = ({ offsetY }) => onPick?.(Math.max(0, Math.min(count - 1, Math.floor((y(0) - offsetY) / row))));
  });
}

/** Each user's pace against the pace of all together, with a point for each load. */
export function drawTradeoff(chart, points) {
  const [xMax, yMax] = ["total", "each"].map((key) => 1.3 * Math.max(...points.map((point) => point[key])));
  const xTicks = (wanted) => niceTicks(xMax, wanted).map((tick) => [tick, formatNumber(tick)]);
  chart.show({ xMax, yMax, xTicks, yLabel: formatNumber }, (context, x, y, colour) => {
    Object.assign(context, { strokeStyle: colour(0), fillStyle: colour(0), lineWidth: 2, textAlign: "center" });
    points.forEach(({ total, each }) => context.lineTo(x(total), y(each)));
    context.stroke();
    for (const { name, total, each } of points) {
      context.beginPath();
      context.arc(x(total), y(each), 4, 0, 2 * Math.PI);
      context.fill();
      context.fillText(name, x(total) + 14, y(each) - 13);
    }
  });
}
