// Building blocks. Text reaches the page only as text nodes and attribute values.
const blocks = new Map();
const has = (id) => document.getElementById(`data-${id}`) != null;

function load(id) {
  if (!blocks.has(id)) blocks.set(id, JSON.parse(document.getElementById(`data-${id}`).textContent));
  return blocks.get(id);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const SCALES = new Map([
  ["ns", ["ns", "us", "ms", "s"]],
  ["byte", ["B", "kB", "MB", "GB", "TB"]],
  ["byte/s", ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]],
  ["inst/s", ["inst/s", "k inst/s", "M inst/s", "G inst/s", "T inst/s"]],
  ["cycle/s", ["Hz", "kHz", "MHz", "GHz"]],
  ["flop/s", ["flop/s", "kflop/s", "Mflop/s", "Gflop/s", "Tflop/s", "Pflop/s"]],
]);
const DIGITS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const TWO_DIGITS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

function quantity(value, unit = "") {
  if (value == null) return "n/a";
  if (typeof value === "string") return value;
  if (unit === "%") return `${value.toFixed(1)}%`;
  const counted = /^[a-z_]{5,}$|^warp$/.test(unit) && value !== 1;
  const scale = SCALES.get(unit) ?? [unit.replaceAll("_", " ") + (counted ? "s" : "")];
  const step = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value)) / 3), 0), scale.length - 1);
  return `${(step > 0 ? TWO_DIGITS : DIGITS).format(value / 1000 ** step)} ${scale[step]}`.trim();
}

const bar = (percent) =>
  el("span", { class: "bar", "aria-hidden": true }, el("i", { style: `width:${Math.min(Math.max(+percent, 0), 100)}%` }));
const withBar = (percent) => (percent == null ? "n/a" : [quantity(percent, "%"), bar(percent)]);
const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
const notes = (texts, tone = "warn") => texts.map((text) => el("p", { class: tone }, text));
const fileName = (path) => path.split("/").pop();
const commands = (title, lines) => lines?.length > 0 && [el("h2", {}, title), lines.map((line) => el("pre", { class: "command" }, line))];
const swatch = (colour, text) => el("span", { class: "key" }, el("i", { style: `background:${colour}` }), text);

// A small offset of hue that a name always has.
const tint = (text) => [...text.slice(0, 80)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 41, 0) - 20;
const HUES = { kernel: 212, copy: 28, nvtx: 145, api: 275, osrt: 350, held: 55, step: 170, line: 95, module: 265, operator: 35, range: 145, idle: 355 };

// Times and counts are for one step where the report is of one loop.
const perStep = (amount) => (amount == null ? null : amount / (load("report").steps ?? 1));
const launchesPerStep = (count) => Number(perStep(count).toFixed(perStep(count) < 9.5 ? 1 : 0));
const timeTitle = () => (load("report").steps ? "Each step" : "Time");
const shareOfGpuTime = (time) => (100 * time) / Math.max(load("report").gpu_time, 1);
