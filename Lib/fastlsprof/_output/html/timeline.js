// The timeline: which part of it is in view, and the pointer and keys that move that.

class Timeline {
  static MIN_RANGE = 1e-7; // seconds
  static TICK_WIDTH = 80; // pixels, at least
  static SLACK = 3; // pixels by which the pointer may miss a call, or move during a click

  #view = byId("timeline");
  #canvas = byId("chart");
  #state;
  #all = [];
  #tracks = [];
  #found = []; // in order of time: the calls that match the search, or else the selected function's
  #cursor = null; // the call that was last clicked or stepped to
  #ranked = null; // the call that the last step by length led to
  #drag = null;
  #frame = 0;

  constructor(state, select) {
    this.#state = state;
    this.select = select;
    const canvas = this.#canvas;
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.onpointerdown = (event) => this.#grab(event);
    canvas.onpointermove = (event) => (this.#drag ? this.#pull(event) : this.#hover(event));
    canvas.onpointerup = (event) => this.#drag?.moved === false && this.#click(event);
    canvas.onlostpointercapture = () => (this.#drag = null);
    canvas.onpointerleave = () => (byId("tip").hidden = true);
    canvas.ondblclick = (event) => this.#zoomTo(this.#callAt(event), 0.94);
    this.#view.onscroll = () => this.#drawSoon();
    this.#view.onkeydown = (event) => this.#press(event);
    byId("previous").onclick = () => this.#step(-1);
    byId("next").onclick = () => this.#step(1);
    byId("longest").onclick = () => this.#stepByLength();
    byId("whole").onclick = () => {
      if (document.activeElement === byId("whole")) this.#view.focus(); // it will be disabled
      this.#setRange(this.first, Infinity);
    };
    new ResizeObserver(() => this.#drawSoon()).observe(this.#view);
  }

  async load(symbols) {
    const { threshold, left_out: leftOut } = DATA.timeline;
    this.#all = await loadTimelines(DATA.timeline, symbols);
    const calls = this.#all.flatMap((track) => track.calls);
    this.first = calls.reduce((time, call) => Math.min(time, call.start), calls[0]?.start ?? 0);
    this.last = calls.reduce((time, call) => Math.max(time, call.end), this.first);
    this.last = Math.max(this.last, this.first + Timeline.MIN_RANGE);
    if (this.first > 0 && this.first < this.last / 20) this.first = 0;
    this.#setRange(this.first, Infinity);
    const count = plural(calls.length, "call");
    const longerThan = `the ${count} longer than ${formatTime(threshold)}`;
    byId("threshold").textContent =
      (threshold ? longerThan : `${count}, none left out`) +
      (this.#all.length > 1 ? ` · ${plural(this.#all.length, "lane")}` : "") +
      (leftOut ? ` · ${formatCount(leftOut)} more left out to keep this page small` : "");
    const letters = this.#all.reduce((max, track) => Math.max(max, track.name.length), 0);
    byId("timeline-card").style.setProperty("--letters", letters);
    this.symbols = new Set(calls.map((call) => call.symbol));
    const fills = new Set([...this.symbols].map(fillOf));
    for (const key of byId("fills").children) key.hidden = !fills.has(key.firstChild.className);
  }

  // Shows the timelines of one thread, or of all threads if `thread` is null.
  show(thread, fold) {
    this.#tracks = this.#all.filter((track) => thread === null || track.owner === thread);
    for (const track of this.#tracks) track.arrange(fold);
    if (!this.#cursor?.row || !this.#tracks.includes(this.#cursor.track)) this.#cursor = null;
    byId("no-calls").hidden = this.#tracks.length > 0;
    this.#place();
  }

  // The more tracks there are, the fewer rows of each have their full height.
  #place() {
    const count = this.#tracks.length;
    const few = count > 1 ? Math.max(1, Math.min(Math.floor(32 / count), 8)) : Infinity;
    const height = this.#tracks.reduce((top, track) => track.place(top, few), 0);
    this.#view.firstElementChild.style.height = `${height}px`;
  }

  // Follows the search and the selection.
  mark() {
    const { matches, selected } = this.#state;
    const isFound = ({ symbol }) => (matches ? matches.has(symbol) : symbol === selected);
    const rows = this.#tracks.flatMap((track) => track.rows);
    for (const row of rows) row.matches = matches ? row.calls.filter(isFound) : [];
    this.#found = rows.flatMap((row) => row.calls.filter(isFound));
    this.#found.sort((a, b) => a.start - b.start);
    const place = this.#found.indexOf(this.#cursor) + 1;
    const count = plural(this.#found.length, matches ? "matching call" : "call");
    byId("found").textContent =
      (place ? `${formatCount(place)} of ` : "") + count + (matches ? "" : ` of ${selected.name}`);
    for (const id of ["previous", "next", "longest"]) byId(id).disabled = !this.#found.length;
    byId("call").textContent = this.#cursor
      ? this.#facts(this.#cursor).join("  ·  ")
      : "Scroll to zoom, drag to pan, double-click a call to fit it.";
    this.draw();
  }

  #facts({ symbol, start, duration, track }) {
    const moment = `at ${formatMoment(start, Math.min(duration, Math.abs(start)) / 100)}`;
    return [symbol.name, formatTime(duration), moment, track.name, symbol.place].filter(Boolean);
  }

  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const width = this.#canvas.clientWidth;
    if (!width || !this.#state.track) return;
    const { from, to } = this;
    const top = this.#view.scrollTop;
    const height = Math.min(this.#view.clientHeight, this.#tracks.at(-1)?.bottom ?? 0);
    const chart = new Chart(this.#canvas, { from, to, top, width, height }, this.#state);
    const ticks = rulerTicks(from, to, Math.max(2, width / Timeline.TICK_WIDTH));
    const tracks = this.#tracks.filter((track) => track.bottom > top && track.top < top + height);
    for (const { time } of ticks) chart.drawTick(time);
    for (const track of tracks) chart.drawTrack(track);
    if (this.#cursor) chart.outline(this.#cursor, "text", 2);

    const marks = ticks.filter(({ time }) => chart.x(time) < width - 60).map(({ time, label }) => {
      const mark = element("span", "", label);
      mark.style.left = `${chart.x(time)}px`;
      return mark;
    });
    const ruler = byId("ruler");
    const percent = (time) => `${(100 * (time - this.first)) / (this.last - this.first)}%`;
    ruler.replaceChildren(...marks);
    ruler.style.width = `${width}px`;
    ruler.style.setProperty("--from", percent(from));
    ruler.style.setProperty("--to", percent(to));
    byId("range").textContent = `${formatTime(to - from)} in view`;
    const names = tracks.map((track) => this.#name(track));
    const stale = [...byId("track-names").children].filter((name) => !names.includes(name));
    for (const name of stale) name.remove();
    byId("track-names").append(...names.filter((name) => !name.isConnected));
  }

  // A track keeps its element, so that a redraw neither takes the focus nor breaks a click.
  #name(track) {
    const toggle = () => {
      track.open = !track.open;
      this.#place();
      this.draw();
    };
    const label = () => element("span", "", element("b", "", track.name), element("small", ""));
    const name = (track.label ??= button("track", toggle, label()));
    Object.assign(name, { title: track.name, disabled: !track.deeper });
    name.ariaExpanded = track.deeper ? track.open : null;
    name.querySelector("small").textContent =
      track.deeper && !track.open ? plural(track.deeper, "more level") : "";
    Object.assign(name.style, { top: `${track.top}px`, height: `${track.bottom - track.top}px` });
    return name;
  }

  #setRange(from, length) {
    const whole = this.last - this.first;
    const range = Math.max(Timeline.MIN_RANGE, Math.min(length, whole));
    this.from = Math.max(this.first, Math.min(from, this.last - range));
    this.to = this.from + range;
    this.range = range;
    byId("whole").disabled = range >= whole;
    byId("tip").hidden = true;
    this.#drawSoon();
  }

  #pan(share) {
    this.#setRange(this.from + share * this.range, this.range);
  }

  // What lies at `anchor`, a share of the width, stays there.
  #zoom(factor, anchor = 0.5) {
    const range = Math.max(Timeline.MIN_RANGE, this.range * factor);
    this.#setRange(this.from + anchor * (this.range - range), range);
  }

  // Centres a call, which then takes a share of the width.
  #zoomTo(call, share) {
    if (!call) return;
    const range = Math.max(Timeline.MIN_RANGE, share ? call.duration / share : this.range);
    this.#setRange((call.start + call.end - range) / 2, range);
    if (call.row.height < TrackTimeline.ROW_HEIGHT) {
      call.track.open = true;
      this.#place();
    }
    const { scrollTop, clientHeight } = this.#view;
    const { top, height } = call.row;
    if (top < scrollTop || top + height > scrollTop + clientHeight) {
      this.#view.scrollTop = top - clientHeight / 2;
    }
    this.#moveCursor(call);
  }

  #moveCursor(call) {
    this.#cursor = call;
    this.select(call.symbol);
  }

  // The zoom stays as it is, if the call can be made out at it.
  #step(by) {
    const found = this.#found;
    let at = found.indexOf(this.#cursor);
    if (at < 0) at = firstWhere(found, (call) => call.start >= this.from) - (by > 0 ? 1 : 0);
    const call = found.at((at + by) % found.length);
    const share = call.duration / this.range;
    this.#zoomTo(call, share > 0.005 && share <= 1 ? null : 0.3);
  }

  // To the longest call, and if that was the last step, to the next longest.
  #stepByLength() {
    const found = this.#found.toSorted((a, b) => b.duration - a.duration);
    const again = this.#cursor && this.#cursor === this.#ranked;
    this.#ranked = found[again ? (found.indexOf(this.#cursor) + 1) % found.length : 0];
    this.#zoomTo(this.#ranked, 0.6);
  }

  #callAt({ offsetX, offsetY }) {
    const y = offsetY + this.#view.scrollTop;
    const pixel = this.range / this.#canvas.clientWidth;
    const track = this.#tracks.find((each) => y < each.bottom);
    return track?.callAt(y, this.from + offsetX * pixel, Timeline.SLACK * pixel);
  }

  #hover(event) {
    const call = this.#callAt(event);
    const tip = byId("tip");
    tip.hidden = !call;
    this.#canvas.style.cursor = call ? "pointer" : "";
    if (!call) return;
    const [name, duration, moment, ...rest] = this.#facts(call);
    tip.replaceChildren(
      element("b", "", name),
      element("p", "", `${duration} ${moment}`),
      element("small", "", rest.join(" · ")),
    );
    const { clientX: x, clientY: y } = event;
    const { clientWidth, clientHeight } = document.documentElement;
    const fits = y + 18 + tip.offsetHeight < clientHeight;
    tip.style.left = `${Math.max(0, Math.min(x + 12, clientWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${fits ? y + 18 : y - 8 - tip.offsetHeight}px`;
  }

  #click(event) {
    const call = this.#callAt(event);
    if (call) this.#moveCursor(call);
  }

  #grab({ button, pointerId, clientX: x, clientY: y }) {
    if (button) return;
    this.#canvas.setPointerCapture(pointerId);
    this.#drag = { x, y, from: this.from, top: this.#view.scrollTop, moved: false };
  }

  #pull({ clientX, clientY }) {
    const { x, y, from, top } = this.#drag;
    this.#drag.moved ||= Math.hypot(clientX - x, clientY - y) > Timeline.SLACK;
    if (!this.#drag.moved) return;
    this.#view.scrollTop = top + y - clientY;
    this.#setRange(from + ((x - clientX) * this.range) / this.#canvas.clientWidth, this.range);
  }

  // A pinch on a touchpad comes as a wheel with Ctrl, in small steps.
  #wheel(event) {
    event.preventDefault();
    const { deltaX, deltaY, offsetX, shiftKey, ctrlKey } = event;
    const width = this.#canvas.clientWidth;
    const steps = Math.max(-240, Math.min(deltaY * (ctrlKey ? 4 : 1), 240));
    if (shiftKey) this.#view.scrollTop += deltaY || deltaX;
    else if (Math.abs(deltaX) > Math.abs(deltaY)) this.#pan(deltaX / width);
    else this.#zoom(2 ** (steps / 240), offsetX / width);
  }

  #press(event) {
    const action = {
      ArrowLeft: () => this.#pan(-0.2),
      ArrowRight: () => this.#pan(0.2),
      "+": () => this.#zoom(0.5),
      "=": () => this.#zoom(0.5),
      "-": () => this.#zoom(2),
      Enter: event.target === this.#view && (() => this.#zoomTo(this.#cursor, 0.94)),
    }[event.key];
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
