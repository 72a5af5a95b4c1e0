/** A slider whose number box also takes values beyond the track's end. */
export function mount({ element, props, trigger, watch }) {
  const [box, track] = element.querySelectorAll("input");
  const show = () => {
    if (box.valueAsNumber !== props.value) box.value = props.value ?? "";
    track.value = props.value ?? track.min;
  };
  for (const input of [box, track]) {
    input.addEventListener("input", () => {
      props.value = Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null;
      if (props.value !== null) show();
    });
    input.addEventListener("change", () => trigger("input"));
  }
  watch("value", show);
  show();
}
