// A kernel's source, with what each line cost.
function sourceView({ source, excerpts, findings }, state) {
  const share = (counts) => (source.total.samples > 0 && counts.samples != null ? (100 * counts.samples) / source.total.samples : null);
  const hottest = source.lines.reduce((most, line) => Math.max(most, share(line)), 1e-9);
  const leadingStall = (line) => Object.entries(line.stalls).sort((a, b) => b[1] - a[1])[0]?.[0].replaceAll("_", " ");
  const ofIdeal = (key) => (line) => `${(line[key] / line[`${key}_ideal`]).toFixed(1)}×`;
  const columns = [
    ["Samples", "samples", (line) => quantity(share(line), "%"), "the share of the time that warps spent at this line"],
    ["Waited for", "caused", (line) => quantity(share({ samples: line.caused }), "%"), "the share that later lines spent waiting for its result"],
    ["Executed", "executed", (line) => quantity(line.executed), "instructions, counted once for each warp"],
    ["Threads", "threads", (line) => (line.threads / line.executed).toFixed(1), "how many of a warp's 32 threads were active"],
    ["Global", "global_sectors", ofIdeal("global_sectors"), "sectors of global memory, as a multiple of the fewest that would do"],
    ["Shared", "shared_wavefronts", ofIdeal("shared_wavefronts"), "accesses to shared memory, as a multiple of the fewest that would do"],
    ["Local", "local_sectors", (line) => quantity(line.local_sectors), "sectors of local memory, which holds spills and arrays"],
    ["Stall", "samples", leadingStall, "what warps at this line mostly waited for"],
  ].filter(([, key]) => source.total[key] > 0);

  function listing(file) {
    const counted = new Map(source.lines.filter((line) => line.file === file).map((line) => [line.line, line]));
    const lines = Object.hasOwn(excerpts, file) ? excerpts[file] : [...counted.keys()].map((number) => [number, ""]);
    const row = ([number, text], index) => {
      const line = counted.get(number), blames = findings.filter((it) => it.file === file && it.line === number);
      const isChosen = state.line === `${fileName(file)}:${number}`;
      return [
        index > 0 && lines[index - 1][0] !== number - 1 && el("tr", {}, el("td", { class: "number faint" }, "⋮")),
        el("tr", { tabindex: isChosen ? -1 : null, "data-focus": isChosen ? "" : null, class: blames.length ? "blamed" : null },
          el("td", { class: "number faint" }, number),
          el("td", { class: "code wide" }, text, blames.map(({ title }) => el("span", { class: "blame" }, `↑ ${title}`))),
          columns.map(([title, key, show]) => {
            const heat = title === "Samples" && line ? `--heat:${share(line) / hottest}` : null;
            return el("td", { class: heat ? "number hot" : title === "Stall" ? null : "number", style: heat }, line?.[key] > 0 && show(line));
          })),
      ];
    };
    return el("section", { class: "card" }, el("h3", {}, file), el("div", { class: "scroll" }, el("table", { class: "source" },
      el("tr", {}, el("th", { class: "number" }, "Line"), el("th", {}, "Source"), columns.map(([title]) => el("th", { class: title === "Stall" ? null : "number" }, title))),
      lines.map(row))));
  }
  return [
    el("h2", {}, "Source"), notes(source.problems), [...new Set(source.lines.map(({ file }) => file))].map(listing),
    source.lines.length > 0 && el("ul", { class: "legend faint" }, columns.map(([title, , , help]) => el("li", {}, el("strong", {}, `${title}: `), `${help}.`))),
    source.functions.length > 1 && table([
      { title: "Function", wide: true, value: (row) => row.name },
      { title: "Samples", unit: "%", value: (row) => share(row.own) },
      { title: "Instructions", unit: "", value: (row) => row.own.executed },
      { title: "Samples with callees", unit: "%", value: (row) => share(row.inclusive) },
      { title: "Instructions with callees", unit: "", value: (row) => row.inclusive.executed },
    ], source.functions, { key: "functions" }),
  ];
}
