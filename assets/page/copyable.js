/** Outside HTTPS and loopback a page has no clipboard, so the text is also selected. */
export async function copyText(text, button) {
  getSelection().selectAllChildren(text);
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
}

/** Code or an address, with a button that copies it. */
export function mount({ element, props, watch }) {
  const [button, text] = element.querySelectorAll("button, pre");
  const show = () => {
    // Only the browser knows the address that it reached the page at.
    text.textContent = (props.value ?? "").replace("ORIGIN", new URL(".", location).href.slice(0, -1));
    button.textContent = "Copy";
  };
  button.addEventListener("click", () => copyText(text, button));
  watch("value", show);
  show();
}
