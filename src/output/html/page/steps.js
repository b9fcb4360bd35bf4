// The chart of a phase's step times. Each bar leads to its step on the timeline.
const MOST_BARS = 240;
const STEP_KINDS = {
  timed: ["var(--accent)", "gives the step time"],
  annotated: ["var(--warn)", "slowed by gpucount, and left out"],
  warm_up: ["var(--faint)", "warm-up, left out"],
  other: ["var(--good)", "last step or single pause, left out"],
};

const stepAddress = ([start, duration]) => ({ view: "timeline", from: start, span: duration });

function stepChart({ each_step: steps, outliers }) {
  const group = Math.ceil(steps.length / MOST_BARS), bars = [];
  for (let first = 0; first < steps.length; first += group) {
    const numbers = Array.from({ length: Math.min(group, steps.length - first) }, (_, offset) => first + offset);
    bars.push(numbers.reduce((slowest, number) => (steps[number][2] > steps[slowest][2] ? number : slowest)));
  }
  // Warm-up can be a thousand times longer, and would flatten the rest.
  const top = steps.reduce((most, [, , time, kind]) => (kind === "warm_up" ? most : Math.max(most, time)), 1);
  const bar = (number) => {
    const [, , time, kind] = steps[number], height = Math.max(Math.min((100 * time) / top, 100), 1.5);
    return el("a", { href: href(stepAddress(steps[number])), tabindex: -1, title: `Step ${number + 1}: ${quantity(time, "ns")}` },
      el("i", { style: `height:${height}%;background:${STEP_KINDS[kind][0]}` }));
  };
  const kinds = Object.entries(STEP_KINDS).filter(([kind]) => bars.some((number) => steps[number][3] === kind));
  return el("figure", { class: "steps" },
    el("div", { class: "scale faint" }, el("span", {}, quantity(top, "ns")), el("span", {}, "0")),
    el("div", { class: "bars", "aria-hidden": true }, bars.map(bar)),
    el("figcaption", { class: "faint" },
      group > 1 ? `Steps 1 to ${quantity(steps.length)}, the slowest of every ${group}. ` : `Steps 1 to ${steps.length}. `,
      kinds.map(([, [colour, text]]) => swatch(colour, text)),
      outliers.length > 0 && el("span", {}, "Slowest: ", outliers.map(({ step, time }, index) =>
        [index > 0 && ", ", link(stepAddress(steps[step - 1]), `step ${step} (${quantity(time, "ns")})`)]))));
}
