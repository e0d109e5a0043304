// One picture of the timeline. Its cost follows the pixels in view, not the number of calls.

function fillOf({ kind, file }) {
  if (kind === "other") return "collection";
  return kind === "own" && !file ? "scope" : kind;
}

// Round times between two, about `count` of them, each with its label.
function rulerTicks(from, to, count) {
  const least = (to - from) / count;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to && ticks.length <= count; n++) {
    ticks.push({ time: n * step, label: formatMoment(n * step, step, to) });
  }
  return ticks;
}

// A point in time, exact to `step`, in the unit that suits `scale`.
function formatMoment(time, step, scale = time) {
  const units = [[1, "s"], [1e-3, "ms"]];
  const [size, unit] = units.find(([size]) => Math.abs(scale) >= size) ?? [1e-6, "µs"];
  const digits = Math.ceil(-Math.log10(Math.max(step, 1e-9) / size) - 1e-6);
  return `${(time / size).toFixed(Math.max(0, digits))} ${unit}`;
}

class Chart {
  static NARROW = 3; // pixels; narrower calls are drawn without a gap between them

  #colours = {};
  #inUse = null; // the pen parses each colour that it is given

  // `top` is how far the tracks are scrolled.
  constructor(canvas, { from, to, top, width, height }, { matches, selected }) {
    Object.assign(this, { from, to, top, width, height, matches, selected });
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    canvas.style.height = `${height}px`;
    this.style = getComputedStyle(canvas);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.translate(0, -top);
    this.pen.font = `11px ${this.style.fontFamily}`;
    this.scale = width / (to - from);
  }

  #colour(name) {
    return (this.#colours[name] ??= this.style.getPropertyValue(`--${name}`));
  }

  // A colour that suits a box with text is too faint for a sliver.
  #stronger(name) {
    return this.#colour(`strong-${name}`) || this.#colour(name);
  }

  #fill(colour, x, y, width, height) {
    if (colour !== this.#inUse) this.pen.fillStyle = this.#inUse = colour;
    this.pen.fillRect(x, y, width, height);
  }

  x(time) {
    return Math.round(Math.max(-4, Math.min((time - this.from) * this.scale, this.width + 4)));
  }

  drawTick(time) {
    this.#fill(this.#colour("hover"), this.x(time), this.top, 1, this.height);
  }

  drawTrack(track) {
    this.#fill(this.#colour("line"), 0, track.bottom - 1, this.width, 1);
    const rows = track.rows.filter(
      ({ top, height }) => top + height >= this.top && top < this.top + this.height,
    );
    for (const { calls, top, height } of rows) if (height) this.#drawRow(calls, top, height);
    // Once more for the matches, so that no neighbour in the same pixel hides one.
    for (const { matches, top, height } of rows) this.#drawRow(matches, top, height || 1);
  }

  #drawRow(calls, top, room) {
    const height = room > 3 ? room - 1 : room;
    let run = null; // narrow calls that touch, and have one colour
    const flush = () =>
      run && this.#fill(this.#stronger(run.colour), run.left, top, run.right - run.left, height);
    let at = firstWhere(calls, (call) => call.end >= this.from);
    while (at < calls.length && calls[at].start <= this.to) {
      const call = calls[at];
      const left = this.x(call.start);
      const right = Math.max(left + 1, this.x(call.end));
      let colour = fillOf(call.symbol);
      if (this.matches) colour = this.matches.has(call.symbol) ? "match" : "other";
      if (right - left > Chart.NARROW) {
        if (run) run.right = Math.min(run.right, Math.max(run.left + 1, left - 1));
        flush();
        run = null;
        this.#fill(this.#colour(colour), left, top, right - left - 1, height);
        if (room === TrackTimeline.ROW_HEIGHT) this.#label(call, left, right);
      } else if (run?.colour === colour && left <= run.right) {
        run.right = right;
      } else {
        flush();
        run = { colour, left, right };
      }
      const drawn = this.from + right / this.scale;
      at = firstWhere(calls, (next) => next.end > drawn, at + 1);
    }
    flush();
  }

  #label(call, left, right) {
    const { pen } = this;
    const { name, tag } = call.symbol;
    if (call.symbol === this.selected && right - left > 8) this.outline(call, "accent", 1);
    const x = Math.max(left, 0) + 4;
    const room = Math.min(right, this.width) - x - 3;
    if (room < 28) return;
    const whole = tag ? `${name} ${tag}` : name;
    const width = pen.measureText(whole).width;
    const fitting = Math.floor((whole.length * (room - 10)) / width);
    const y = call.row.top + 12.5;
    pen.fillStyle = this.#inUse = this.#colour("text");
    pen.fillText(width <= room ? whole : `${whole.slice(0, fitting)}…`, x, y, room);
    if (room < width + 58) return;
    pen.globalAlpha = 0.7;
    pen.fillText(formatTime(call.duration), x + width + 6, y);
    pen.globalAlpha = 1;
  }

  outline({ start, end, row }, colour, thickness) {
    const left = this.x(start);
    const width = Math.max(this.x(end) - left - 1 - thickness, 1);
    const height = Math.max(row.height - 1 - thickness, 1);
    Object.assign(this.pen, { strokeStyle: this.#colour(colour), lineWidth: thickness });
    this.pen.strokeRect(left + thickness / 2, row.top + thickness / 2, width, height);
  }
}
