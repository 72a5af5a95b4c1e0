"""Components that several tabs use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gradio as gr
from gradio.components import Component

from tokenpace.emulator.client.endpoint import API_NAMES
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.scene.scene import Scene
from tokenpace.ui.scripts import mounted

Values = Mapping[Any, Any]
"""What Gradio hands a function whose inputs are a set: each component's value."""
Updates = dict[Any, Any]

# Progress is shown on no component, or Gradio would search the page for every output at each message of any event.
QUIET: dict[str, Any] = {"show_progress": "hidden", "show_progress_on": [], "api_visibility": "private"}

# Gradio evaluates its templates, so only our own captions and bounds go into them.
_OPEN_SLIDER = (
    '<div class="tp-open-slider"><span>{caption}</span><input type="number" step="any" aria-label="{caption}">'
    '<input type="range" min="{least}" max="{most}" step="{step}" aria-label="{caption} slider"></div>'
)
_COPYABLE = (
    '<div class="tp-copyable {classes}"><span>{caption}</span><button></button>'
    '<pre tabindex="0" role="group" aria-label="{caption}"></pre></div>'
)


def player(scene: Scene | None) -> gr.HTML:
    """Its value is `Scene.packed()`: Gradio copies an object node by node at every event, which costs whole frames."""
    return gr.HTML(scene.packed() if scene else "", html_template="<div></div>", **mounted("stage"))


def open_slider(
    caption: str, value: float, least: float, most: float, step: float = 1, visible: bool = True
) -> gr.HTML:
    """Gradio's own slider refuses a typed value beyond its track."""
    template = _OPEN_SLIDER.format(caption=caption, least=least, most=most, step=step)
    return gr.HTML(value, html_template=template, visible=visible, **mounted("open_slider"))


def section(label: str, visible: bool = True) -> gr.Accordion:
    """Closed until it is asked for, as "More" is."""
    return gr.Accordion(label, open=False, visible=visible, elem_classes="tp-section")


def hint(text: str = "") -> gr.HTML:
    """A line of small print, which may hold anyone's text."""
    return gr.HTML(text, html_template='<p class="tp-hint"></p>', **mounted("hint"))


def copyable(caption: str, text: str = "", one_line: bool = False) -> gr.HTML:
    """The page's own address takes the place of ORIGIN in the text."""
    template = _COPYABLE.format(caption=caption, classes="tp-one-line" if one_line else "")
    return gr.HTML(text, html_template=template, **mounted("copyable"))


def api_menu(label: str) -> gr.Dropdown:
    choices = [("As the URL shows", ""), *((name, api) for api, name in API_NAMES.items())]
    return gr.Dropdown(choices, value="", label=label)


class Controls(dict[str, Component]):
    """Components under the names of the settings that they edit."""

    def read(self, values: Values) -> dict[str, Any]:
        return {name: values[component] for name, component in self.items()}

    def typed(self, values: Values) -> dict[str, str | None]:
        """Of text boxes and menus. One that is empty gives None."""
        return {name: typed(text) for name, text in self.read(values).items()}


def typed(text: object) -> str | None:
    return str(text or "").strip() or None


def visibility(parts: Mapping[Any, object]) -> Updates:
    """Shows each part whose value is true, and hides the rest."""
    return {part: gr.update(visible=bool(is_shown)) for part, is_shown in parts.items()}


def hidden(*parts: Any) -> Updates:
    return visibility(dict.fromkeys(parts, False))


@contextmanager
def errors_as_toasts() -> Iterator[None]:
    try:
        yield
    except TokenpaceError as error:
        raise gr.Error(toast_text(str(error)), print_exception=False, duration=20) from None


def toast_text(message: str) -> str:
    """Gradio renders a toast as HTML."""
    return message.replace("&", "&amp;").replace("<", "&lt;")
