/** Code or an address, with a button that copies it. */
export function mount({ element, props, watch }) {
  const [button, text] = element.querySelectorAll("button, pre");
  const show = () => {
    // Only the browser knows the address that it reached the page at.
    text.textContent = (props.value ?? "").replace("ORIGIN", new URL(".", location).href.slice(0, -1));
    button.textContent = "Copy";
  };
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(text.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
  watch("value", show);
  show();
}
