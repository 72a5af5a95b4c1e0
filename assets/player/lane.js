import { ABSENT, countUpTo, el, formatNumber, reducedMotion, setData, setText } from "./dom.js";
import { measureFeel } from "./feel.js";
import { Legend } from "./legend.js";
import { displayPlan } from "./policies.js";
import { FADE_MS } from "./text_sink.js";
import { MarkdownView, PlainView } from "./views.js";

const RATE_WINDOW_MS = 1000;
const MAX_PLACEHOLDERS = 40;
const ENDINGS = { complete: "Done", cancelled: "Stopped", incomplete: "Cut off", failed: "Failed" };
const INTERRUPTIONS = { stopped: { state: "done", badge: "Stopped" }, lost: { state: "failed", badge: "Connection lost" } };

/** One stream in its frame. `paint(t)` shows it as it is at run time `t`, whatever came before. */
export class Lane {
  #following = true;
  #cursorAt = null;
  #interrupted = null;

  constructor(data, look, index) {
    this.look = look;
    this.output = el("div", { "data-output": "", class: "tp-output", dir: "auto", lang: look.locale || null });
    this.activity = el("div", { class: "tp-activity" });
    this.thought = el("div", { class: "tp-thought" });
    this.bubble = el("div", { class: "tp-prompt", dir: "auto" }, data.prompt ?? look.prompt);
    const waiting = el("div", { class: "tp-waiting", "aria-hidden": "true" }, el("i"), el("i"), el("i"));
    this.reply = el("div", { class: "tp-reply" }, this.output, waiting, this.activity, this.thought);
    this.screen = el("div", { class: "tp-screen", tabindex: 0, role: "group" }, this.bubble, this.reply);
    this.device = el("div", { class: "tp-device" }, this.screen);
    this.title = el("strong");
    this.subtitle = el("span", { class: "tp-subtitle" });
    this.badge = el("span", { class: "tp-badge" });
    this.meter = el("span", { class: "tp-meter" });
    this.legend = new Legend((shown) => this.element.classList.toggle("tp-showing-rejected", shown));
    this.element = el(
      "div",
      { class: "tp-lane", "data-lane": data.name, "data-state": "idle", "data-colour": index },
      el("div", { class: "tp-lane-head" }, this.badge, el("i", { class: "tp-swatch" }), this.title, " ", this.subtitle),
      this.device,
      el("div", { class: "tp-lane-foot" }, this.meter),
      this.legend.element,
    );
    this.#followUnlessScrolledUp();
    this.update(data);
    this.rewind();
  }

  /** Takes the lane's data, which may have grown. A twin can have times for tokens whose text is not known yet. */
  update(data) {
    const restructured = JSON.stringify(data.markdown) !== JSON.stringify(this.data?.markdown);
    this.data = data;
    this.ended = data.status !== "running";
    const arrivals = { at: [], end: [] };
    this.arrivalTokens = [];
    const marks = [];
    let text = "";
    let pendingTokens = 0;
    let total = 0;
    data.text.forEach((piece, index) => {
      if (this.#channel(index) !== "answer") return;
      pendingTokens += data.tokens[index];
      if (!piece) return;
      if (data.marks?.[index]) marks.push({ start: text.length, end: text.length + piece.length, ...data.marks[index] });
      text += piece;
      arrivals.at.push(data.t[index]);
      arrivals.end.push(text.length);
      this.arrivalTokens.push(pendingTokens);
      pendingTokens = 0;
    });
    this.stream = { arrivals, text, marks, markdown: data.markdown, ended: this.ended, locale: this.look.locale };
    this.legend.show(data.caption, marks);
    this.plan = displayPlan(this.stream, data.policy);
    this.totals = data.tokens.map((count) => (total += count));
    this.firstMs = this.#channel(0) === "reasoning" ? data.t[0] : this.plan.at[0];
    this.lastMs = Math.max(data.t.at(-1) ?? 0, this.plan.at.at(-1) ?? 0);
    if (restructured) this.#clearView();
    setText(this.title, data.title);
    setText(this.subtitle, data.subtitle ?? "");
    this.screen.setAttribute("aria-label", `Output of ${data.title}`);
  }

  rewind() {
    this.painted = { firstMs: null, lastMs: null };
    this.#following = true;
    this.#clearView();
  }

  /** `interruption` is the player's, and counts if this lane had not ended by then. True if the state changed. */
  paint(t, interruption) {
    const shown = countUpTo(this.plan.at, t);
    const offset = shown ? this.plan.end[shown - 1] : 0;
    if (offset < this.view.offset) this.#clearView();
    const grew = offset > this.view.offset;
    if (grew) this.#advance(shown, t);
    this.fading = this.view.fade(t);

    const arrived = countUpTo(this.data.t, t);
    const unknown = Math.min(MAX_PLACEHOLDERS, Math.max(0, arrived - this.data.text.length));
    let state = offset || unknown ? "streaming" : "waiting";
    if (this.ended && t >= this.lastMs) state = ["failed", "incomplete"].includes(this.data.status) ? "failed" : "done";
    if (t < 0) state = "idle";
    this.#interrupted = state === "done" || state === "failed" ? null : INTERRUPTIONS[interruption];
    state = this.#interrupted?.state ?? state;
    const changed = state !== this.element.dataset.state;
    setData(this.element, "state", state);
    this.#placeCursor(unknown);
    if ((grew || unknown || changed) && this.#following) this.needsScroll = true;
    return changed;
  }

  /** Apart from `paint`, so that all lanes share one layout. */
  scroll() {
    if (this.needsScroll) this.screen.scrollTop = this.screen.scrollHeight;
    this.needsScroll = false;
  }

  /** Called once a frame drawn for time `drawnMs` is on the screen. True if it was the lane's first or last. */
  notePainted(drawnMs, nowMs) {
    const { firstMs, lastMs } = this.painted;
    if (drawnMs >= this.firstMs) this.painted.firstMs ??= nowMs;
    if (this.ended && drawnMs >= this.lastMs) this.painted.lastMs ??= nowMs;
    return firstMs !== this.painted.firstMs || lastMs !== this.painted.lastMs;
  }

  /** The parts that change too fast to read are refreshed less often than the text. */
  paintMeters(t, paused) {
    const { state } = this.element.dataset;
    const over = state === "done" || state === "failed";
    const arrived = countUpTo(this.data.t, t);
    const channel = !over && arrived ? this.#channel(arrived - 1) : "answer";
    const timed = state === "waiting" && this.look.waiting === "timer";
    const seconds = `${formatNumber(Math.max(t, 0) / 1000, 1)} s`;
    const activity = channel === "tool" ? "Calling a tool…" : timed ? `Thinking… ${seconds}` : "";
    if (activity && !this.activity.textContent && this.#following) this.needsScroll = true;
    setText(this.activity, activity);
    const thinking = timed && channel === "reasoning";
    setText(this.thought, thinking ? this.data.text.slice(Math.max(0, arrived - 24), arrived).join("") : "");
    const busy = channel === "reasoning" ? "Thinking" : state === "waiting" ? "Waiting" : "Streaming";
    if (over) setText(this.badge, this.#interrupted?.badge ?? (this.data.ending || ENDINGS[this.data.status]));
    else if (state === "idle") setText(this.badge, "Ready");
    else setText(this.badge, paused ? "Paused" : busy);
    const rate = formatNumber(this.#rate(arrived, over ? 0 : t - RATE_WINDOW_MS), 1);
    const clock = formatNumber(Math.max(0, over && !this.#interrupted ? this.lastMs : t) / 1000, 2);
    const parts = [`${formatNumber(this.tokensAt(t))} tokens`, rate !== ABSENT && `${rate} tokens/s`, `${clock} s`];
    setText(this.meter, state === "idle" ? "" : parts.filter(Boolean).join(" · "));
  }

  tokensAt(t) {
    return this.totals[countUpTo(this.data.t, t) - 1] ?? 0;
  }

  feel(wordsPerMinute) {
    return this.ended && this.plan.at.length ? measureFeel(this.stream, this.arrivalTokens, this.plan, wordsPerMinute) : null;
  }

  #rate(arrived, since) {
    const from = Math.max(0, countUpTo(this.data.t, since) - 1);
    return (1000 * (this.totals[arrived - 1] - 1 - (from ? this.totals[from] - 1 : 0))) / (this.data.t[arrived - 1] - this.data.t[from]);
  }

  #channel(index) {
    return this.data.channels?.[index] ?? "answer";
  }

  #advance(shown, t) {
    const fadeFrom = this.plan.at[shown - 1];
    if (this.look.fade && !reducedMotion.matches && t - fadeFrom < FADE_MS) {
      // After a jump, only the newest text fades.
      const settled = countUpTo(this.plan.at, t - FADE_MS);
      if (settled && this.plan.end[settled - 1] > this.view.offset) {
        this.view.advance(this.stream, this.plan.end[settled - 1], null);
      }
      this.view.advance(this.stream, this.plan.end[shown - 1], fadeFrom);
    } else this.view.advance(this.stream, this.plan.end[shown - 1], null);
  }

  #clearView() {
    this.output.replaceChildren();
    this.output.classList.toggle("tp-markdown", Boolean(this.data.markdown));
    this.view = this.data.markdown ? new MarkdownView(this.output) : new PlainView(this.output);
  }

  /** The cursor and the placeholders are drawn by CSS, so the output holds the text and nothing else. */
  #placeCursor(unknownTokens) {
    const segment = this.view.sink?.segment;
    if (segment !== this.#cursorAt) this.#cursorAt?.removeAttribute("data-pending");
    this.#cursorAt = segment;
    if (segment) setData(segment, "pending", " ░░░".repeat(unknownTokens));
  }

  #followUnlessScrolledUp() {
    let previousTop = 0;
    this.screen.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.screen;
      if (scrollHeight - scrollTop - clientHeight < 24) this.#following = true;
      else if (scrollTop < previousTop) this.#following = false;
      previousTop = scrollTop;
    });
    // At a thousand tokens a second the end moves away between two scroll events, so the gesture itself counts.
    const onWheel = ({ deltaY }) => {
      const { scrollTop, scrollHeight, clientHeight } = this.screen;
      if (deltaY < 0 && scrollTop > 0) this.#following = false;
      else if (scrollHeight - scrollTop - clientHeight < clientHeight / 2) this.#following = true;
    };
    this.screen.addEventListener("wheel", onWheel, { passive: true });
  }
}
