import { Chart, drawCurves, drawGaps, drawPlot } from "./charts.js";
import { Clock } from "./clock.js";
import { attachTooltip, Controls } from "./controls.js";
import { el, setText } from "./dom.js";
import { feelTable } from "./feel.js";
import { Lane } from "./lane.js";
import { drawTimeline, drawTradeoff } from "./load_charts.js";
import { figuresElement, notesElement, paintTable, tableElement } from "./report.js";
import { FADE_MS } from "./text_sink.js";

const METER_INTERVAL_MS = 100;
const CALM_FRAMES = 6;
const PAGE_SETTLES_MS = 10000;
const BEFORE_START = -1;

/**
 * Plays a scene: lanes of timed events on one clock. `tokenpace/studio/scene.py` describes the data.
 * A scene with a new id replaces the last one; with the same id, it is the same scene grown.
 */
export class Player {
  clock = new Clock();
  lanes = [];
  scene = { lanes: [] };
  #frameRequested = false;
  #metersAt = -Infinity;
  #afterPaint = new MessageChannel();

  /** `send` tells the page of a click on the timeline. */
  constructor(host, send) {
    this.send = send;
    this.root = el("div", { class: "tp-player" });
    this.controls = new Controls(this);
    this.message = el("div", { class: "tp-message" });
    this.announcer = el("div", { class: "tp-hidden", role: "status" });
    this.stage = el("div", { class: "tp-stage" });
    this.curves = new Chart("Tokens over time");
    this.gaps = new Chart("Gaps between tokens");
    this.timeline = new Chart("Requests over time: waiting, then streaming");
    this.tradeoff = new Chart("Each user's tok/s against tok/s in all");
    this.plots = [new Chart(""), new Chart("")];
    const charts = [this.curves, this.gaps, this.timeline, this.tradeoff, ...this.plots];
    this.charts = el("div", { class: "tp-charts" }, ...charts.map((chart) => Object.assign(chart.element, { hidden: true })));
    this.report = el("div", { class: "tp-report" });
    const { controls } = this;
    this.root.append(this.message, controls.element, this.stage, controls.help, this.charts, this.report, this.announcer);
    attachTooltip(this.root);
    host.replaceChildren(this.root);

    // A message posted from a frame callback is handled once that frame has been rendered.
    this.#afterPaint.port1.onmessage = ({ data: [take, drawnMs] }) => take === this.take && this.#notePainted(drawnMs);
    document.addEventListener("visibilitychange", () => (this.wasHidden ||= this.clock.running));
    const recolour = () => charts.forEach((chart) => chart.redraw());
    new MutationObserver(recolour).observe(document.body, { attributeFilter: ["class"] });
  }

  get live() {
    return this.lanes.some((lane) => !lane.ended);
  }

  get durationMs() {
    return Math.max(0, ...this.lanes.map((lane) => lane.lastMs));
  }

  load(scene) {
    const grown = scene.id === this.scene.id && scene.lanes.length === this.lanes.length;
    this.scene = scene;
    this.#showMessage();
    if (grown) scene.lanes.forEach((data, index) => this.lanes[index].update(data));
    else this.#build();
    this.curves.setLegend(this.lanes.length > 1 ? this.lanes.map((lane) => lane.data.title) : []);
    if (!this.started && scene.live) this.play(scene.live.elapsed_ms - scene.live.delay_ms);
    else if (!this.started && scene.autoplay === "now") this.play(0);
    else if (!this.started && scene.autoplay) this.#playOnceCalm();
    else if (!this.started && scene.ended) this.seek(this.durationMs);
    // Stop should be seen to stop, so what the delay still holds is shown at once.
    if (grown && scene.lanes.some((lane) => lane.status === "cancelled")) this.clock.seek(this.durationMs);
    this.#showReport();
    this.#requestFrame();
    if (!grown && !this.started) this.draw(BEFORE_START);
  }

  play(fromMs) {
    this.#reset();
    this.started = true;
    this.clock.seek(fromMs);
    this.clock.start();
    this.draw(fromMs);
    this.#showReport();
    this.#requestFrame();
  }

  restart() {
    if (!this.live && this.durationMs) this.play(0);
  }

  toggle() {
    if (!this.started || this.finished) return this.restart();
    if (this.clock.running) this.clock.stop();
    else this.clock.start();
    this.#requestFrame();
  }

  seek(ms) {
    if (this.live || !this.durationMs) return;
    Object.assign(this, { started: true, finished: false, trusted: false });
    this.clock.seek(ms >= this.durationMs - 1e-3 ? this.durationMs + FADE_MS : Math.max(0, ms));
    this.#requestFrame();
  }

  setSpeed(speed) {
    this.clock.speed = speed;
    if (this.started && !this.finished) this.trusted = false;
  }

  /** Show the scene as it is at run time `t`. Video export calls this on a clock of its own. */
  draw(t, everything = true) {
    const changed = this.lanes.filter((lane) => lane.paint(t));
    if (everything || changed.length) {
      this.#metersAt = performance.now();
      this.lanes.forEach((lane) => lane.paintMeters(t));
      this.controls.paint(t);
      if (this.scene.charts?.includes("curves")) drawCurves(this.curves, this.lanes, this.scene.band, t);
    }
    this.lanes.forEach((lane) => lane.scroll());
    // A screen reader hears of each change of state, and reads the text itself when asked.
    if (changed.length && this.started) {
      setText(this.announcer, changed.map((lane) => `${lane.data.title}: ${lane.badge.textContent}`).join(". "));
    }
  }

  /** The page around the player is busiest just as a scene arrives, which would make the first token late. */
  async #playOnceCalm() {
    const { take } = this;
    const giveUpAt = performance.now() + 4000;
    // The playground, which alone gives `send`, builds itself in spurts once opened, so a short calm proves little.
    const wanted = this.send && performance.now() < PAGE_SETTLES_MS ? 4 * CALM_FRAMES : CALM_FRAMES;
    for (let smooth = 0; smooth < wanted && performance.now() < giveUpAt && !document.hidden; ) {
      const before = performance.now();
      await new Promise(requestAnimationFrame);
      smooth = performance.now() - before < 25 ? smooth + 1 : 0;
    }
    if (take === this.take && !this.started) this.play(0);
  }

  #build() {
    const { look, lanes, charts = [], timeline, tradeoff, plots = [] } = this.scene;
    Object.assign(this.root.dataset, { frame: look.frame, waiting: look.waiting, cursor: look.cursor, blind: !!this.scene.blind });
    this.lanes = lanes.map((data, index) => new Lane(data, look, index));
    this.stage.dataset.lanes = lanes.length;
    this.stage.replaceChildren(...this.lanes.map((lane) => lane.element));
    this.curves.element.hidden = !charts.includes("curves");
    this.timeline.element.hidden = !timeline;
    this.tradeoff.element.hidden = !tradeoff;
    if (timeline) drawTimeline(this.timeline, timeline, (index) => this.send?.({ index }));
    if (tradeoff) drawTradeoff(this.tradeoff, tradeoff);
    this.plots.forEach((chart, index) => drawPlot(chart, plots[index]));
    this.controls.element.hidden = !lanes.length;
    this.#reset();
    // On a narrow screen the player is far below the button that started it.
    if (this.scene.reveal && this.stage.getBoundingClientRect().top > innerHeight - 100) this.root.scrollIntoView();
    if (this.scene.present) this.controls.present(true);
  }

  #reset() {
    this.take = (this.take ?? 0) + 1;
    this.clock.stop();
    this.clock.seek(BEFORE_START);
    Object.assign(this, { started: false, finished: false, trusted: this.clock.speed === 1, wasHidden: document.hidden });
    this.lanes.forEach((lane) => lane.rewind());
  }

  #requestFrame() {
    if (this.#frameRequested) return;
    this.#frameRequested = true;
    requestAnimationFrame(() => {
      this.#frameRequested = false;
      const t = this.clock.now();
      this.draw(t, !this.clock.running || performance.now() - this.#metersAt >= METER_INTERVAL_MS);
      if (this.started) this.#afterPaint.port2.postMessage([this.take, t]);
      if (this.clock.running) this.#requestFrame();
    });
  }

  #notePainted(drawnMs) {
    const unseen = () => this.lanes.flatMap((lane) => Object.values(lane.painted)).filter((ms) => ms === null).length;
    const before = unseen();
    this.lanes.forEach((lane) => lane.notePainted(drawnMs, this.clock.now()));
    const over = !this.live && drawnMs >= this.durationMs;
    if (over && !this.lanes.some((lane) => lane.fading)) this.clock.stop();
    if (over && !this.finished) {
      this.finished = true;
      this.draw(drawnMs);
      this.#showReport();
      this.root.dispatchEvent(new Event("finished"));
    } else if (unseen() < before && this.scene.show_paint) {
      this.paintTable.replaceChildren(tableElement(paintTable(this.lanes, this.trusted)));
    }
  }

  #showMessage() {
    const { error, progress, notes = [] } = this.scene;
    const key = JSON.stringify([error, progress, notes]);
    if (key === this.messageKey) return;
    this.messageKey = key;
    const [stage, fraction] = progress ?? [];
    const bar = progress && el("progress", { value: fraction, "aria-label": stage });
    const percent = fraction ? ` ${Math.floor(fraction * 100)}%` : "";
    this.message.replaceChildren(
      error ? el("p", { class: "tp-error", role: "alert" }, error) : "",
      progress ? el("p", { class: "tp-progress" }, `${stage}…${percent}`, bar) : "",
      notes.length ? notesElement(notes) : "",
    );
  }

  /** A measured run's results wait for its end, so that they do not give the race away. */
  #showReport() {
    const { report = {}, charts = [], show_paint: showPaint, look } = this.scene;
    const due = !report.after_playing || this.finished || !this.started;
    const { figures = [], tables = [], notes = [] } = due ? report : {};
    const caveats = [
      showPaint && this.started && !this.trusted && "Actual times need a run at 1× with no scrubbing. Restart to get them.",
      showPaint && this.started && this.wasHidden && "The tab was hidden, so text that fell due then was painted on return.",
    ];
    this.paintTable = el("div", {}, showPaint && tableElement(paintTable(this.lanes, this.trusted)));
    this.gaps.element.hidden = !(due && !this.live && charts.includes("gaps") && drawGaps(this.gaps, this.lanes));
    this.gaps.setLegend(this.lanes.length > 1 ? this.lanes.map((lane) => lane.data.title) : []);
    const feel = this.scene.show_feel && (this.finished || !this.started);
    this.report.replaceChildren(
      figures.length ? figuresElement(figures) : "",
      showPaint ? this.paintTable : "",
      ...tables.map(tableElement),
      feel ? tableElement(feelTable(this.lanes, look.reader_words_per_minute)) : "",
      notesElement([...notes, ...caveats.filter(Boolean)]),
    );
  }
}
