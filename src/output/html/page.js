// The page as a whole: a report of counters, a timing run, or a diff.
const HEADLINES = [
  ["Compute", "sm__throughput.avg.pct_of_peak_sustained_elapsed"],
  ["Memory", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"],
];

const SAMPLED = [["DRAM", "dram_busy"], ["Tensor", "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed"]];

function passMatrix(report) {
  const passes = report.passes, dropped = passes.filter(({ status }) => status !== "ok");
  const hit = (needs) => needs.some((index) => passes[index - 1]?.status !== "ok");
  const affected = report.needs.filter(([, needs]) => hit(needs));
  const mark = (needs, { index, status }) =>
    el("td", { class: status, title: needs.includes(index) ? status : null }, needs.includes(index) ? (status === "ok" ? "●" : "✕") : "");
  return [
    el("h2", {}, "Passes"),
    el("p", {}, dropped.length
      ? `Incomplete passes: ${dropped.length} of ${passes.length}. Metrics that need them: ${affected.length} of ${report.needs.length}.`
      : report.mode === "multiplex" ? `${passes.length} took turns. A kernel with too few launches lacks some.` : `All ${passes.length} were collected.`),
    dropped.map(({ index, status, reason, launches }) => el("p", { class: status }, `Pass ${index}, ${status}, ${launches} launches have it: ${reason}`)),
    report.finish_with && el("p", {}, "To collect what is missing: ", el("code", {}, report.finish_with)),
    el("details", { open: dropped.length ? "" : null }, el("summary", {}, "Which metric needs which pass"), el("div", { class: "scroll" }, el("table", { class: "matrix" },
      el("tr", {}, el("th", {}, "Metric"), passes.map(({ index, status }) => el("th", { class: status }, index))),
      [...affected, ...report.needs.filter(([, needs]) => !hit(needs))].map(([name, needs]) =>
        el("tr", {}, el("td", { class: "code" }, name), passes.map((pass) => mark(needs, pass))))))),
  ];
}

function counters(report) {
  const isTraced = "sampling" in report, spent = (row) => row.steady_time ?? row.time, launched = (row) => row.steady_count ?? row.count;
  const total = report.steady_gpu_time ?? report.kernels.reduce((sum, { time }) => sum + time, 0), view = el("div", { id: "kernel" });
  const totalIsEstimate = report.kernels.some((row) => row.time_is_estimate);
  const timedShare = (row) => report.timed_shares?.[report.kernels.indexOf(row)];
  const whose = isTraced ? "GPU time" : timedShare(report.kernels[0]) == null ? "measured launches" : "timing run";
  const name = (row) => (report.mode === "multiplex" ? `${row.label} (${row.grid?.join(", ") ?? "whole"})` : row.label);
  let open = report.kernels[0];
  const show = () => view.replaceChildren(el("div", {}, kernelView(report, report.kernels.indexOf(open))));
  function choose(kernel) {
    open = kernel;
    list.draw();
    show();
    view.querySelector("h2").focus();
  }
  const list = table([
    { title: "Kernel", value: name, show: (row) => [el("button", { click: () => choose(row) }, clip(name(row), 120)),
      row.cautions.length > 0 && el("span", { class: "warn", title: row.cautions.join("\n") }, " (!)")] },
    { title: `Share of ${whose}`, unit: "%", value: (row) => timedShare(row) ?? (row.time == null || !total ? null : (100 * spent(row)) / total),
      about: () => totalIsEstimate },
    { title: "Launches", unit: "", value: launched },
    { title: "Mean", unit: "ns", value: (row) => (row.time == null || !launched(row) ? null : spent(row) / launched(row)), about: (row) => row.time_is_estimate },
    ...[...HEADLINES, ...(isTraced ? SAMPLED : [])].filter(([, key]) => report.keys.includes(key)).map(([title, key]) =>
      ({ title, unit: "%", value: (row) => row.metrics[key]?.value, about: (row) => row.metrics[key]?.estimate })),
    ...(!isTraced && report.kernels.some((row) => row.findings.length) ? [{ title: "First finding", value: (row) => row.findings[0]?.title ?? "" }] : []),
  ], report.kernels, { search: name, page: 12, current: (row) => row === open });
  if (open) show();
  const byLabel = (label) => report.kernels.filter((row) => row.label === label).slice(0, 1).forEach(choose);
  if (isTraced) {
    return [
      el("p", { class: "faint" }, `${report.gpu} (${report.chip}), CUPTI ${report.library}. ${report.summary.join(" ")}`), notes(report.notes),
      (report.findings ?? []).map(({ title, gain, evidence, advice }) =>
        el("div", { class: "finding" }, el("h3", {}, `${title}: up to ${quantity(gain)} times faster`), el("p", {}, evidence), el("p", {}, advice))),
      timeline(byLabel), flameGraph(report, byLabel), el("h2", {}, "Kernels"), list, view,
      el("h2", {}, "To go deeper"), report.deeper.map((command) => el("pre", {}, command)),
    ];
  }
  return [
    el("p", { class: "faint" }, `${report.gpu} (${report.chip}), CUPTI ${report.library}. Replay: ${report.mode}. Cache: ${report.cache}. Clocks: left alone.`),
    notes(report.notes), (report.findings ?? []).map(findingCard),
    report.passes.some(({ status }) => status !== "ok") && notes(["Some passes are incomplete: see the end of the page."]),
    el("h2", {}, "Kernels"), list, view, passMatrix(report),
  ];
}

function timing(report) {
  const column = (title, key, unit) => ({ title, unit, value: (row) => row[key] });
  const titled = (title, columns, rows, options) => rows.length > 0 && [el("h2", {}, title), table(columns, rows, options)];
  const name = (row) => clip(row.label ?? row.name, 200);
  const statistics = (title, rows, unit) => titled(title, [{ title: "Name", value: name, show: (row) => el("span", { class: "name" }, name(row)) }, column("Share", "share", "%"), column("Count", "count", ""),
    ...["Total", "Mean", "Median", "Minimum", "Maximum", "Deviation"].map((it) => column(it, it.toLowerCase(), unit))], rows, { search: rows.length > 8 || rows === report.kernels ? name : null });
  const memory = report.unified_memory;
  const shares = [column("Name", "name"), column("CPU faults", "cpu_faults", ""), column("GPU faults", "gpu_faults", ""), column("Migrated", "migrated_bytes", "byte")];
  return [
    el("p", { class: "faint" }, `${report.gpu}, CUPTI ${report.library}. One run, no counters. ${report.idle ?? ""}`), notes(report.notes),
    statistics("Kernels", report.kernels, "ns"), statistics("CUDA API calls", report.api, "ns"), statistics("Copies and memsets by time", report.copies, "ns"),
    statistics("Copies and memsets by size", report.copy_sizes, "byte"), statistics("NVTX ranges", report.ranges, "ns"),
    statistics("OS runtime calls", report.os_calls ?? [], "ns"), timeline(), flameGraph(report), notes(memory.explanations, "faint"),
    titled("Page faults", [column("Side", "side"), column("Access", "access"), column("Count", "count", "")], memory.faults),
    titled("Migrations", [column("Direction", "direction"), column("Cause", "cause"), column("Count", "count", ""), column("Size", "bytes", "byte")], memory.migrations),
    titled("Unified memory by allocation", shares, memory.by_allocation), titled("Unified memory by running kernel", shares, memory.by_kernel),
    report.next && el("p", {}, "To profile the top kernel: ", el("code", {}, report.next)),
  ];
}

function comparison(diff) {
  const side = (title, key) => ({ title, unit: "", value: (row) => row[key].value, show: (row) => el("span", { title: row[key].reason }, quantity(row[key].value, row.unit)) });
  return [notes(diff.failures, "failed"), notes(diff.notes), diff.kernels.sort((a, b) => Math.abs(b.new_time - b.old_time) - Math.abs(a.new_time - a.old_time)).map((kernel) => [
    el("h2", {}, clip(kernel.label, 300), kernel.new_label && ` against ${clip(kernel.new_label, 300)}`),
    el("p", { class: "faint" }, `Launches: ${kernel.old_count}, then ${kernel.new_count}. Time: ${quantity(kernel.old_time, "ns")}, then ${quantity(kernel.new_time, "ns")}.`),
    notes([...kernel.findings_gone.map((title) => `Gone: ${title}`), ...kernel.findings_new.map((title) => `New: ${title}`)]),
    table([{ title: "Metric", value: (row) => row.metric }, side("Old", "old"), side("New", "new"),
      { title: "Change", unit: "", value: (row) => row.percent, show: ({ percent }) => `${percent > 0 ? "+" : ""}${quantity(percent, "%")}` }],
    kernel.metrics.filter((row) => (row.old.value ?? row.new.value) != null)),
  ])];
}

function toggleTheme() {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  document.dispatchEvent(new Event("theme"));
}

const loaded = load("report"), heading = loaded.diff ? "Two reports compared" : clip(loaded.command.join(" "), 300);
document.title = `gpucount: ${heading}`;
document.body.append(
  el("header", {}, el("h1", {}, heading), el("button", { click: toggleTheme }, "Light / dark")),
  el("main", {}, loaded.diff ? [el("p", {}, loaded.verdict ?? ""), comparison(loaded.diff)] : loaded.mode ? counters(loaded) : timing(loaded)));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.tagName === "INPUT") return;
  event.preventDefault();
  document.querySelector("input[type=search]")?.focus();
});
