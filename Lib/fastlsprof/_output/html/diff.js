// The differential flame graph: a frame has its width from one side, and its colour from both.

const DATA = JSON.parse(byId("data").textContent);
const wholeFor = () => null; // changes are shown in place of shares
const byCalls = () => byId("measure").value === "calls";
const counted = (count) => plural(count, DATA.noun);
const amount = (value) => (byCalls() ? counted(value) : formatTime(value));

function changeOf({ values: [was, now] }) {
  if (was === now) return "no change";
  const sign = now > was ? "+" : "-";
  const size = Math.abs(now - was);
  return `${sign}${amount(size)} (${!was ? "new" : !now ? "gone" : sign + formatShare(size, was)})`;
}

class DiffFlame extends Flame {
  box(place, depth, pixels) {
    const box = super.box(place, depth, pixels);
    const [was, now] = place.node.values;
    if (!place.lumped && was !== now) {
      box.classList.replace("other", now > was ? "more" : "less");
      box.style.setProperty("--change", `${(100 * Math.abs(now - was)) / Math.max(was, now)}%`);
    }
    box.querySelector("small")?.replaceChildren(changeOf(place.node));
    return box;
  }

  describe(node) {
    const { name, place } = node.symbol;
    this.say([name, node.values.map(amount).join(" → "), changeOf(node), place]);
  }
}

function grow(symbols) {
  const side = Number(byId("side").value);
  const nodes = [];
  for (const [above, label, ...all] of DATA.nodes) {
    const values = byCalls() ? all.slice(2) : all.slice(0, 2);
    const parent = nodes[above];
    const depth = parent ? parent.depth + 1 : 0;
    const total = values[side];
    nodes.push({ symbol: symbols[label], parent, depth, values, total, children: [] });
    if (total > 0) parent?.children.push(nodes.at(-1));
  }
  for (const node of nodes) node.children.sort((a, b) => b.total - a.total);
  return nodes[0];
}

function showFlame() {
  const symbols = DATA.labels.map(([name, place]) => ({ name, place, kind: "other" }));
  const state = {};
  const flame = new DiffFlame(state, (symbol) => {
    state.selected = symbol;
    flame.draw();
  });
  const show = () => flame.show(grow(symbols), []);
  if (DATA.noun) byId("measure").add(new Option(`Number of ${DATA.noun}s`, "calls"));
  byId("measure").onchange = byId("side").onchange = show;
  byId("reset").onclick = () => flame.zoomTo(flame.root);
  byId("search").oninput = ({ target }) => {
    const text = target.value.trim().toLowerCase();
    const fits = ({ name, place }) => `${name} ${place}`.toLowerCase().includes(text);
    state.matches = text ? new Set(symbols.filter(fits)) : null;
    flame.draw();
  };
  show();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => document.documentElement.classList.toggle("dark", prefersDark.matches);
prefersDark.onchange();
byId("note").textContent = DATA.note ?? "";
if (DATA.nodes.length) showFlame();
else for (const id of ["flame", "flame-controls", "frame"]) byId(id).hidden = true;
document.body.ariaBusy = false;
