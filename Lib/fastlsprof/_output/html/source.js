// The selected function in its file, with the heat of each line.

const SOURCE_WINDOW = 1000; // lines of a long file, around the function's hottest
const HOT_LINE = 0.05; // of the function's time: such a line names its heaviest callee

function showSource(track, symbol, select) {
  const [title, view] = [byId("source-title"), byId("source")];
  const { lines: text, problem } = symbol.file?.source ?? {};
  title.replaceChildren(text ? symbol.file.short : "");
  title.title = symbol.fullPlace;
  if (!text) {
    const absent = `This page has no source for ${symbol.name}.`;
    view.replaceChildren(element("p", "message", problem ? `No source: ${problem}.` : absent));
    return;
  }
  const { lines, functions, rowOf, programTime } = track;
  const rows = rowsByLine(lines, symbol);
  const time = (number) => lines.total_time[rows.get(number)];
  const own = [...rows.keys()].filter((number) => lines.symbol[rows.get(number)] === symbol);
  const hottest = own.reduce((a, b) => (time(b) > time(a) ? b : a), own[0] ?? symbol.line);
  const total = functions.total_time[rowOf.get(symbol)];
  const callees = heaviestCallees(track.lineCalls, symbol);

  const first = Math.max(1, Math.min(hottest - SOURCE_WINDOW / 2, text.length - SOURCE_WINDOW + 1));
  const last = Math.min(text.length, first + SOURCE_WINDOW - 1);
  if (last - first + 1 < text.length) title.append(`, lines ${first} to ${last}`);
  const sheet = element("div", "");
  for (let number = first; number <= last; number++) {
    const row = rows.get(number);
    const ran = row !== undefined;
    const line = element(
      "div",
      "code",
      element("span", "count", ran ? formatCount(lines.count[row]) : ""),
      ran ? shareCell(time(number), programTime) : element("span", "share"),
      element("span", "number", number),
      element("code", "", text[number - 1]),
    );
    line.classList.toggle("defined", number === symbol.line);
    if (ran && lines.symbol[row] !== symbol) {
      line.classList.add("of-another");
      line.title = lines.symbol[row].name;
      line.firstChild.onclick = line.children[1].onclick = () => select(lines.symbol[row]);
    } else if (ran && total > 0) {
      line.style.setProperty("--heat", `${Math.min(100, (100 * time(number)) / total)}%`);
      const call = time(number) >= HOT_LINE * total && callees.get(number);
      if (call) {
        const facts = element("small", "", ` ${formatTime(call.time)} in ${counted(call.count)}`);
        const link = button("link", () => select(call.callee), `→ ${call.callee.name}`, facts);
        link.style.marginLeft = `${text[number - 1].search(/\S|$/) + 2}ch`;
        line.lastChild.append(link);
      }
    }
    sheet.append(line);
  }
  const hadFocus = view.contains(document.activeElement);
  view.replaceChildren(sheet);
  // From the top of the function, unless its hottest line would then be out of sight.
  const top = (number) => sheet.children[number - first]?.offsetTop ?? 0;
  view.scrollTo(0, Math.max(top(symbol.line) - 20, top(hottest) - 0.7 * view.clientHeight));
  if (hadFocus) view.focus();
}

// Where functions share a line, as with a lambda, the selected one wins, and else the heaviest.
function rowsByLine(lines, selected) {
  const rows = new Map();
  const weight = (row) => (lines.symbol[row] === selected ? Infinity : lines.total_time[row]);
  lines?.symbol.forEach((symbol, row) => {
    if (symbol.file !== selected.file || lines.line[row] < 1) return;
    const rival = rows.get(lines.line[row]);
    if (rival === undefined || weight(row) > weight(rival)) rows.set(lines.line[row], row);
  });
  return rows;
}

function heaviestCallees(calls, caller) {
  const heaviest = new Map();
  calls?.symbol.forEach((symbol, row) => {
    const [line, time] = [calls.line[row], calls.total_time[row]];
    if (symbol !== caller || heaviest.get(line)?.time >= time) return;
    heaviest.set(line, { callee: calls.callee[row], time, count: calls.count[row] });
  });
  return heaviest;
}
