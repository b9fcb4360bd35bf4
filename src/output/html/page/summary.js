// The first view of a traced run: how long a step takes, where that goes, and what to change.
const PORTION_HUES = [212, 150, 35, 275, 185, 325];

function phaseCard(phase, isOnly) {
  const figure = (prefix, value, label) => el("div", {}, el("strong", {}, prefix && el("small", {}, prefix), value), el("span", { class: "faint" }, label));
  const isLoop = phase.steps > 1, bound = (words) => phase.is_upper_bound && words;
  const place = phase.file && `${fileName(phase.file)}:${phase.line}`;
  return el("section", { class: "phase", "aria-label": phase.sentence },
    !isOnly && el("h2", {}, `Phase ${phase.number}`),
    el("div", { class: "figures" },
      figure(bound("at most "), quantity(phase.step_time, "ns"), isLoop ? "for a step" : "with no loop"),
      figure(bound("at least "), quantity((100 * phase.step_gpu_time) / Math.max(phase.step_time, 1), "%"), "of that the GPU works"),
      isLoop && figure(false, quantity(phase.steps), place ? `steps, from ${place}` : "steps"),
      figure(false, quantity(phase.launches), isLoop ? "launches and copies in each" : "launches and copies")),
    isLoop && stepChart(phase));
}

const kernelAddress = (label) => ({ view: "kernels", kernel: load("kernels").findIndex(([own]) => own === label) });

function portionBar({ portions, steady }) {
  const colour = ({ kind }, index) => ({ other: "var(--faint)", idle: "var(--idle)" })[kind] ?? `hsl(${PORTION_HUES[index]} 58% 52%)`;
  const target = ({ kind, name }) =>
    ({ operator: () => ({ view: "code", axis: kind, name }), kernel: () => kernelAddress(name), other: () => ({ view: "kernels" }), idle: () => ({ view: "timeline" }) })[kind]();
  const share = ({ time }) => (100 * time) / steady.span;
  return portions.length > 0 && [
    el("h2", {}, load("report").steps ? "Where a step goes" : "Where the time goes"),
    el("div", { class: "portions", "aria-hidden": true }, portions.map((portion, index) =>
      el("i", { style: `flex:${share(portion)};background:${colour(portion, index)}`, title: portion.name }))),
    el("ul", { id: "portions" }, portions.map((portion, index) => el("li", {},
      swatch(colour(portion, index), link(target(portion), clip(portion.name, 60))),
      el("span", { class: "number" }, `${quantity(Math.round(perStep(portion.time)), "ns")}, ${quantity(share(portion), "%")}`)))),
  ];
}

function rankTable({ ranks, ranks_legend: legend }) {
  const times = Object.entries({ "Each step": "step_time", "GPU work": "step_gpu_time", Waits: "collective_wait", Transfers: "collective_transfer" });
  return ranks.length > 0 && [el("h2", {}, "Ranks"), table([
    { title: "Rank", value: (row) => +row.rank }, { title: "Host", value: (row) => row.host },
    ...times.map(([title, key]) => ({ title, unit: "ns", value: (row) => row[key] })),
  ], ranks, { key: "ranks", page: 8 }), el("p", { class: "faint" }, legend)];
}

function timingTables() {
  const column = (title, key, unit) => ({ title, unit, value: (row) => row[key] });
  const titled = (title, columns, rows, key) => rows.length > 0 && [el("h2", {}, title), table(columns, rows, { key, page: 15 })];
  const statistics = ({ title, unit, rows, category }) => titled(title, [
    { title: "Name", wide: true, value: (row) => clip(row.label ?? row.name, 200) }, { ...column("Share", "share", "%"), bar: true }, column("Count", "count", ""),
    ...["Total", "Mean", "Median", "Minimum", "Maximum", "Deviation"].map((it) => column(it, it.toLowerCase(), unit)),
  ], rows, category);
  const memory = load("unified-memory");
  const shares = [column("Name", "name"), column("CPU faults", "cpu_faults", ""), column("GPU faults", "gpu_faults", ""), column("Migrated", "migrated_bytes", "byte")];
  return [
    load("timing").map(statistics), notes(memory.explanations, "faint"),
    titled("Page faults", [column("Side", "side"), column("Access", "access"), column("Count", "count", "")], memory.faults, "faults"),
    titled("Migrations", [column("Direction", "direction"), column("Cause", "cause"), column("Count", "count", ""), column("Size", "bytes", "byte")], memory.migrations, "migrations"),
    titled("Unified memory by allocation", shares, memory.by_allocation, "allocations"),
    titled("Unified memory by running kernel", shares, memory.by_kernel, "running"),
  ];
}

function summaryView() {
  const { run, overview, findings, idle, coverage, commands: next } = load("report");
  if (has("timing")) return [notes(run.notes), idle && el("p", {}, idle), timingTables(), commands("To profile the top kernel", next)];
  const [first, ...others] = overview?.phases ?? [];
  return [
    notes(run.notes),
    overview && [
      first && phaseCard(first, !others.length), others.map((phase) => phaseCard(phase, false)),
      overview.scope && el("p", { class: "faint" }, overview.scope), rankTable(overview), portionBar(overview),
      el("p", { class: "faint" }, overview.parts, " ", overview.utilisation),
      (findings.length > 0 || overview.conclusion) && el("h2", {}, "What to change"),
      findings.map((finding, index) => findingCard(finding, { rank: index + 1 })), overview.conclusion && el("p", {}, overview.conclusion),
    ],
    el("h2", {}, "Kernels with the most time"), kernelList(kernelRows().filter((row) => row.count > 0), { page: overview ? 5 : 15 }),
    el("p", { class: "faint" }, load("layout").shares, " ~ marks an estimate. ", overview ? overview.method.join(" ") : coverage),
    commands("To go deeper", next),
  ];
}
