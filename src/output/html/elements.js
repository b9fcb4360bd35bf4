// Building blocks. Text reaches the page only as text nodes and attribute values.
const load = (id) => JSON.parse(document.getElementById(id).textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const SCALES = new Map([
  ["ns", ["ns", "us", "ms", "s"]],
  ["byte", ["B", "kB", "MB", "GB", "TB"]],
  ["byte/s", ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]],
  ["cycle/s", ["Hz", "kHz", "MHz", "GHz"]],
  ["flop/s", ["flop/s", "kflop/s", "Mflop/s", "Gflop/s", "Tflop/s", "Pflop/s"]],
]);
const DIGITS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

function quantity(value, unit = "") {
  if (value == null) return "n/a";
  if (typeof value === "string") return value;
  if (unit === "%") return `${value.toFixed(1)}%`;
  const counted = /^[a-z_]{5,}$|^warp$/.test(unit) && value !== 1;
  const scale = SCALES.get(unit) ?? [unit.replaceAll("_", " ") + (counted ? "s" : "")];
  const step = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value)) / 3), 0), scale.length - 1);
  return `${DIGITS.format(value / 1000 ** step)} ${scale[step]}`.trim();
}

const bar = (percent) =>
  el("span", { class: "bar", "aria-hidden": true }, el("i", { style: `width:${Math.min(Math.max(+percent, 0), 100)}%` }));
const withBar = (percent) => (percent == null ? "n/a" : [quantity(percent, "%"), bar(percent)]);
const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
const notes = (texts, tone = "warn") => texts.map((text) => el("p", { class: tone }, text));

// A table that sorts by any column and shows its rows a page at a time. Each column has a title and
// a `value` of a row, and may have a `unit` or a `show`, and `about` to mark a row's value as an
// estimate. With `search`, it gets a box that filters.
function table(columns, rows, { search, page = 25, current } = {}) {
  let order = null, shown = page, query = "";
  const body = el("tbody");
  const more = el("button", { click: () => ((shown += page * 8), draw()) });
  const heads = columns.map((column, index) =>
    el("th", { scope: "col", class: column.unit == null ? null : "number" }, el("button", { click: () => sort(index) }, column.title)));

  function sort(index) {
    order = { index, sign: order?.index === index ? -order.sign : columns[index].unit == null ? 1 : -1 };
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    draw();
  }
  function compare(left, right) {
    const [a, b] = [left, right].map(columns[order.index].value);
    return (a == null) - (b == null) || order.sign * (a < b ? -1 : a > b ? 1 : 0);
  }
  function cell(column, row) {
    const value = column.value(row);
    const content = column.show?.(row) ?? (column.unit === "%" ? withBar(value) : quantity(value, column.unit));
    return el("td", { class: column.unit == null ? null : "number" }, value != null && column.about?.(row) && "~", content);
  }
  function draw() {
    const matching = rows.filter((row) => !query || search(row).toLowerCase().includes(query));
    if (order) matching.sort(compare);
    body.replaceChildren(...matching.slice(0, shown).map((row) =>
      el("tr", { "aria-current": current?.(row) || null }, columns.map((column) => cell(column, row)))));
    if (!matching.length) body.append(el("tr", {}, el("td", { colspan: columns.length, class: "faint" }, "Nothing matches.")));
    more.hidden = matching.length <= shown;
    more.textContent = `Show more (${DIGITS.format(matching.length - shown)} left)`;
  }
  const box = search && el("div", { class: "tools" }, el("input", {
    type: "search", placeholder: "Search (press /)", "aria-label": "Search",
    input: (event) => ((query = event.target.value.toLowerCase()), draw()),
  }));
  draw();
  const grid = el("table", {}, el("thead", {}, el("tr", {}, heads)), body);
  return Object.assign(el("div", {}, box, el("div", { class: "scroll" }, grid), el("p", {}, more)), { draw });
}
