// A finding, about the program or a kernel. `lineLink` gives the address of its line, if it has one.
function findingCard(finding, { rank, lineLink } = {}) {
  const { title, evidence, advice, file, line, excerpt, example, command } = finding;
  const place = line != null && `${fileName(file)}:${line}`;
  const code = ([number, text]) =>
    el("tr", { class: number === line ? "blamed" : null }, el("td", { class: "number faint" }, number),
      el("td", { class: "code wide" }, text, number === line && finding.is_before_line && el("span", { class: "blame" }, "The GPU waits for what runs before this line")));
  return el("section", { class: "finding" },
    el("header", {},
      el("h3", {}, rank && `${rank}. `, title, place && lineLink && [", at ", link(lineLink, place)]),
      finding.gain_phrase && el("strong", { class: "gain" }, finding.gain_phrase)),
    el("p", {}, evidence),
    excerpt?.length > 0 && el("table", { class: "source" }, el("caption", {}, `${file}, as it was when this page was made`), excerpt.map(code)),
    el("p", {}, el("strong", {}, "What to do: "), advice),
    finding.fine_print && el("p", { class: "faint" }, finding.fine_print),
    command && el("p", {}, "To find out why: ", el("code", {}, command)),
    example && el("p", {}, link({ view: "timeline", at: example[0] }, "See it on the timeline")));
}
