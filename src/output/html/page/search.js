// One search over everything that has a name.
function searchable() {
  if (has("diff")) return load("diff").kernels.map((it, index) => ({ kind: "kernel", name: it.label, share: null, target: { kernel: index } }));
  const kernels = has("kernels") ? kernelRows().map(({ label, share, index }) => ({ kind: "kernel", name: label, share, target: { view: "kernels", kernel: index } })) : [];
  const timed = has("timing") ? load("timing").flatMap(({ category, rows }) => (category === "copy_sizes" || (category === "ranges" && has("range")) ? [] : rows).map((row) =>
    ({ kind: { kernels: "kernel", copies: "copy", ranges: "range" }[category] ?? "call", name: row.label ?? row.name, share: category === "kernels" ? row.share : null, row }))) : [];
  const code = AXES.filter(has).flatMap((axis) => codeRows(axis).map(({ name, time }) =>
    ({ kind: axis, name, share: shareOfGpuTime(time), target: { view: "code", axis, name } })));
  return [...kernels, ...timed, ...code].sort((a, b) => b.share - a.share);
}

let everything;
function searchView({ q = "" }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = (everything ??= searchable()).filter(({ name, kind }) => words.every((word) => word === kind || name.toLowerCase().includes(word)));
  const timing = (title, key, unit) => ({ title, unit, value: ({ row }) => row?.[key] });
  return [
    el("p", { role: "status" }, found.length ? `Matches: ${quantity(found.length)}.` : "Nothing matches."),
    found.length > 0 && table([
      { title: "Name", wide: true, value: (row) => row.name, show: ({ name, target }) => (target ? link(target, clip(name, 160)) : clip(name, 160)) },
      { title: "Kind", value: (row) => row.kind },
      ...(has("diff") ? [] : [{ title: "Share", unit: "%", bar: true, value: (row) => row.share }]),
      ...(has("timing") ? [timing("Count", "count", ""), timing("Total", "total", "ns"), timing("Mean", "mean", "ns")] : []),
    ], found),
  ];
}

function searchBox() {
  const kinds = ["kernels", ...AXES.filter(has).map((axis) => `${axis}s`)].join(", ");
  function type({ target: { value: q } }) {
    if (address().view !== "search") return go({ view: "search", q });
    remember({ q });
    render();
  }
  function press({ key }) {
    if (key === "Enter") document.querySelector("main td a")?.focus();
    if (key === "Escape" && address().view === "search") go({});
  }
  return el("input", { id: "search", type: "search", placeholder: `Search ${kinds} ( / )`, "aria-label": `Search ${kinds}`, input: type, keydown: press });
}
