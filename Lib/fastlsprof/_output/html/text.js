// Values as text, and text as elements. Nothing in the page parses a string as HTML.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { onclick: action });
}

const formatCount = new Intl.NumberFormat("en").format;
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatTime(seconds) {
  if (!Number.isFinite(seconds)) return "–";
  if (DATA.unit === "ticks") return formatTicks(seconds);
  if (seconds === 0) return "0 s";
  const units = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= size * 0.9995) ?? [1e-9, "ns"];
  const value = seconds / size;
  const digits = Math.abs(value) >= 99.95 ? formatCount(Math.round(value)) : value.toPrecision(3);
  return `${digits} ${unit}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const formatTicks = (ticks) => `${compact.format(ticks)} ${ticks === 1 ? "tick" : "ticks"}`;

function formatShare(time, whole) {
  if (whole === null) return "";
  if (!(whole > 0)) return "–";
  const percent = (100 * time) / whole;
  return `${percent.toFixed(percent >= 99.95 ? 0 : 1)}%`;
}

function shareCell(time, whole, mark = "") {
  const cell = element("span", "share", mark + formatTime(time));
  cell.append(element("small", "", formatShare(time, whole)));
  if (whole > 0) cell.style.setProperty("--share", `${(100 * time) / whole}%`);
  return cell;
}

function nameCell(symbol, remark = symbol.place) {
  const cell = element("span", "name", element("b", "", symbol.name), element("small", "", remark));
  cell.title = `${symbol.name}\n${symbol.fullPlace}`;
  return cell;
}

function formatBytes(bytes) {
  const step = Math.min(Math.floor(Math.log10(Math.max(Math.abs(bytes), 1)) / 3), 4);
  return `${(bytes / 1000 ** step).toFixed(step ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}
