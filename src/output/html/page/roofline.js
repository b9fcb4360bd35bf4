// The whole model against the GPU's best rates, with a dot for each operator and shape.
const DOT_HUES = [212, 150, 35, 275, 185, 325], PLOT = { left: 86, right: 516, top: 14, bottom: 282 };

// Both axes are logarithmic. A roof is a name and two points, and a dot's area is its share of the GPU time.
function dotPlot({ title, dots, roofs, across, units: [xUnit, yUnit] }) {
  const decades = (values) => [Math.floor(Math.log10(Math.min(...values))), Math.ceil(Math.log10(Math.max(...values)) + 0.01)];
  const [left, right] = decades([...across, ...dots.map(({ x }) => x)]);
  const lines = roofs(10 ** left, 10 ** right), highest = Math.max(...lines.map(([, , [, y]]) => y), ...dots.map(({ y }) => y));
  const low = decades([highest / 30, ...dots.map(({ y }) => y)])[0], high = Math.log10(1.8 * highest);
  const x = (value) => PLOT.left + ((Math.log10(value) - left) / (right - left)) * (PLOT.right - PLOT.left);
  const y = (value) => PLOT.bottom - ((Math.log10(value) - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const ticks = (from, to) => Array.from({ length: Math.floor(to) - from + 1 }, (_, step) => 10 ** (from + step));
  const label = (value, unit) => quantity(value, unit).replace(".00", "");
  const roof = ([name, [fromX, fromY], [toX, toY]]) => {
    const lift = Math.max(10 ** low / fromY, 1), [x1, y1, x2, y2] = [x(fromX * lift), y(fromY * lift), x(toX), y(toY)];
    // Small operators are slow, so the left end of a single level line is free of dots.
    const place = y1 === y2 ? (lines.length > 1 ? { x: x2, y: y2 - 5, "text-anchor": "end" } : { x: x1 + 4, y: y1 - 5 })
      : { x: x1 + 14, y: y1 - 6, transform: `rotate(${(180 * Math.atan2(y2 - y1, x2 - x1)) / Math.PI} ${x1} ${y1})` };
    return [svg("line", { x1, y1, x2, y2, stroke: "var(--faint)", "stroke-width": 1.5 }), svg("text", { class: "outlined", ...place }, name)];
  };
  return el("section", { class: "card" }, el("h3", {}, title), svg("svg", { viewBox: "0 0 540 322", role: "img", "aria-label": `${title}. The table has the same values.` },
    ticks(left, right).map((value) => [svg("line", { class: "grid", x1: x(value), x2: x(value), y1: PLOT.top, y2: PLOT.bottom }),
      svg("text", { class: "faint", x: x(value), y: PLOT.bottom + 16, "text-anchor": "middle" }, label(value, xUnit.unit))]),
    ticks(low, high).map((value) => [svg("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
      svg("text", { class: "faint", x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, label(value, yUnit))]),
    lines.map(roof),
    dots.map(({ row, ...dot }) => svg("a", { href: href(row.address), tabindex: -1 },
      svg("circle", { class: row.isChosen ? "dot chosen" : "dot", cx: x(dot.x), cy: y(dot.y), r: 2.5 + 2.2 * Math.sqrt(shareOfGpuTime(row.time)), fill: row.colour },
        svg("title", {}, `${row.name} ${row.inputs}\n${quantity(shareOfGpuTime(row.time), "%")} of the GPU time, ${quantity(dot.y, yUnit)}`)))),
    svg("text", { class: "faint", x: (PLOT.left + PLOT.right) / 2, y: 317, "text-anchor": "middle" }, xUnit.title)));
}

function rooflineView(state) {
  const { bandwidth, roofs, rows: all } = load("roofline"), times = new Map();
  for (const { name, time } of all) times.set(name, (times.get(name) ?? 0) + time);
  const names = [...times.keys()].sort((a, b) => times.get(b) - times.get(a)).slice(0, DOT_HUES.length);
  const colour = (name) => (names.includes(name) ? `hsl(${DOT_HUES[names.indexOf(name)]} 58% 52%)` : "var(--faint)");
  const rows = all.map((row, shape) =>
    ({ ...row, colour: colour(row.name), isChosen: shape === numberIn(state.shape), address: { view: "roofline", shape, sort: state.sort } }));
  // The smallest would only stretch the axes.
  const drawn = rows.filter((row) => shareOfGpuTime(row.time) >= 0.05 || row.isChosen), chosen = rows.find((row) => row.isChosen);
  const memory = `Memory, ${quantity(bandwidth, "byte/s")}`, top = Math.max(...roofs.map(([, rate]) => rate));
  const plots = [{
    title: "Operators that compute", units: [{ title: "Flops needed for each byte" }, "flop/s"], across: [10, (4 * top) / bandwidth],
    dots: drawn.filter((row) => row.rate).map((row) => ({ row, x: row.flops / row.bytes, y: row.rate })),
    roofs: (from, to) => [[memory, [from, from * bandwidth], [top / bandwidth, top]],
      ...roofs.map(([name, rate]) => [`${name}, ${quantity(rate, "flop/s").replace(".00", "")}`, [Math.max(rate / bandwidth, from), rate], [to, rate]])],
  }, {
    title: "Operators that only move memory", units: [{ title: "Bytes needed by one call", unit: "byte" }, "byte/s"], across: [1e6, 1e8],
    dots: drawn.filter((row) => !row.rate).map((row) => ({ row, x: row.bytes, y: row.moves })),
    roofs: (from, to) => [[memory, [from, bandwidth], [to, bandwidth]]],
  }];
  return [
    el("p", {}, "A dot far below its line has time to gain, and a larger dot has more of the GPU time. The lines are the best that libraries reach on this GPU."),
    el("div", { class: "plots" }, plots.filter(({ dots }) => dots.length).map(dotPlot)),
    el("p", { class: "faint" }, names.map((name) => swatch(colour(name), name)), times.size > names.length && swatch(colour(), "others")),
    chosen && el("p", {}, el("strong", { tabindex: -1, "data-focus": "" }, `${chosen.name} ${chosen.inputs}`),
      ` reaches ${quantity(chosen.possible, "%")} of what is possible at its size. `, link({ view: "code", axis: "operator", name: chosen.name }, "See its kernels")),
    table([
      { title: "Operator and inputs", wide: true, value: (row) => row.name, show: (row) => [swatch(row.colour, link(row.address, row.name)), el("span", { class: "faint" }, clip(row.inputs, 110))] },
      { title: "Share", unit: "%", bar: true, value: (row) => shareOfGpuTime(row.time) },
      { title: "One call", unit: "ns", value: (row) => Math.round(row.time / row.count) },
      { title: "Computes", unit: "flop/s", value: (row) => row.rate, show: (row) => (row.rate ? null : "") },
      { title: "Moves", unit: "byte/s", value: (row) => row.moves },
      { title: "Possible", unit: "%", bar: true, help: "Its rate over the best that this GPU reaches at that size", value: (row) => row.possible },
    ], rows, { page: 15, current: (row) => row.isChosen }),
    el("p", { class: "faint" }, "Rates are of the work that an operator needs, from its shapes. Data that stays in the cache can move faster than the memory's line."),
  ];
}
