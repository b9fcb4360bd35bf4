// A table that sorts by any column and shows its rows a page at a time. Each column has a title and
// a `value` of a row. It may have a `unit` or a `show`, `about` to mark a value as an estimate, and
// `wide` if it takes the spare room. `key` is the name of the table's order in the address.
function table(columns, rows, { key = "sort", page = 25, current } = {}) {
  let shown = page;
  const body = el("tbody");
  const more = el("button", { click: () => ((shown += page * 8), draw()) });
  const kind = (column) => (column.wide ? "wide" : column.unit == null ? null : "number");
  const heads = columns.map((column) =>
    el("th", { scope: "col", class: kind(column), title: column.help }, el("button", { click: () => sort(column) }, column.title)));

  function sort({ title, unit }) {
    const [first, second] = unit == null ? [title, `-${title}`] : [`-${title}`, title];
    remember({ [key]: address()[key] === first ? second : first });
    draw();
  }
  function ordered() {
    const order = address()[key] ?? "", sign = order.startsWith("-") ? -1 : 1;
    const column = columns.find(({ title }) => title === order.replace(/^-/, ""));
    heads.forEach((head, index) => head.ariaSort = columns[index] !== column ? null : sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => (a == null) - (b == null) || sign * (a < b ? -1 : a > b ? 1 : 0);
    return column ? rows.toSorted((a, b) => compare(column.value(a), column.value(b))) : rows;
  }
  function cell(column, row) {
    const value = column.value(row);
    const content = column.show?.(row) ?? (column.bar ? withBar(value) : quantity(value, column.unit));
    return el("td", { class: kind(column) }, value != null && column.about?.(row) ? "~" : null, content);
  }
  function draw() {
    body.replaceChildren(...ordered().slice(0, shown).map((row) =>
      el("tr", { "aria-current": current?.(row) || null }, columns.map((column) => cell(column, row)))));
    more.hidden = rows.length <= shown;
    more.textContent = `Show more (${DIGITS.format(rows.length - shown)} left)`;
  }
  draw();
  return el("div", {}, el("div", { class: "scroll" }, el("table", { class: "list" }, el("thead", {}, el("tr", {}, heads)), body)), el("p", {}, more));
}
