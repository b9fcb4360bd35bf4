// Each chart takes a function from a row's key to its number, which gives null where there is none.
const LEVELS = [["dram", "DRAM", "var(--accent)"], ["l2", "L2", "var(--good)"], ["l1", "L1", "var(--warn)"]];
const PRECISIONS = [["fp64", "FP64"], ["fp32", "FP32"], ["fp16", "FP16"], ["tensor", "Tensor"],
  ["tensor_fp64", "FP64 tensor"], ["tensor_fp8", "FP8"], ["tensor_int8", "INT8"], ["tensor_fp4", "FP4"]];

const MARKS = ["●", "▲", "■", "◆", "▼", "★", "✚", "✖"];

function roofline(number, section) {
  const isShown = ([key]) => section?.rows.some((row) => row.key === `peak_${key}`) ?? true;
  const levels = LEVELS.filter(([key]) => number(`bandwidth_${key}`) > 0);
  const peaks = PRECISIONS.filter(isShown).map(([key, name]) => ({ name, peak: number(`peak_${key}`), rate: number(`rate_${key}`), flop: number(`flop_${key}`) }))
    .filter(({ peak }) => peak > 0);
  if (!levels.length || !peaks.length) return el("p", { class: "faint" }, "There is no plot, because the peaks are missing.");
  const busiest = Math.max(...peaks.map(({ rate }) => rate ?? 0));
  const used = peaks.filter(({ rate }) => rate > busiest / 100).map((kind, index) => ({ ...kind, mark: MARKS[index] }));
  const points = used.flatMap((kind) => levels.filter(([key]) => number(`bytes_${key}`) > 0)
    .map(([key, level, colour]) => ({ x: kind.flop / number(`bytes_${key}`), y: kind.rate, colour, mark: kind.mark, name: `${kind.name} at ${level}` })));
  const top = Math.max(...peaks.map(({ peak }) => peak));
  const decades = (values) => [Math.floor(Math.log10(Math.min(...values))), Math.ceil(Math.log10(Math.max(...values)))];
  const [left, right] = decades([0.1, 1e4, ...points.map(({ x }) => x)]);
  const [low, high] = decades([top / 1e3, top * 1.3, ...points.map(({ y }) => y)]);
  const x = (value) => 84 + ((Math.log10(value) - left) / (right - left)) * 420;
  const y = (value) => 262 - ((Math.log10(value) - low) / (high - low)) * 250;
  const steps = (from, to) => Array.from({ length: Math.min(to - from + 1, 40) }, (_, step) => 10 ** (from + step));
  const fastest = Math.max(...levels.map(([key]) => number(`bandwidth_${key}`)));
  const names = (kinds) => kinds.map(({ name }) => name).join(", "), unknown = peaks.filter(({ rate }) => rate == null);
  const legend = [used.map(({ mark, name, rate }) => `${mark} ${name}${name === "FP16" && rate < busiest ? " or loads of constants" : ""}`).join(", "), unknown.length && `n/a: ${names(unknown)}`].filter(Boolean).join("; ")
    || "no floating-point work was counted";
  // Roofs of nearly the same height share one label.
  const roofs = [];
  for (const kind of peaks.toSorted((a, b) => b.peak - a.peak)) {
    if (roofs.length && y(kind.peak) - y(roofs.at(-1)[0].peak) < 14) roofs.at(-1).push(kind);
    else roofs.push([kind]);
  }
  return svg("svg", { viewBox: "0 0 528 326", role: "img", "aria-label": "Roofline plot" },
    steps(left, right).map((value) => [svg("line", { class: "grid", x1: x(value), x2: x(value), y1: 12, y2: 262 }),
      svg("text", { class: "faint", x: x(value), y: 282, "text-anchor": "middle" }, value < 1e-3 || value > 1e4 ? value.toExponential() : `${+value.toPrecision(1)}`)]),
    steps(low, high).map((value) => [svg("line", { class: "grid", x1: 84, x2: 504, y1: y(value), y2: y(value) }),
      svg("text", { class: "faint", x: 79, y: y(value) + 4, "text-anchor": "end" }, quantity(value, "flop/s").replace(".00", ""))]),
    levels.map(([key, name, stroke], index) => {
      const bandwidth = number(`bandwidth_${key}`), start = Math.max(10 ** left, 10 ** low / bandwidth);
      return [svg("line", { x1: x(start), y1: y(start * bandwidth), x2: x(top / bandwidth), y2: y(top), stroke, "stroke-width": 2 }),
        svg("circle", { cx: 92 + index * 140, cy: 315, r: 5, fill: stroke }),
        svg("text", { x: 102 + index * 140, y: 319 }, `${name} ${quantity(bandwidth, "byte/s")}`)];
    }),
    peaks.map(({ name, peak }) => svg("line", { x1: Math.max(84, x(peak / fastest)), x2: 504, y1: y(peak), y2: y(peak), stroke: "var(--faint)", "stroke-width": 1.5 },
      svg("title", {}, `${name}: ${quantity(peak, "flop/s")}`))),
    roofs.map((kinds) => svg("text", { class: "outlined", x: 500, y: y(kinds[0].peak) - 3, "text-anchor": "end" }, names(kinds))),
    points.map((point) => svg("text", { class: "outlined mark", x: x(point.x), y: y(point.y), style: `fill:${point.colour}` }, point.mark,
      svg("title", {}, `${point.name}: ${quantity(point.x, "flop/byte")}, ${quantity(point.y, "flop/s")}`))),
    svg("text", { class: "faint", x: 294, y: 298, "text-anchor": "middle" },
      `flop for each byte; ${legend}`));
}

function traffic(number) {
  const links = ["l1", "l2", "dram"].flatMap((level, index) =>
    ["read", "write"].map((way) => ({ index, way, bytes: number(`traffic_${level}_${way}`) })));
  const most = Math.max(1, number("traffic_shared"), ...links.map(({ bytes }) => bytes));
  const width = (bytes) => (bytes ? 1.5 + (7 * bytes) / most : 1);
  const box = (name, x, y, height) => [svg("rect", { class: "box", x, y, width: 64, height, rx: 5 }),
    svg("text", { x: x + 32, y: y + height / 2 + 4, "text-anchor": "middle" }, name)];
  return svg("svg", { viewBox: "0 0 520 176", role: "img", "aria-label": "Traffic between the levels of memory" },
    ["Threads", "L1", "L2", "DRAM"].map((name, index) => box(name, 1 + index * 151, 4, 96)),
    box("Shared", 1, 140, 32),
    svg("line", { x1: 33, x2: 33, y1: 100, y2: 140, stroke: "var(--warn)", "stroke-width": width(number("traffic_shared")) }),
    svg("text", { x: 44, y: 125 }, quantity(number("traffic_shared"), "byte")),
    links.map(({ index, way, bytes }) => {
      const [from, to] = [68 + index * 151, 149 + index * 151], y = way === "read" ? 36 : 68;
      const [tail, tip, back] = way === "read" ? [to, from, 11] : [from, to, -11];
      const colour = bytes ? (way === "read" ? "var(--accent)" : "var(--good)") : "var(--line)";
      return [svg("line", { x1: tail, x2: tip + back, y1: y, y2: y, stroke: colour, "stroke-width": width(bytes) }),
        svg("path", { d: `M${tip} ${y}l${back} -7v14z`, fill: colour }),
        svg("text", { x: (from + to) / 2, y: way === "read" ? 22 : 91, "text-anchor": "middle" }, quantity(bytes, "byte"))];
    }));
}

function stalls(number, section) {
  const states = section.rows.filter(({ key }) => key.startsWith("stall_") && number(key) > 0.005)
    .sort((a, b) => number(b.key) - number(a.key)).slice(0, 8);
  return states.length > 0 && svg("svg", { viewBox: `0 0 520 ${states.length * 21 + 6}`, role: "img", "aria-label": "Cycles in each warp state" },
    states.map(({ key, label, help }, index) => {
      const length = (280 * number(key)) / number(states[0].key), y = 4 + index * 21;
      return [svg("text", { x: 132, y: y + 11, "text-anchor": "end" }, label),
        svg("rect", { x: 140, y, width: length, height: 14, rx: 2, fill: "var(--accent)" }, svg("title", {}, help)),
        svg("text", { x: 146 + length, y: y + 11 }, quantity(number(key), "cycle"))];
    }));
}

const CHARTS = new Map([...["", "HierarchicalDouble", "HierarchicalSingle", "HierarchicalHalf", "HierarchicalTensor"]
  .map((kind) => [`SpeedOfLight_${kind}RooflineChart`, roofline]),  ["MemoryWorkloadAnalysis_Chart", traffic], ["WarpStateStats", stalls]]);
