function createDisplay(show) {
  return { push: show, end() {} };
}
