// One kernel: its findings, its sections, its source and its launches.
function sectionCard(section, metrics, launches) {
  const number = (key) => (typeof metrics.get(key)?.value === "number" ? metrics.get(key).value : null);
  const rows = el("table", {}, section.rows.filter(({ key }) => metrics.has(key)).map(({ key, label, help }) => {
    const { value, unit, reason, estimate, samples, deviation, passes, passes_disagree: doubt } = metrics.get(key);
    const facts = [key, help, passes?.length && `passes ${passes.join(", ")}`, samples && `${samples} launches`,
      deviation && `standard deviation ${quantity(deviation, unit)}`];
    return el("tr", { title: facts.filter(Boolean).join("\n") }, el("td", {}, label), value == null
      ? el("td", { class: "faint", style: "text-align:right" }, `n/a: ${reason}`)
      : el("td", { class: "number" }, doubt && el("span", { class: "warn" }, "passes disagree "),
        !estimate && samples < launches && el("span", { class: "warn" }, `${samples} of ${launches} launches `), estimate && "~",
        unit === "%" ? withBar(value) : quantity(value, unit)));
  }));
  const chart = CHARTS.get(section.id)?.(number, section);
  return el("section", { class: "card" }, el("h3", {}, section.title), el("p", { class: "faint" }, section.description),
    chart ? [chart, el("details", {}, el("summary", {}, "All values"), rows)] : rows);
}

const lineId = (file, line) => `line-${line}-${file}`;

function findingCard({ title, evidence, advice, gain, assumes, saves, file, line, command }) {
  const show = (event) => (event.preventDefault(), document.getElementById(lineId(file, line))?.focus());
  return el("div", { class: "finding" },
    el("h3", {}, title, line != null && [", at ", el("a", { href: "#", click: show }, `${file.split("/").pop()}:${line}`)],
      gain >= 1.05 && `: about ${quantity(+gain.toPrecision(3))} times faster if cured`),
    el("p", {}, evidence), el("p", { class: "faint" }, advice),
    gain >= 1.05 && el("p", { class: "faint" }, saves != null && `A cure would save about ${quantity(saves, "ns")} in the whole program. `,
      assumes && `The gain assumes that ${assumes}`),
    command && el("p", {}, "To find out why: ", el("code", {}, command)));
}

function sourceView({ source, excerpts }) {
  const share = (counts) => (source.total.samples > 0 && counts.samples != null ? (100 * counts.samples) / source.total.samples : null);
  const hottest = source.lines.reduce((most, line) => Math.max(most, share(line)), 1e-9);
  const ofIdeal = (key) => (line) => `${quantity(line[key])} (${(line[key] / line[`${key}_ideal`]).toFixed(1)}x)`;
  const extra = [
    ["Waited for", "caused", (line) => quantity(share({ samples: line.caused }), "%")],
    ["Threads", "threads", (line) => (line.threads / line.executed).toFixed(1)],
    ["Global sectors (of ideal)", "global_sectors", ofIdeal("global_sectors")],
    ["Shared wavefronts (of ideal)", "shared_wavefronts", ofIdeal("shared_wavefronts")],
    ["Local sectors", "local_sectors", (line) => quantity(line.local_sectors)],
  ].filter(([, key]) => source.total[key] > 0);
  const files = [...new Set(source.lines.map(({ file }) => file))].map((file) => {
    const counted = new Map(source.lines.filter((line) => line.file === file).map((line) => [line.line, line]));
    const lines = Object.hasOwn(excerpts, file) ? excerpts[file] : [...counted.keys()].map((number) => [number, ""]);
    return el("section", { class: "card" }, el("h3", {}, file), el("div", { class: "scroll" }, el("table", { class: "source" },
      el("tr", {}, ["Line", "Samples", "Instructions", ...extra.map(([title]) => title)].map((title) => el("th", { class: "number" }, title)), el("th", {}, "Leading stall"), el("th", { style: "width:100%" }, "Source")),
      lines.map(([number, text], index) => {
        const line = counted.get(number), stall = Object.entries(line?.stalls ?? {}).sort((a, b) => b[1] - a[1])[0];
        return [index > 0 && lines[index - 1][0] !== number - 1 && el("tr", {}, el("td", { class: "number faint" }, "⋮")),
          el("tr", { id: lineId(file, number), tabindex: -1, class: line && "hot", style: line && `--heat:${share(line) / hottest}` }, el("td", { class: "number faint" }, number),
            el("td", { class: "number" }, line && quantity(share(line), "%")), el("td", { class: "number" }, line && quantity(line.executed)),
            extra.map(([, key, show]) => el("td", { class: "number" }, line?.[key] > 0 && show(line))),
            el("td", {}, stall?.[0]), el("td", { class: "code" }, text))];
      }))));
  });
  return [el("h2", {}, "Source"), notes(source.problems), source.functions.length > 0 && table([
    { title: "Function", value: (row) => row.name },
    { title: "Samples", unit: "%", value: (row) => share(row.own) },
    { title: "Instructions", unit: "", value: (row) => row.own.executed },
    { title: "Samples with callees", unit: "%", value: (row) => share(row.inclusive) },
    { title: "Instructions with callees", unit: "", value: (row) => row.inclusive.executed },
  ], source.functions), files];
}

function kernelView(report, index) {
  const kernel = report.kernels[index], detail = load(`kernel-${index}`);
  const cards = el("div", { class: "cards" }), scope = el("div", { class: "tools" });
  const draw = (metrics) => cards.replaceChildren(...report.sections.map((section) => sectionCard(section, metrics, kernel.count)));
  function showAll() {
    scope.replaceChildren(el("span", { class: "faint" }, report.mode === "multiplex"
      ? `Estimates from samples of ${quantity(kernel.count)} launches.`
      : `Launches: ${quantity(kernel.count)}. Counts are means, and ratios come from sums.`));
    draw(new Map(Object.entries(kernel.metrics)));
  }
  function showLaunch([id, , , , values]) {
    const back = el("button", { click: showAll }, "Back to all launches");
    scope.replaceChildren(el("strong", {}, `Launch ${id} alone`), back);
    draw(new Map(report.keys.map((key, at) =>
      [key, Array.isArray(values[at]) ? { reason: report.reasons[values[at][0]] } : { value: values[at], unit: report.units[at] }])));
    back.focus();
  }
  const headline = ([title, key]) => {
    const at = report.keys.indexOf(key);
    return at < 0 ? [] : { title, unit: report.units[at], value: (row) => (Array.isArray(row[4][at]) ? null : row[4][at]) };
  };
  showAll();
  return [
    el("h2", { tabindex: -1 }, clip(kernel.label, 300)),
    el("details", {}, el("summary", { class: "faint" }, "Full name"), el("pre", {}, detail.signature)),
    notes(kernel.cautions.map((text) => `Caution: ${text}.`)),
    kernel.findings.map(findingCard),
    scope, cards, detail.source && sourceView(detail),
    detail.launches.length > 1 && [el("h2", {}, "Launches"), table([
      { title: "Launch", value: (row) => row[0], show: (row) => el("button", { click: () => showLaunch(row) }, `${row[0]}`) },
      { title: "Grid", value: (row) => row[1].join(" × ") },
      { title: "Block", value: (row) => row[2].join(" × ") },
      ...[["Duration", "gpu__time_duration.sum"], ...HEADLINES].flatMap(headline),
      { title: "Note", value: (row) => (row[3] ? "passes disagree" : "") },
    ], detail.launches, { page: 10 })],
  ];
}
