// Two reports: the verdict, one table of their kernels, and one kernel's metrics.
function change(percent) {
  return percent == null ? "" : `${percent > 0 ? "+" : ""}${quantity(percent, "%")}`;
}

function metricChanges(kernel, isChosen) {
  const labels = load("labels");
  const side = (title, key) => ({ title, unit: "", value: (row) => row[key].value, show: (row) => el("span", { title: row[key].reason }, quantity(row[key].value, row.unit)) });
  return [
    el("h2", { tabindex: -1, "data-focus": isChosen ? "" : null }, clip(kernel.label, 300), kernel.new_label && ` against ${clip(kernel.new_label, 300)}`),
    notes(kernel.findings_gone.map((title) => `Gone: ${title}`), "ok"), notes(kernel.findings_new.map((title) => `New: ${title}`)),
    table([
      { title: "Metric", wide: true, value: (row) => row.metric, show: ({ metric }) => el("span", { title: metric }, Object.hasOwn(labels, metric) ? labels[metric] : metric) },
      side("Old", "old"), side("New", "new"), { title: "Change", unit: "", value: (row) => row.percent, show: (row) => change(row.percent) },
    ], kernel.metrics.filter((row) => (row.old.value ?? row.new.value) != null), { key: "metrics" }),
  ];
}

function diffView(state) {
  const diff = load("diff");
  const rows = diff.kernels.map((kernel, index) => {
    const [before, after] = [[kernel.old_time, kernel.old_count], [kernel.new_time, kernel.new_count]].map(([time, count]) => (time == null ? null : time / count));
    const only = kernel.new_count === 0 ? "only in the old" : kernel.old_count === 0 ? "only in the new" : null;
    // Runs of different lengths are compared by what a launch takes.
    const moved = only ? kernel.old_time ?? kernel.new_time : Math.abs(after - before) * Math.min(kernel.old_count, kernel.new_count);
    return { kernel, index, before, after, only, moved, percent: before && after != null ? (100 * (after - before)) / before : null };
  }).sort((a, b) => b.moved - a.moved);
  const chosen = rows.find((row) => row.index === numberIn(state.kernel)) ?? rows.find((row) => !row.only);
  const launch = (title, key, count) => ({ title, unit: "ns", value: (row) => row[key], show: (row) => (row.kernel[count] ? quantity(row[key] && Math.round(row[key]), "ns") : "") });
  const tone = ({ percent }) => (percent <= -5 ? "ok" : percent >= 5 ? "failed" : "faint");
  return [
    el("p", { id: "verdict" }, diff.verdict ?? "The totals cannot be compared, because some launches have no time."),
    notes(load("outcomes"), "outcome"),
    el("dl", {}, diff.reports.map(({ name, command }, index) => [el("dt", {}, index ? "New" : "Old"), el("dd", {}, name, " ", el("code", { class: "faint" }, clip(command, 200)))])),
    notes(diff.failures, "failed"), notes(diff.notes),
    table([
      { title: "Kernel", wide: true, value: (row) => row.kernel.label, show: (row) => link({ kernel: row.index, sort: state.sort }, clip(row.kernel.label, 120)) },
      launch("Old launch", "before", "old_count"), launch("New launch", "after", "new_count"),
      { title: "Change", unit: "", value: (row) => row.percent, show: (row) => el("span", { class: tone(row) }, row.only ?? change(row.percent)) },
      { title: "Launches", unit: "", value: ({ kernel }) => kernel.new_count, show: ({ kernel }) => `${quantity(kernel.old_count)} → ${quantity(kernel.new_count)}` },
      { title: "Old total", unit: "ns", value: ({ kernel }) => kernel.old_time, show: ({ kernel }) => (kernel.old_count ? null : "") },
      { title: "New total", unit: "ns", value: ({ kernel }) => kernel.new_time, show: ({ kernel }) => (kernel.new_count ? null : "") },
    ], rows, { page: 15, current: (row) => row === chosen }),
    chosen && metricChanges(chosen.kernel, state.kernel != null),
  ];
}
