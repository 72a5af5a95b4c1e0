import { el, formatNumber, setText } from "./dom.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4];
const KEY_HELP = "Space pauses · R restarts · ← → move a second · + − change speed · Esc leaves";

/** The player's toolbar and keys. */
export class Controls {
  constructor(player) {
    const button = (label, onclick) => el("button", { type: "button", onclick }, label);
    this.player = player;
    this.toggle = button("Pause", () => player.toggle());
    this.restart = button("Restart", () => player.restart());
    this.scrubber = el("input", { type: "range", min: 0, step: "any", "aria-label": "Time" });
    this.scrubber.addEventListener("input", () => player.seek(this.scrubber.valueAsNumber));
    this.clock = el("span", { class: "tp-clock" });
    const options = SPEEDS.map((speed) => el("option", { value: speed, selected: speed === 1 }, `${speed}×`));
    this.speed = el("select", { "aria-label": "Playback speed", onchange: () => player.setSpeed(+this.speed.value) }, ...options);
    const present = button("Present", () => this.present(true));
    const showRejected = ({ target }) => player.root.classList.toggle("tp-showing-rejected", target.checked);
    this.rejected = el("label", { hidden: true }, el("input", { type: "checkbox", onchange: showRejected }), "Rejected drafts");
    const parts = [this.toggle, this.restart, this.scrubber, this.clock, this.speed, this.rejected, present];
    this.element = el("div", { class: "tp-toolbar" }, ...parts);
    this.help = el("button", { type: "button", class: "tp-key-help", onclick: () => this.present(false) }, KEY_HELP);
    player.root.tabIndex = -1;
    player.root.addEventListener("keydown", (event) => this.#onKey(event));
  }

  present(on) {
    this.player.root.classList.toggle("tp-presenting", on);
    (this.player.root.querySelector(".tp-composer input") ?? this.player.root).focus({ preventScroll: true });
  }

  paint(t) {
    const { player } = this;
    const now = Math.max(0, player.live ? t : Math.min(t, player.durationMs));
    setText(this.toggle, player.clock.running || !player.started || player.finished ? "Pause" : "Resume");
    setText(this.restart, player.finished ? "Replay" : "Restart");
    this.toggle.disabled = !player.started || player.finished;
    this.restart.disabled = this.scrubber.disabled = this.speed.disabled = player.live || !player.durationMs;
    this.rejected.hidden = !player.lanes.some((lane) => lane.hasRejections);
    this.scrubber.max = player.live ? Math.max(now, 1) : player.durationMs || 1;
    this.scrubber.value = now;
    setText(this.clock, `${formatNumber(now / 1000, 2)} s`);
    // A value that changed on every tick would be read out on every tick.
    if (!player.clock.running) this.scrubber.setAttribute("aria-valuetext", this.clock.textContent);
  }

  #changeSpeed(steps) {
    if (this.speed.disabled) return;
    this.speed.value = SPEEDS[SPEEDS.indexOf(+this.speed.value) + steps] ?? this.speed.value;
    this.player.setSpeed(+this.speed.value);
  }

  #onKey(event) {
    const { player } = this;
    const typing = event.target.matches("input[type=text], select") || (event.key === " " && event.target.matches("button"));
    if (event.ctrlKey || event.metaKey || event.altKey || (typing && event.key !== "Escape")) return;
    const action = {
      " ": () => player.toggle(),
      r: () => player.restart(),
      p: () => this.present(!player.root.classList.contains("tp-presenting")),
      escape: () => this.present(false),
      arrowleft: () => player.seek(Math.min(player.clock.now(), player.durationMs) - 1000),
      arrowright: () => player.seek(Math.max(player.clock.now(), 0) + 1000),
      "+": () => this.#changeSpeed(1),
      "-": () => this.#changeSpeed(-1),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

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
