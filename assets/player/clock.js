/** Run time in ms, read from the system clock. Nothing accumulates per frame, so nothing drifts. */
export class Clock {
  #baseMs = 0;
  #since = null;
  #speed = 1;

  get running() {
    return this.#since !== null;
  }

  get speed() {
    return this.#speed;
  }

  set speed(speed) {
    this.seek(this.now());
    this.#speed = speed;
  }

  now() {
    return this.#baseMs + (this.running ? (performance.now() - this.#since) * this.#speed : 0);
  }

  start() {
    this.#since ??= performance.now();
  }

  stop() {
    this.#baseMs = this.now();
    this.#since = null;
  }

  seek(ms) {
    this.#baseMs = ms;
    if (this.running) this.#since = performance.now();
  }
}
