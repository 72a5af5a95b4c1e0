// Lets the Tab key leave Gradio's menus. Left alone, it opens the list again, and loses the focus in it as it closes.

/** @param {KeyboardEvent} event */
function leaveOnTab(event) {
  const { key, target } = event;
  if (key !== "Tab" || !(target instanceof Element) || !target.matches(".secondary-wrap > input")) return;
  event.stopPropagation();
  // A list that scrolls would otherwise be the next stop.
  document.getElementById(target.getAttribute("aria-controls") ?? "")?.setAttribute("tabindex", "-1");
}

export function mount() {
  document.addEventListener("keydown", leaveOnTab, { capture: true });
}
