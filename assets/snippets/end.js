function createDisplay(show) {
  let held = "";
  return { push: (chunk) => (held += chunk), end: () => show(held) };
}
