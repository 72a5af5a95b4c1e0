function createDisplay(show) {
  const segmenter = new Intl.Segmenter(LOCALE, { granularity: "grapheme" });
  const queue = [];
  let nextAt = 0;
  let timer = null;

  // Spreads the backlog over the time that its newest character may still wait.
  function drain() {
    for (timer = null; queue.length && nextAt <= performance.now(); ) {
      show(queue.shift().segment);
      if (queue.length) nextAt = Math.min(queue[0].due, nextAt + (queue.at(-1).due - nextAt) / queue.length);
    }
    if (queue.length) timer = setTimeout(drain, nextAt - performance.now());
  }
  return {
    push(chunk) {
      const now = performance.now();
      if (!queue.length) nextAt = now;
      for (const { segment } of segmenter.segment(chunk)) queue.push({ segment, due: now + MAX_DELAY_MS });
      if (timer === null) drain();
    },
    end() {},
  };
}
