"use strict";

const duration = ms =>
  ms < 1000 ? `${+ms.toFixed(1)} ms`
  : ms < 120e3 ? `${+(ms / 1000).toFixed(2)} s`
  : ms < 7200e3 ? `${+(ms / 60e3).toFixed(1)} min`
  : `${+(ms / 3600e3).toFixed(1)} h`;

/** Lanes of actions under the critical path. It draws at most a bar for each pixel of a lane. */
class Timeline {
  constructor(canvas, actions, path, wall, { colour, hover, choose }) {
    Object.assign(this, { canvas, colour, wall: Math.max(wall, 1), chosen: null, band: null });
    this.rows = [path];
    for (const action of actions) (this.rows[action.lane + 1] ??= []).push(action);
    for (const row of this.rows.slice(1)) row.sort((a, b) => a.start - b.start);
    this.left = 84;
    this.top = 52;
    this.pitch = Math.max(1, Math.min(24, Math.floor(480 / this.rows.length)));

    canvas.onpointerdown = event => {
      this.band = [event.offsetX, event.offsetX];
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event => {
      if (!this.band) return hover(this.actionAt(event), event);
      this.band[1] = event.offsetX;
      this.draw();
    };
    canvas.onpointerup = event => {
      if (!this.band) return;
      const [from, to] = [this.band[0], event.offsetX].sort((a, b) => a - b);
      this.band = null;
      if (to - from > 4) return this.show(this.timeAt(from), this.timeAt(to));
      choose(this.actionAt(event));
    };
    canvas.onpointercancel = () => (this.band = null);
    canvas.onpointerleave = () => hover(null);
    canvas.ondblclick = () => this.show(0, this.wall);
    canvas.onwheel = event => {
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!event.ctrlKey && !sideways) return;
      event.preventDefault();
      if (event.ctrlKey) return this.zoom(event.deltaY > 0 ? 1.25 : 0.8, this.timeAt(event.offsetX));
      const shift = (event.deltaX || event.deltaY) / this.scale;
      this.show(this.from + shift, this.to + shift);
    };
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
    this.show(0, this.wall);
  }

  show(from, to) {
    const span = Math.min(Math.max(to - from, 10), this.wall);
    this.from = Math.max(0, Math.min(from, this.wall - span));
    this.to = this.from + span;
    this.draw();
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    this.show(around - (around - this.from) * factor, around + (this.to - around) * factor);
  }

  timeAt(x) {
    return this.from + (x - this.left) / this.scale;
  }

  actionAt({ offsetX, offsetY }) {
    const row = offsetY < this.top ? 0 : 1 + Math.floor((offsetY - this.top) / this.pitch);
    const time = this.timeAt(offsetX), all = this.rows[row] ?? [];
    const within = slack => all.find(it => it.start - slack <= time && time <= it.start + it.ms + slack);
    return within(0) ?? within(2 / this.scale);
  }

  draw() {
    const { canvas, left, top, pitch, from, to } = this;
    const width = canvas.clientWidth, height = top + pitch * Math.max(this.rows.length - 1, 1);
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const [ink, faint, rule] = ["--ink", "--faint", "--rule"].map(name => style.getPropertyValue(name));
    const scale = (this.scale = (width - left) / (to - from)), xOf = time => left + (time - from) * scale;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";

    const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5];
    const step = steps.find(it => it * scale > 90) ?? (to - from) / 4;
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      pen.fillStyle = rule;
      pen.fillRect(xOf(time), 0, 1, height);
      pen.fillStyle = faint;
      const label = step >= 6e4 || time < 1000 ? duration(time) : `${time / 1000} s`;
      if (xOf(time) + pen.measureText(label).width + 4 < width) pen.fillText(label, xOf(time) + 4, 9);
    }
    pen.fillStyle = faint;
    pen.fillText("critical path", 0, 33);
    pen.fillText("jobs", 0, top + Math.min(12, Math.max(pitch / 2, 6)));

    this.rows.forEach((row, index) => {
      const y = index ? top + (index - 1) * pitch : 21, size = index ? pitch - (pitch > 4) : 23;
      let covered = 0;
      for (const action of row) {
        if (action.start > to || action.start + action.ms < from) continue;
        const x = Math.max(left, xOf(action.start)), end = Math.min(width, xOf(action.start + action.ms));
        if (end < covered && action !== this.chosen && action.result !== "failed") continue;
        const length = Math.max(1, end - x - (end - x > 3));
        covered = x + length;
        pen.fillStyle = action === this.chosen ? ink : this.colour(action);
        pen.fillRect(x, y, length, size);
        if (length < 36 || size < 14) continue;
        pen.save();
        pen.beginPath();
        pen.rect(x, y, length - 3, size);
        pen.clip();
        pen.fillStyle = action === this.chosen ? rule : "#fff";
        pen.fillText(action.label, x + 4, y + size / 2 + 1);
        pen.restore();
      }
    });
    if (this.band) {
      pen.fillStyle = "#8885";
      pen.fillRect(this.band[0], 0, this.band[1] - this.band[0], height);
    }
  }
}
