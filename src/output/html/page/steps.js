// The chart of a phase's step times. Each bar leads to its step on the timeline.
const MOST_BARS = 240;
const STEP_KINDS = {
  timed: ["var(--accent)", "gives the step time"],
  annotated: ["var(--warn)", "slowed by gpucount, and left out"],
  warm_up: ["var(--faint)", "warm-up, left out"],
  other: ["var(--good)", "last step or single pause, left out"],
};

const stepAddress = ([start, duration]) => ({ view: "timeline", from: start, span: duration });

// An entry is a start, a duration, the time of a step, a kind, and a count, since quiet steps come in blocks.
function stepChart({ each_step: entries, steps: count, outliers }) {
  const group = Math.ceil(count / MOST_BARS), bars = new Map();
  let done = 0;
  const steps = entries.map((entry) => ({ entry, time: entry[2], kind: entry[3], first: Math.round(done) + 1, last: Math.round((done += entry[4])) }));
  for (const step of steps) {
    const place = Math.floor((step.first - 1) / group), old = bars.get(place);
    bars.set(place, { step: old?.step.time >= step.time ? old.step : step, width: (old?.width ?? 0) + step.entry[4] });
  }
  // Warm-up can be a thousand times longer, and would flatten the rest.
  const top = steps.reduce((most, { time, kind }) => (kind === "warm_up" ? most : Math.max(most, time)), 1);
  const bar = ({ step: { entry, time, kind, first, last }, width }) =>
    el("a", { href: href(stepAddress(entry)), tabindex: -1, style: `flex:${width}`, title: `${last > first ? `Steps ${first} to ${last}` : `Step ${last}`}: ${quantity(time, "ns")}` },
      el("i", { style: `height:${Math.max(Math.min((100 * time) / top, 100), 1.5)}%;background:${STEP_KINDS[kind][0]}` }));
  const kinds = Object.entries(STEP_KINDS).filter(([kind]) => [...bars.values()].some(({ step }) => step.kind === kind));
  const numbered = (number) => (steps.find(({ last }) => last >= number) ?? steps.at(-1)).entry;
  return el("figure", { class: "steps" },
    el("div", { class: "scale faint" }, el("span", {}, quantity(top, "ns")), el("span", {}, "0")),
    el("div", { class: "bars", "aria-hidden": true }, [...bars.values()].map(bar)),
    el("figcaption", { class: "faint" },
      group > 1 ? `Steps 1 to ${quantity(count)}, the slowest of every ${group}. ` : `Steps 1 to ${count}. `,
      kinds.map(([, [colour, text]]) => swatch(colour, text)),
      outliers.length > 0 && el("span", {}, "Slowest: ", outliers.map(({ step, time }, index) =>
        [index > 0 && ", ", link(stepAddress(numbered(step)), `step ${step} (${quantity(time, "ns")})`)]))));
}
