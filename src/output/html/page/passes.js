// Which passes were collected, and which metrics need them.
function passesView() {
  const { run } = load("report"), { needs } = load("layout"), { passes } = run, dropped = passes.filter(({ status }) => status !== "ok");
  const isHit = ([, own]) => own.some((index) => passes[index - 1]?.status !== "ok"), affected = needs.filter(isHit);
  const mark = (own, { index, status }) =>
    el("td", { class: status, title: own.includes(index) ? status : null }, own.includes(index) ? (status === "ok" ? "●" : "✕") : "");
  return [
    el("p", {}, dropped.length
      ? `Incomplete passes: ${dropped.length} of ${passes.length}. Metrics that need them: ${affected.length} of ${needs.length}.`
      : run.mode === "multiplex" ? `${passes.length} passes took turns. A kernel with too few launches lacks some.` : `All ${passes.length} passes were collected.`),
    dropped.map(({ index, status, reason, launches }) => el("p", { class: status }, `Pass ${index}, ${status}, ${launches} launches have it: ${reason}`)),
    commands("To collect what is missing", run.finish_with && [run.finish_with]),
    el("h2", {}, "Which metric needs which pass"),
    el("div", { class: "scroll" }, el("table", { class: "matrix" },
      el("tr", {}, el("th", {}, "Metric"), passes.map(({ index, status }) => el("th", { class: status }, index))),
      [...affected, ...needs.filter((it) => !isHit(it))].map(([name, own]) =>
        el("tr", {}, el("td", { class: "code wide" }, name), passes.map((pass) => mark(own, pass)))))),
  ];
}
