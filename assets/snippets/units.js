function createDisplay(show) {
  const segmenter = new Intl.Segmenter(LOCALE, { granularity: GRANULARITY });
  const queue = [];
  let held = "";
  let nextAt = 0;
  let timer = null;

  function drain() {
    for (timer = null; queue.length && nextAt <= performance.now(); nextAt += GAP_MS) show(queue.shift());
    if (queue.length) timer = setTimeout(drain, nextAt - performance.now());
  }
  function release(units) {
    if (!queue.length) nextAt = Math.max(nextAt, performance.now());
    queue.push(...units);
    if (timer === null) drain();
  }
  return {
    push(chunk) {
      held += chunk;
      const units = [];
      let taken = 0;
      for (const { index, segment, isWordLike } of segmenter.segment(held)) {
        const end = index + segment.length;
        // A word or sentence is whole only once something follows it.
        if (isWordLike === false || (end === held.length && GRANULARITY !== "grapheme")) continue;
        units.push(held.slice(taken, end));
        taken = end;
      }
      held = held.slice(taken);
      release(units);
    },
    end: () => release(held ? [held] : []),
  };
}
