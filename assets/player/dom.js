// Small helpers. Text only ever enters the page as text nodes, never as HTML.

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

// Writing an unchanged value would still cost a layout.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setData(element, name, value) {
  if (element.dataset[name] !== value) element.dataset[name] = value;
}

/** How many of the sorted values are at most `limit`. */
export function countUpTo(sorted, limit) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const ABSENT = "–";
const numberFormats = [0, 1, 2].map(
  (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

export function formatNumber(value, digits = 0) {
  return Number.isFinite(value) ? numberFormats[digits].format(value) : ABSENT;
}

export function formatDuration(ms) {
  if (!Number.isFinite(ms)) return ABSENT;
  return ms >= 10000 ? `${formatNumber(ms / 1000, 2)} s` : `${formatNumber(ms)} ms`;
}

const threeFigures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** For a sentence: "54 ms", "0.3 s", "1.72 s". */
export function formatSeconds(ms) {
  return ms < 99.5 ? `${formatNumber(ms)} ms` : `${threeFigures.format(Math.round(ms / 10) / 100)} s`;
}

export const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
