// Time by layer and phase, and the nesting that breaks the schema.

function showLayers({ layers, programTime }) {
  byId("layers-section").hidden = !layers;
  if (!layers) return;
  const rest = (count, noun) => (count ? [element("p", "gap", plural(count, noun))] : []);
  const line = ([name, total, self], whole) => {
    const label = Object.assign(element("span", "name", element("b", "", name)), { title: name });
    return element("div", "line", label, shareCell(total, whole), shareCell(self, whole));
  };
  const rows = layers.rows.map((row) => line(row, programTime));
  rows.push(...layers.overhead.map((row) => line(row, null)));
  byId("layers").replaceChildren(...rows, ...rest(layers.moreRows, "more row"));
  const faults = layers.faults.map(([path, reason, calls]) => {
    const cause = element("p", "", `${reason} `, element("small", "", plural(calls, "call")));
    return element("div", "fault", cause, element("small", "", path));
  });
  byId("nesting").replaceChildren(...faults, ...rest(layers.moreFaults, "more path"));
  byId("nesting-card").hidden = !faults.length;
}
