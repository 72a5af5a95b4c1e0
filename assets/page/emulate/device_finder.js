import { el, formatNumber, formatSeconds, setText } from "../../player/dom.js";
import { keep, recall } from "../memory.js";
import { button, Form, hint, problem } from "./form.js";
import { modelFields } from "./hardware.js";

const FIRST_ROWS = 12;
const KINDS = [
  ["Any", ""],
  ["Desktop cards", "consumer"],
  ["Laptop cards", "laptop"],
  ["Macs and unified memory", "unified"],
  ["Workstation cards", "workstation"],
  ["Data centre cards", "data centre"],
  ["CPUs", "cpu"],
];
const COLUMNS = {
  Device: (row) => row.device,
  "Tokens a second": (row) => row.pace.expected,
  "First word": (row) => row.wait.expected,
  Memory: (row) => row.memory,
};

/** The devices that run a model within a budget, as bars that sort. A click on one plays it in a lane. */
export class DeviceFinder {
  #rows = [];
  #searched = {};
  #asked = "";
  #showsAll = false;

  constructor(workspace, onPlay) {
    this.workspace = workspace;
    this.onPlay = onPlay;
    const { hardware, prompt_tokens } = workspace.options.lane;
    const budget = { max_ttft_ms: 1000, min_tps: 30, max_cards: 1 };
    this.state = { hardware: { ...hardware }, prompt_tokens, budget, kind: "", column: "Tokens a second", ascending: false, ...recall("finder") };
    const form = (this.form = new Form(() => this.state, () => this.#changed()));
    const limits = [
      form.number("budget.max_ttft_ms", "First word within (ms)", "Any"),
      form.number("budget.min_tps", "Tokens a second, at least", "Any"),
      form.number("budget.max_cards", "Cards, at most"),
    ];
    this.summary = el("p", { class: "tp-finding", role: "status" });
    this.problem = problem();
    this.key = hint();
    this.headings = Object.keys(COLUMNS).map((name) => el("th", { scope: "col" }, button(name, () => this.#sortBy(name))));
    this.body = el("tbody");
    this.table = el("table", { class: "tp-devices", "aria-label": "Devices that meet the budget", hidden: true }, el("thead", {}, el("tr", {}, ...this.headings)), this.body);
    this.all = button("", () => this.#showAll(), { hidden: true });
    const budgetFields = el("div", { class: "tp-fields" }, form.select("kind", "Kind of device", () => KINDS), el("div", { class: "tp-row tp-thirds" }, ...limits));
    const question = el("div", { class: "tp-halves" }, el("div", { class: "tp-fields" }, ...modelFields(form, workspace.options)), budgetFields);
    this.element = el("div", { class: "tp-fields" }, question, this.problem, this.summary, this.key, this.table, el("div", { class: "tp-buttons" }, this.all));
  }

  async show() {
    const { hardware, prompt_tokens, budget } = this.state;
    const { draft, chosen, played } = this.workspace;
    const request = { hardware, prompt_tokens, budget, corrections: draft.corrections };
    const asked = JSON.stringify(request);
    this.form.show();
    setText(this.key, `Click a device to play it in place of ${played.lanes[chosen]?.title ?? "the first lane"}. A bar is the expected figure, and its line the 10 to 90% band.`);
    if (asked === this.#asked) return;
    this.#asked = asked;
    const { devices, searched, error = "", unreachable } = await this.workspace.call("find_devices", request);
    if (asked !== this.#asked) return;
    if (unreachable) this.#asked = "";
    setText(this.problem, error);
    if (error) return;
    this.found = JSON.parse(asked);
    this.#rows = devices;
    this.#searched = searched;
    this.#showRows();
  }

  #changed() {
    keep("finder", this.state);
    this.#showRows();
    this.show();
  }

  #sortBy(column) {
    const { state } = this;
    state.ascending = state.column === column ? !state.ascending : column !== "Tokens a second";
    state.column = column;
    keep("finder", state);
    this.#showRows();
  }

  #summarise(rows) {
    const { kind } = this.state;
    const searched = kind ? this.#searched[kind] : Object.values(this.#searched).reduce((sum, count) => sum + count, 0);
    const safe = rows.filter((row) => row.safe).length;
    const some = `${rows.length} of ${searched} devices should meet this budget, and ${safe} even at the slow end of the band.`;
    setText(this.summary, rows.length ? some : "No such device meets this budget. Try a smaller quantisation, a shorter prompt or more cards.");
  }

  #showAll() {
    this.#showsAll = !this.#showsAll;
    this.#showRows();
  }

  #showRows() {
    const { column, ascending, kind } = this.state;
    const rows = this.#rows.filter((row) => !kind || row.kind === kind);
    this.#summarise(rows);
    const value = COLUMNS[column];
    const compare = (a, b) => (column === "Device" ? value(a).localeCompare(value(b), "en", { numeric: true }) : value(a) - value(b));
    const sorted = rows.toSorted((a, b) => (ascending ? compare(a, b) : compare(b, a)));
    const shown = this.#showsAll ? sorted : sorted.slice(0, FIRST_ROWS);
    const [fastest, longest] = ["pace", "wait"].map((name) => Math.max(...shown.map((row) => row[name].high)));
    const rowElement = (row) =>
      el(
        "tr",
        { onclick: () => this.#play(row.device) },
        el("th", { scope: "row" }, el("button", { type: "button" }, row.device), row.measured && el("small", {}, "measured")),
        el("td", {}, bar(row.pace, fastest, formatNumber(row.pace.expected), 0)),
        el("td", {}, bar(row.wait, longest, formatSeconds(row.wait.expected), 1)),
        el("td", {}, `${formatNumber(row.memory)} GB`),
      );
    this.body.replaceChildren(...shown.map(rowElement));
    this.table.hidden = this.key.hidden = !shown.length;
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.headings[Object.keys(COLUMNS).indexOf(column)].setAttribute("aria-sort", ascending ? "ascending" : "descending");
    this.all.hidden = sorted.length <= FIRST_ROWS;
    setText(this.all, this.#showsAll ? "Show fewer" : `Show all ${sorted.length}`);
  }

  #play(device) {
    const { workspace } = this;
    const { hardware, prompt_tokens } = this.found;
    if (workspace.draft.same_prompt) workspace.draft.lanes.forEach((lane) => (lane.prompt_tokens = prompt_tokens));
    workspace.editLane(workspace.chosen, { source: "hardware", hardware: { ...hardware, device }, prompt_tokens, name: "" });
    this.onPlay();
  }
}

function bar({ expected, low, high }, most, text, series) {
  const share = (value) => `${(100 * value) / most}%`;
  const style = `--expected: ${share(expected)}; --low: ${share(low)}; --high: ${share(high)}; --colour: var(--tp-series-${series})`;
  return el("div", { class: "tp-bar", style }, el("span", {}, text), el("i"));
}
