// The page's state, and the controls that change it.

const state = { part: null, nodes: null, selected: null, matches: null };
const flame = new Flame(state, select);
const table = new Table(state, select);
const sitesLoaded = loadSites();

const isOn = (id) => byId(id).ariaPressed === "true";

async function showThread() {
  const index = byId("thread").selectedIndex;
  document.body.ariaBusy = true;
  const part = await loadPart(DATA.parts[index], await sitesLoaded);
  if (index !== byId("thread").selectedIndex) return; // another was chosen meanwhile
  state.part = part;

  const { kind, row, basis, advice } = DATA.measure;
  const empty = !part.functions.site.length;
  const clock = kind && ` of ${kind}`;
  const rows = plural(part.sizes.functions - part.sizes.overhead, row);
  let facts = ` · ${counted(part.count)} · ${rows}`;
  if (basis && !empty) facts += ` · ${basis}`;
  byId("totals").replaceChildren(element("b", "", formatTime(part.time)), clock + facts);
  const notes = [...DATA.notes, ...pruningNotes(part)];
  byId("notes").replaceChildren(...notes.map((note) => element("li", "", note)));
  showMessage(empty ? `This profile is empty: nothing was recorded. ${advice}`.trim() : "");
  for (const id of ["flame", "frame", "flame-controls", "path-card"]) byId(id).hidden = !part.tree;
  byId("no-tree").hidden = Boolean(part.tree);
  if (!empty) {
    const [hottest = 0] = hottestRows(part);
    if (!part.rowOf.has(state.selected)) state.selected = part.functions.site[hottest];
    showHottest(part, follow);
    showWaits(part, follow);
    showLayers(part);
    refold();
  }
  document.body.ariaBusy = false;
}

function showMessage(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
  byId("main").hidden = Boolean(text);
}

function refold() {
  state.nodes = state.part.tree && buildTree(state.part.tree, isOn("fold"));
  showFlame();
  filter();
  showSelected();
}

function showFlame() {
  if (!state.nodes) return flame.show(null, []);
  const path = hotPath(state.nodes[0], state.part.programTime);
  showHotPath(state.part, path, reveal);
  flame.show(isOn("invert") ? invertTree(state.nodes) : state.nodes[0], path);
  byId("direction").textContent = isOn("invert")
    ? "self time on top, callers below"
    : "callers above, heaviest on the left";
}

// Lists the functions that match the search. Without one, folding hides libraries' insides.
function filter() {
  const { functions, edges, tree, programTime: time } = state.part;
  const query = byId("search").value.trim().toLowerCase();
  let rows = [...functions.site.keys()];
  let remark = "";
  state.matches = null;
  if (query) {
    const isMatch = (site) => `${site.name} ${site.place}`.toLowerCase().includes(query);
    state.matches = new Set([...new Set(functions.site.concat(tree?.site ?? []))].filter(isMatch));
    state.matches.delete(ROOT);
    rows = rows.filter((row) => state.matches.has(functions.site[row]));
    const inProgram = rows.filter((row) => !isOverhead(functions.site[row]));
    const self = sum(inProgram.map((row) => functions.self_time[row]));
    remark = `${formatCount(rows.length)} found, with ${formatShare(self, time)} of self time`;
    if (tree && !isOn("fold")) {
      const share = formatShare(timeUnder(state.nodes[0], state.matches), time);
      const partial = tree.site.includes(PRUNED) || tree.site.includes(TRUNCATED);
      remark += ` and ${partial ? "at least " : ""}${share} in total`;
    }
  } else if (isOn("fold")) {
    const inside = insideLibraries(edges);
    rows = rows.filter((row) => !inside.has(functions.site[row]));
    remark = `${formatCount(functions.site.length - rows.length)} inside libraries folded`;
  }
  byId("listed").textContent = remark;
  table.show(rows);
  flame.draw();
}

// Library functions that the user's code calls neither directly nor through a built-in.
function insideLibraries({ caller, callee }) {
  const inside = new Set(callee.filter(isLibrary));
  const release = (isOutside) =>
    caller.forEach((site, row) => isOutside(site) && inside.delete(callee[row]));
  release((site) => site.kind === "own");
  release((site) => site.kind === "builtin" && !inside.has(site));
  return inside;
}

function select(site) {
  if (site === ROOT) return;
  state.selected = site;
  showSelected();
  table.scrollToSelected();
}

// Following a link has to end on a row of the table, even one that a filter hides.
function follow(site) {
  state.selected = site;
  if (table.position < 0 && byId("search").value) clearSearch();
  if (table.position < 0 && isOn("fold")) byId("fold").click();
  select(site);
}

function showSelected() {
  let heaviest = null;
  for (const node of state.nodes ?? []) {
    if (node.site === state.selected && !(heaviest?.total >= node.total)) heaviest = node;
  }
  showDetails(state.part, state.selected, follow, heaviest && (() => reveal(heaviest)));
  flame.draw();
}

function reveal(node) {
  if (isOn("invert")) byId("invert").click();
  flame.reveal(node);
  byId("flame").focus();
}

function clearSearch() {
  byId("search").value = "";
  filter();
}

function setDark(dark) {
  byId("theme").ariaPressed = dark;
  document.documentElement.classList.toggle("dark", dark);
}

function toggle(id, changed) {
  byId(id).onclick = () => {
    byId(id).ariaPressed = !isOn(id);
    changed(isOn(id));
  };
}

const SHORTCUTS = {
  "/": () => byId("search").focus(),
  f: () => byId("flame").focus(),
  t: () => byId("table").focus(),
  c: focusDetails,
  i: () => byId("invert").click(),
  l: () => byId("fold").click(),
  d: () => byId("theme").click(),
  "?": () => byId("keys").click(),
  Escape: () => (byId("search").value ? clearSearch() : byId("reset").click()),
};

document.onkeydown = (event) => {
  const typing = event.target.matches("input, select") && event.key !== "Escape";
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !SHORTCUTS[event.key]) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
};

const hasData = () => !byId("main").hidden;
toggle("fold", () => hasData() && refold());
toggle("invert", () => hasData() && showFlame());
toggle("theme", setDark);
toggle("keys", (on) => (byId("help").hidden = !on));
byId("reset").onclick = () => {
  if (!flame.root) return;
  if (document.activeElement === byId("reset")) byId("flame").focus(); // it is about to be disabled
  flame.zoomTo(flame.root);
};
byId("search").oninput = () => hasData() && filter();
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter" || !hasData()) return;
  table.moveTo(0);
  byId("table").focus();
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
setDark(prefersDark.matches);

document.body.classList.toggle("sampled", Boolean(DATA.measure.basis));
document.body.classList.toggle("ticks", DATA.unit === "ticks");
document.body.classList.toggle("marked", DATA.measure.subject === "scope");
byId("no-tree").textContent = DATA.noTree;
for (const { name, time } of DATA.parts) {
  byId("thread").add(new Option(`${name} · ${formatTime(time)}`));
}
byId("thread").hidden = DATA.parts.length === 1;
byId("thread").onchange = showThread;
showThread().catch((error) => {
  showMessage(`This page could not read its data: ${error.message}`);
  document.body.ariaBusy = false;
  throw error;
});
