// The timeline of each thread or task: its calls, in rows by depth. packing.py writes them.

// TrackTimeline.arrange() gives each call its `row`.
async function loadTimelines({ tracks, calls: packed }, symbols) {
  const table = await loadTable(packed);
  let next = 0;
  let nanoseconds = 0;
  return tracks.map(([owner, suffix, count]) => {
    const track = new TrackTimeline(owner, suffix);
    const callers = [];
    for (const first = next; next < first + count; next++) {
      while (callers.length && table.depth[callers.at(-1)] >= table.depth[next]) callers.pop();
      nanoseconds += table.start[next];
      track.calls.push({
        track,
        symbol: symbols[table.symbol[next]],
        caller: callers.length ? callers.at(-1) - first : -1,
        start: nanoseconds / 1e9,
        end: (nanoseconds + table.duration[next]) / 1e9,
        duration: table.duration[next] / 1e9,
        row: null,
      });
      callers.push(next);
    }
    return track;
  });
}

// The first place from `low` on whose item passes a test, which all later items pass too.
function firstWhere(items, test, low = 0) {
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

class TrackTimeline {
  static ROW_HEIGHT = 18;
  static PADDING = 4;

  calls = [];
  rows = []; // one for each depth, with its calls in order of time
  open = false; // whether even its deepest rows have their full height

  // `owner` is the name of the thread or task, which may have several timelines.
  constructor(owner, suffix) {
    this.owner = owner;
    this.name = owner + suffix;
  }

  // Folding keeps the call by which a library was entered, and hangs its callbacks under that.
  arrange(fold) {
    const column = (field) => this.calls.map((call) => call[field]);
    const own = fold && ownRows({ symbol: column("symbol"), parent: column("caller") });
    const below = []; // for each call, the row of its callees
    this.rows = [];
    this.calls.forEach((call, i) => {
      const depth = below[call.caller] ?? 0;
      const shown = !fold || !depth || own[i] || own[call.caller] || standsApart(call.symbol);
      call.row = shown ? (this.rows[depth] ??= { calls: [], matches: [] }) : null;
      call.row?.calls.push(call);
      below[i] = shown ? depth + 1 : depth;
    });
  }

  // Unless it is open, the rows after the first `few` share the height of one.
  place(top, few) {
    const { ROW_HEIGHT, PADDING } = TrackTimeline;
    this.deeper = this.rows.length > few + 1 ? this.rows.length - few : 0;
    const full = this.rows.length - (this.open ? 0 : this.deeper);
    const thin = Math.min(ROW_HEIGHT / this.deeper, 5);
    const offset = (n) => Math.min(n, full) * ROW_HEIGHT + Math.round(Math.max(0, n - full) * thin);
    this.rows.forEach((row, n) => {
      row.top = top + PADDING + offset(n);
      row.height = offset(n + 1) - offset(n);
    });
    this.top = top;
    this.bottom = top + 2 * PADDING + offset(this.rows.length);
    return this.bottom;
  }

  // The call at a height and a time, or else the nearest within `slack` seconds.
  callAt(y, time, slack) {
    const calls = this.rows.find(({ top, height }) => top <= y && y < top + height)?.calls ?? [];
    const at = firstWhere(calls, (call) => call.end >= time);
    const distance = (call) => (call ? Math.max(call.start - time, time - call.end) : Infinity);
    const nearest = distance(calls[at]) <= distance(calls[at - 1]) ? calls[at] : calls[at - 1];
    return distance(nearest) <= slack ? nearest : null;
  }
}
