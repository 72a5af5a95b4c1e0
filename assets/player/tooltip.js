import { el } from "./dom.js";

/** One tooltip for every marked token under `root`. */
export function attachTooltip(root) {
  const tooltip = root.appendChild(el("div", { class: "tp-tooltip", role: "tooltip", hidden: true }));
  root.addEventListener("pointerleave", () => (tooltip.hidden = true));
  root.addEventListener("pointerover", ({ target }) => {
    const tip = target.dataset?.tip;
    tooltip.hidden = !tip;
    if (!tip) return;
    tooltip.textContent = tip;
    const [token, frame] = [target.getClientRects()[0], root.getBoundingClientRect()];
    const left = Math.min(token.left - frame.left, frame.width - tooltip.offsetWidth);
    Object.assign(tooltip.style, { left: `${Math.max(0, left)}px`, top: `${token.bottom - frame.top + 6}px` });
  });
}
