"""What the tests of Generate, Compare, Measure and Serve share."""

from itertools import combinations

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from tokenpace.emulator.records.trace import load_trace

from tests.browser.conftest import LOADING_MS, press

# Keeps the box of each text that was last drawn on each canvas.
_WATCH_CANVASES = """() => {
  const { fillText, reset } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.reset = function () { this.canvas.texts = []; reset.call(this); };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const size = this.measureText(text);
    const corners = [[-size.actualBoundingBoxLeft, -size.actualBoundingBoxAscent],
      [size.actualBoundingBoxRight, size.actualBoundingBoxDescent]]
      .map(([across, down]) => this.getTransform().transformPoint({ x: x + across, y: y + down }));
    const span = (axis) => corners.map((corner) => corner[axis]).sort((a, b) => a - b);
    this.canvas.texts.push({ text, x: span("x"), y: span("y") });
    fillText.call(this, text, x, y);
  };
}"""


def shown(page, text):
    return page.get_by_text(text).filter(visible=True).first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).filter(visible=True)


def control(page, label):
    return page.get_by_label(label, exact=True).filter(visible=True)


def radio(page, name):
    return page.get_by_role("radio", name=name, exact=True).filter(visible=True)


def alert(page):
    return page.get_by_role("alert").filter(visible=True)


def open_figures(page, index=0):
    page.locator("summary", has_text="Figures").filter(visible=True).nth(index).click()


def saved_runs(page, path):
    expect(button(page, "Save the trace")).to_be_visible(timeout=LOADING_MS)
    with page.expect_download() as download:
        press(page, "Save the trace")
    download.value.save_as(path)
    return load_trace(path)


def delete_saved(page, name):
    """It must be the newest."""
    press(page, "Saved runs and profiles")
    row = page.get_by_role("dialog").get_by_role("listitem").first
    expect(control(row, "Name")).to_have_value(name)
    button(row, "Delete").click()
    with page.expect_response(lambda response: "list_saved" in (response.request.post_data or "")):
        button(row, "Delete for good").click()
    press(page, "Close")


def tab_to(page, target):
    for _ in range(60):
        if target.evaluate("(element) => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key never reaches {target}.")


def check_axe(page):
    page.wait_for_timeout(300)  # Colours are measured, so transitions must have ended.
    results = Axe().run(page, options={"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]})
    assert not results.violations_count, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def watch_canvases(page):
    page.evaluate(_WATCH_CANVASES)


def chart_texts(page, name):
    """The texts on a chart, which must neither overprint nor leave it."""
    canvas = page.get_by_role("img", name=name).filter(visible=True)
    page.wait_for_function("(canvas) => canvas.texts?.length", arg=canvas.element_handle())
    texts, width, height = canvas.evaluate("(canvas) => [canvas.texts, canvas.width, canvas.height]")
    for a, b in combinations(texts, 2):
        assert not all(a[axis][0] < b[axis][1] and b[axis][0] < a[axis][1] for axis in "xy"), (a, b)
    for each in texts:
        assert each["x"][0] >= -1 and each["x"][1] <= width + 1 and each["y"][0] >= -1 and each["y"][1] <= height + 1
    return [each["text"] for each in texts]
