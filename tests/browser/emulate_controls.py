"""The Emulate tab's controls, as a visitor finds them."""

from playwright.sync_api import expect

from tests.browser.conftest import lane, press

WAIT = "Wait for the first word (TTFT)"
PACE = "Tokens a second"


def controls(page, letter="A"):
    return page.get_by_role("group", name=f"Lane {letter}", exact=True)


def field(within, label):
    return within.get_by_label(label, exact=True).filter(visible=True)


def type_in(within, label, value):
    field(within, label).fill(str(value))
    field(within, label).blur()


def speed_from(page, source, letter="A"):
    controls(page, letter).get_by_role("radio", name=source).check()


def expect_header(page, name, text):
    expect(lane(page, name).locator(".tp-lane-head")).to_contain_text(text)


def shared_link(page):
    press(page, "Share")
    box = page.get_by_label("Link to this set-up")
    expect(box).to_contain_text("setup=")
    link = box.text_content()
    press(page, "Close")
    return link


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value
