// GPU time by operator, module, line or range: a flame graph with kernels as its leaves, and a table.
const AXES = ["operator", "module", "line", "range"];
const DEEPEST_SHOWN = 14, NARROWEST = 0.25;

const codeRows = (axis) => load(axis).rows.map(([name, count, time, own, busy]) => ({ name, count, time, own, busy }));

// A branch is its name, its time, its own kernels and its children. This joins those of one name.
function joined(name, branches) {
  const kernels = new Map();
  for (const [kernel, time] of branches.flatMap((branch) => branch[2])) kernels.set(kernel, (kernels.get(kernel) ?? 0) + time);
  const groups = new Map();
  for (const child of branches.flatMap((branch) => branch[3])) groups.get(child[0])?.push(child) ?? groups.set(child[0], [child]);
  const children = [...groups].map(([own, group]) => (group.length > 1 ? joined(own, group) : group[0]));
  return [name, branches.reduce((sum, branch) => sum + branch[1], 0), [...kernels], children.sort((a, b) => b[1] - a[1])];
}

const outermost = (branch, name) => (branch[0] === name ? [branch] : branch[3].flatMap((child) => outermost(child, name)));

function flameGraph(axis, root, isWhole) {
  const levels = [];
  function place([name, time, kernels, children], left, depth, kind) {
    const width = (100 * time) / root[1];
    if (!(width >= NARROWEST) || depth >= DEEPEST_SHOWN) return;
    const target = kind === "kernel" ? has("kernels") && kernelAddress(name) : { view: "code", axis, name: depth === 0 || kind === "rest" ? null : name };
    const text = `${name}: ${quantity(Math.round(perStep(time)), "ns")}, ${quantity(shareOfGpuTime(time), "%")} of the GPU time`;
    const colour = kind === "rest" ? "#c5cad1" : `hsl(${HUES[kind] + tint(name)} 62% 76%)`;
    (levels[depth] ??= []).push(el("a", {
      href: target ? href(target) : null, title: text, "aria-label": text, tabindex: depth ? -1 : 0,
      style: `left:${left}%;width:${width}%;top:${depth * ROW}px;background:${colour}`,
    }, width > 2 ? clip(name, 120) : ""));
    const leaves = kernels.toSorted((a, b) => b[1] - a[1]).map(([kernel, own]) => [[kernel, own, [], []], "kernel"]);
    const rest = time - children.reduce((sum, child) => sum + child[1], 0);
    const own = isWhole && depth === 0 ? [[["(unattributed)", rest, kernels, []], "rest"]] : leaves;
    for (const [child, childKind] of [...children.map((it) => [it, axis]), ...own]) {
      place(child, left, depth + 1, childKind);
      left += (100 * child[1]) / root[1];
    }
  }
  place(root, 0, 0, isWhole ? "rest" : axis);
  function walk(event) {
    const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
    if (down == null || event.altKey) return;
    event.preventDefault();
    const depth = levels.findIndex((level) => level.includes(event.target)), level = levels[depth + down] ?? [];
    const left = (box) => parseFloat(box.style.left);
    (down ? level.findLast((box) => left(box) <= left(event.target) + 1e-3) : level[level.indexOf(event.target) + right])?.focus();
  }
  const status = el("p", { id: "status", class: "faint" }, "Choose a box to see only what is under it. The arrow keys go from box to box.");
  const tell = ({ target }) => target.title && (status.textContent = target.title);
  return [el("div", { id: "flame", style: `height:${levels.length * ROW}px`, keydown: walk, pointerover: tell, focusin: tell }, levels), status];
}

function codeView(state) {
  const axes = AXES.filter(has), axis = axes.includes(state.axis) ? state.axis : axes[0], { tree } = load(axis);
  const named = state.name ? outermost(tree, state.name) : [], isWhole = !named.length;
  const busy = (title, at) => ({ title, unit: "%", help: "In percent of the peak", value: (row) => row.busy[at], about: () => true });
  const rows = codeRows(axis).sort((a, b) => b.time - a.time);
  return [
    el("div", { class: "tools" }, axes.map((own) => el("a", { class: "choice", href: href({ view: "code", axis: own }), "aria-current": own === axis || null }, `By ${own}`)),
      !isWhole && el("span", {}, "Only ", el("strong", { tabindex: -1, "data-focus": "" }, clip(state.name, 80)), ". ", link({ view: "code", axis }, "Show all"))),
    flameGraph(axis, isWhole ? ["All GPU time", ...tree.slice(1)] : joined(state.name, named), isWhole),
    table([
      { title: "Name", wide: true, value: (row) => row.name, show: (row) => link({ view: "code", axis, name: row.name, sort: state.sort }, clip(row.name, 120)) },
      { title: "Share", unit: "%", bar: true, value: (row) => shareOfGpuTime(row.time) },
      { title: timeTitle(), unit: "ns", value: (row) => Math.round(perStep(row.time)) },
      { title: "Own", unit: "ns", value: (row) => Math.round(perStep(row.own)) },
      { title: "Launches", unit: "", value: (row) => launchesPerStep(row.count) },
      ...[busy("DRAM", 0), busy("Tensor", 1)].filter(({ value }) => rows.some((row) => value(row) != null)),
    ], rows, { page: 15, current: (row) => row.name === state.name }),
    el("p", { class: "faint" }, "Shares are of the GPU time, without the warm-up. A row holds all that was launched inside it, so rows overlap. Own leaves out what belongs to a row nested in it."),
  ];
}
