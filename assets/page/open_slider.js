// A slider whose number box also takes values beyond the track's end. Runs as a Gradio `js_on_load`.
const [box, track] = element.querySelectorAll("input");
element.querySelector("span").textContent = props.caption;
box.setAttribute("aria-label", props.caption);
track.setAttribute("aria-label", `${props.caption} slider`);
Object.assign(track, { min: props.least, max: props.most, step: props.step });
const show = () => {
  if (box.valueAsNumber !== props.value) box.value = props.value ?? "";
  track.value = props.value ?? props.least;
};
for (const input of [box, track]) {
  input.addEventListener("input", () => {
    props.value = Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null;
    if (props.value !== null) show();
  });
}
watch("value", show);
show();
