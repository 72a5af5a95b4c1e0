/** A line of small print. */
export function mount({ element, props, watch }) {
  const show = () => (element.firstElementChild.textContent = props.value);
  watch("value", show);
  show();
}
