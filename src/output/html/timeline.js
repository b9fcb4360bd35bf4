// The timeline. Drawing takes a search for each pixel, so its cost does not grow with the run.
const KIND_HUES = { kernel: 212, copy: 28, nvtx: 145, api: 275, osrt: 350, held: 55 };
const ROW = 20, TRACK = 34, AXIS = 22;

// The first index in [0, count) for which `reached` holds.
function search(count, reached) {
  let low = 0, high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function unpack({ title, slices }) {
  const count = slices.length / 3, [starts, ends] = [0, 0].map(() => new Float64Array(count));
  const busy = new Float64Array(count + 1), names = new Uint32Array(count);
  for (let at = 0, end = 0; at < count; at++) {
    starts[at] = end + slices[3 * at];
    ends[at] = end = starts[at] + slices[3 * at + 1];
    busy[at + 1] = busy[at] + slices[3 * at + 1];
    names[at] = slices[3 * at + 2];
  }
  const after = (time) => search(count, (at) => ends[at] > time);
  const busyUntil = (time, at = after(time)) => busy[at] + (at < count ? Math.max(0, time - starts[at]) : 0);
  return { title, count, starts, ends, names, after, busyUntil };
}

// A canvas that follows its width on the page, and says what is under the pointer.
function picture(height, label, draw, describe) {
  const canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": label, style: `height:${height}px` });
  const status = el("p", { class: "faint status", "aria-live": "polite" });
  function paint() {
    const [pen, width] = [canvas.getContext("2d"), canvas.clientWidth];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    draw(pen, width, getComputedStyle(canvas).color);
  }
  canvas.addEventListener("pointermove", (event) => (status.textContent = describe(event.offsetX, event.offsetY) ?? ""));
  new ResizeObserver(paint).observe(canvas);
  document.addEventListener("theme", paint);
  return { canvas, status, paint };
}

function box(pen, text, hue, left, top, width) {
  pen.fillStyle = `hsl(${hue} 65% 74%)`;
  pen.fillRect(left, top + 1, Math.max(width - 0.5, 1), ROW - 2);
  pen.fillStyle = "#10141a";
  if (width > 28) pen.fillText(clip(text, Math.floor(width / 6.4) - 1), left + 3, top + ROW / 2, width - 5);
}

const tint = (text) => [...text.slice(0, 80)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 41, 0) - 20;

// The start and span of the first view. Where gpucount held the program up for most of the run, it is
// the stretch with the most slices and counters among those that were left alone.
function firstView(rows, points, held, whole) {
  if (!held || held.busyUntil(whole) < whole / 2) return [0, whole];
  const slices = ([start, span]) => rows.reduce((sum, row) => sum + row.after(start + span) - row.after(start), 0);
  const interest = ([start, span]) => slices([start, span]) * (1 + points.filter(([at]) => at >= start && at < start + span).length);
  const stretches = [0, ...held.ends].map((start, at) => [start, (held.starts[at] ?? whole) - start]);
  const fullest = stretches.reduce((best, it) => (interest(it) > interest(best) ? it : best));
  return fullest[1] > 0 ? fullest : [0, whole];
}

// `choose` gets the label of a kernel that is clicked.
function timeline(choose) {
  const { names, counters, rows: packed } = load("timeline-data"), rows = packed.map(unpack);
  if (!rows.length) return [];
  const hues = names.map(([text, kind]) => KIND_HUES[kind] + tint(text));
  const whole = rows.reduce((most, row) => Math.max(most, row.ends.at(-1)), 1);
  const peaks = counters.map(({ unit, points }) => points.reduce((most, point) => Math.max(most, point[2]), unit === "%" ? 100 : 1));
  const margin = () => Math.min(170, canvas.clientWidth / 3);
  let [from, span] = firstView(rows, counters[0]?.points ?? [], rows.find((row) => names[row.names[0]][1] === "held"), whole), dragged = 0;
  const perPixel = () => span / (canvas.clientWidth - margin());
  const timeAt = (x) => from + (x - margin()) * perPixel();
  const tracksTop = AXIS + rows.length * ROW;

  function drawRow(pen, row, top, left, width, scale) {
    for (let x = left; x < width; ) {
      const at = row.after(from + (x - left) * scale);
      if (at === row.count) return;
      x = Math.max(x, left + (row.starts[at] - from) / scale);
      const right = Math.min(left + (row.ends[at] - from) / scale, width), name = row.names[at];
      if (right - x >= 2) box(pen, names[name][0], hues[name], x, top, right - x);
      else {
        // Slices under a pixel are as tall as they are busy.
        const time = from + (x - left) * scale, tall = Math.max(2, ((row.busyUntil(time + scale) - row.busyUntil(time)) / scale) * (ROW - 2));
        pen.fillStyle = `hsl(${hues[name]} 60% 58%)`;
        pen.fillRect(x, top + ROW - 1 - tall, 1, tall);
      }
      x = Math.max(right + 0.01, x + 1);
    }
  }
  function drawCounter(pen, { points }, peak, bottom, left, scale) {
    const path = new Path2D();
    for (let at = search(points.length, (it) => points[it][0] + points[it][1] > from); at < points.length && points[at][0] < from + span; at++) {
      const [start, duration, value] = points[at], tall = Math.max(0.5, (value / peak) * (TRACK - 4));
      const x = Math.max(left, left + (start - from) / scale);
      path.rect(x, bottom - tall, left + (start + duration - from) / scale - x, tall);
    }
    pen.fillStyle = "hsl(180 55% 42%)";
    pen.fill(path);
  }
  function draw(pen, width, ink) {
    const [left, scale] = [margin(), perPixel()];
    rows.forEach((row, index) => drawRow(pen, row, AXIS + index * ROW, left, width, scale));
    counters.forEach((counter, index) => drawCounter(pen, counter, peaks[index], tracksTop + (index + 1) * TRACK, left, scale));
    pen.fillStyle = ink;
    rows.forEach(({ title }, index) => pen.fillText(title, 0, AXIS + (index + 0.5) * ROW, left - 6));
    counters.forEach(({ title }, index) => pen.fillText(title, 0, tracksTop + (index + 0.6) * TRACK, left - 6));
    const power = 10 ** Math.floor(Math.log10(110 * scale)), step = power * [1, 2, 5, 10].find((it) => it * power >= 110 * scale);
    for (let time = Math.ceil(from / step) * step, first = time; time < from + span; time += step) {
      pen.fillRect(left + (time - from) / scale, 2, 1, AXIS - 6);
      pen.fillText(time === first ? quantity(time, "ns") : `+${quantity(time - first, "ns")}`, left + (time - from) / scale + 4, AXIS / 2 - 1);
    }
  }
  function sliceAt(x, y) {
    const row = rows[Math.floor((y - AXIS) / ROW)], at = row?.after(timeAt(x - 1));
    return row && x >= margin() && row.starts[at] <= timeAt(x + 2) ? { name: names[row.names[at]], start: row.starts[at], end: row.ends[at] } : null;
  }
  function describe(x, y) {
    const slice = sliceAt(x, y), counter = counters[Math.floor((y - tracksTop) / TRACK)];
    if (slice) return `${quantity(slice.end - slice.start, "ns")} at ${quantity(slice.start, "ns")}: ${clip(slice.name[0], 140)}`;
    const point = counter?.points[search(counter.points.length, (at) => counter.points[at][0] + counter.points[at][1] > timeAt(x))];
    return counter && `${counter.title}: ${point?.[0] <= timeAt(x) ? quantity(point[2], counter.unit) : "not sampled here"}`;
  }
  const { canvas, status, paint } = picture(tracksTop + counters.length * TRACK + 2, "Timeline", draw, describe);
  function move(factor, pixels, around = from + span / 2) {
    const next = Math.min(Math.max(span * factor, 200), whole);
    from = Math.min(Math.max(around - ((around - from) * next) / span + pixels * perPixel(), 0), whole - next);
    span = next;
    canvas.dataset.span = span;
    paint();
  }
  const keys = { "+": [0.5, 0], "=": [0.5, 0], "-": [2, 0], ArrowLeft: [1, -150], ArrowRight: [1, 150] };
  canvas.addEventListener("wheel", (event) => (event.preventDefault(), move(1.003 ** event.deltaY, event.deltaX, timeAt(event.offsetX))), { passive: false });
  fill(canvas, {
    id: "timeline",
    pointerdown: () => (dragged = 0),
    pointermove: (event) => event.buttons && ((dragged += Math.abs(event.movementX)), move(1, -event.movementX)),
    keydown: (event) => keys[event.key] && move(...keys[event.key]),
    click: (event) => {
      const name = sliceAt(event.offsetX, event.offsetY)?.name;
      if (dragged < 4 && name?.[1] === "kernel") choose?.(name[0]);
    },
  }, []);
  const zoom = (title, factor) => el("button", { click: () => move(factor, 0) }, title);
  return [el("h2", {}, "Timeline"), el("div", { class: "tools" }, zoom("Zoom in", 0.25), zoom("Zoom out", 4), zoom("All", Infinity),
    el("span", { class: "faint" }, `Scroll to zoom, and drag to move.${choose ? " Click a kernel for its sections." : ""}`)), el("div", { class: "tall" }, canvas), status];
}
