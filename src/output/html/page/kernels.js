// The list of kernels, and one kernel with its findings, source, sections and launches.

// A cell is a value, an array with the index of the reason why there is none, or an object with either.
function metricOf(cell) {
  const metric = typeof cell === "object" && !Array.isArray(cell) ? cell : { value: cell };
  if (!Array.isArray(metric.value)) return metric;
  const reason = load("layout").reasons[metric.value[0]];
  return { reason: reason === "undefined" ? "it divides by zero" : reason };
}

const kernelRows = () => load("kernels").map(([label, share, count, time, isEstimate, headlines, finding, cautions], index) =>
  ({ index, label, share, count, time, isEstimate, headlines, finding, cautions }));

function kernelList(rows, { page = 12, current, sort } = {}) {
  const layout = load("layout"), isTraced = has("timeline");
  const headline = ([title, key], at) => ({
    title, unit: key === "limiting_unit" ? undefined : "%",
    value: (row) => metricOf(row.headlines[at]).value, about: (row) => key !== "limiting_unit" && metricOf(row.headlines[at]).estimate,
  });
  const name = (row) => [link({ view: "kernels", kernel: row.index, sort }, clip(row.label, 120)),
    row.cautions.length > 0 && el("span", { class: "warn", title: row.cautions.join("\n") }, " (!)"),
    !isTraced && row.finding && el("div", { class: "faint" }, row.finding)];
  const time = isTraced
    ? { title: timeTitle(), value: (row) => Math.round(perStep(row.time)) }
    : { title: "Mean", value: (row) => (row.time == null ? null : row.time / row.count) };
  return table([
    { title: "Kernel", wide: true, value: (row) => row.label, show: name },
    { title: "Share", unit: "%", bar: true, value: (row) => row.share, about: () => layout.shares_are_estimates },
    { ...time, unit: "ns", about: (row) => row.isEstimate },
    { title: "Launches", unit: "", value: (row) => launchesPerStep(row.count) },
    ...layout.headlines.map(headline).filter(({ value }) => rows.some((row) => value(row) != null)),
  ], rows, { page, current });
}

function sectionCard(section, metrics, launches) {
  const number = (key) => (typeof metrics.get(key)?.value === "number" ? metrics.get(key).value : null);
  const own = section.rows.filter(({ key }) => metrics.has(key));
  // A long reason usually holds for many rows, and is given once below them.
  const reasons = [...new Set(own.map(({ key }) => metrics.get(key).reason).filter((reason) => reason?.length > 24))];
  const rows = el("table", {}, own.map(({ key, label, help }) => {
    const { value, unit, reason, estimate, samples, deviation, passes, disagree } = metrics.get(key);
    const facts = [key, help, passes && `passes ${passes.join(", ")}`, samples && `${samples} launches`,
      deviation && `standard deviation ${quantity(deviation, unit)}`];
    return el("tr", { title: facts.filter(Boolean).join("\n") }, el("td", { class: "wide" }, label), value == null
      ? el("td", { class: "number faint" }, reasons.includes(reason) ? `n/a [${reasons.indexOf(reason) + 1}]` : `n/a: ${reason}`)
      : el("td", { class: "number" }, disagree && el("span", { class: "warn" }, "passes disagree "),
        !estimate && samples < launches && el("span", { class: "warn" }, `${samples} of ${launches} launches `), estimate && "~",
        unit === "%" ? withBar(value) : quantity(value, unit)));
  }));
  const values = [rows, notes(reasons.map((reason, index) => `[${index + 1}] ${reason}`), "faint")];
  const chart = CHARTS.get(section.id)?.(number, section);
  return el("section", { class: "card" }, el("h3", {}, section.title), el("p", { class: "faint" }, section.description),
    chart ? [chart, el("details", {}, el("summary", {}, "All values"), values)] : values);
}

function launchTable(launches, here) {
  const { keys, units, headlines } = load("layout");
  const column = ([title, key], at = keys.indexOf(key)) => ({ title, unit: units[at], value: (row) => metricOf(row[4][at]).value });
  const figures = [["Duration", "gpu__time_duration.sum"], ...headlines].filter(([, key]) => keys.includes(key));
  return [el("h2", {}, "Launches"), table([
    { title: "Launch", value: (row) => row[0], show: (row) => link({ ...here, launch: row[0] }, `${row[0]}`) },
    { title: "Grid", value: (row) => row[1].join(" × ") },
    { title: "Block", value: (row) => row[2].join(" × ") },
    ...figures.map((figure) => column(figure)),
    { title: "Note", value: (row) => (row[3] ? "passes disagree" : "") },
  ], launches, { key: "launches", page: 10 })];
}

function kernelDetail(row, state) {
  const layout = load("layout"), detail = load(`kernel-${row.index}`), here = { view: "kernels", kernel: row.index, sort: state.sort };
  const launch = detail.launches.find(([id]) => id === numberIn(state.launch)), cells = launch?.[4] ?? detail.cells;
  const metrics = new Map(layout.keys.flatMap((key, at) => (detail.cells[at] == null ? [] : [[key, { ...metricOf(cells[at]), unit: layout.units[at] }]])));
  const scope = launch
    ? [el("strong", { tabindex: -1, "data-focus": "" }, `Launch ${launch[0]} alone. `), link(here, "Show all launches")]
    : load("report").run.mode === "multiplex" ? `Estimates from samples of ${quantity(detail.count)} launches.`
      : `Launches in the whole report: ${quantity(detail.count)}. Counts are means for one launch, and ratios come from sums.`;
  const card = (finding) => findingCard(finding, { lineLink: detail.source && finding.file && { ...here, line: `${fileName(finding.file)}:${finding.line}` } });
  return el("div", { id: "kernel" },
    el("h2", { tabindex: -1, "data-focus": state.kernel != null ? "" : null }, clip(row.label, 300)),
    el("details", {}, el("summary", { class: "faint" }, "Full name"), el("pre", {}, detail.signature)),
    notes(row.cautions.map((text) => `Caution: ${text}.`)), detail.findings.map(card),
    detail.source && [sourceView(detail, state), el("h2", {}, "Sections")],
    el("p", { class: "faint" }, scope), el("div", { class: "cards" }, layout.sections.map((section) => sectionCard(section, metrics, detail.count))),
    detail.launches.length > 1 && launchTable(detail.launches, here));
}

function kernelsView(state) {
  const { run, findings } = load("report"), rows = kernelRows(), chosen = rows[numberIn(state.kernel)] ?? rows[0];
  const isFirstView = !has("timeline"), isIncomplete = run.passes.some(({ status }) => status !== "ok");
  return [
    isFirstView && [notes(run.notes), findings.map((finding) => findingCard(finding)),
      isIncomplete && el("p", { class: "warn" }, "Some values are missing, because ", link({ view: "passes" }, "not all passes were collected"), ".")],
    kernelList(rows.filter((row) => row.count > 0 || row === chosen), { current: (row) => row === chosen, sort: state.sort }),
    el("p", { class: "faint" }, load("layout").shares, " ~ marks an estimate."),
    chosen && kernelDetail(chosen, state),
  ];
}
