// Draws the timeline's rows. It takes a search for each pixel, so its cost does not grow with the run.
const ROW = 20, TRACK = 32, AXIS = 24, MARGIN = 190;

// The first index in [0, count) for which `reached` holds.
function bisect(count, reached) {
  let low = 0, high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function unpackRow({ title, slices }, allNames) {
  const count = slices.length / 3, [starts, ends] = [0, 0].map(() => new Float64Array(count));
  const busy = new Float64Array(count + 1), names = new Uint32Array(count);
  for (let at = 0, end = 0; at < count; at++) {
    starts[at] = end + slices[3 * at];
    ends[at] = end = starts[at] + slices[3 * at + 1];
    busy[at + 1] = busy[at] + slices[3 * at + 1];
    names[at] = slices[3 * at + 2];
  }
  const after = (time) => bisect(count, (at) => ends[at] > time);
  const busyUntil = (time, at = after(time)) => busy[at] + (at < count ? Math.max(0, time - starts[at]) : 0);
  return { title, count, starts, ends, names, after, busyUntil, kind: allNames[names[0]][1] };
}

let unpacked;
function loadTracks() {
  if (unpacked) return unpacked;
  const { names, rows: packed, step } = load("timeline"), counters = load("timeline").counters.map((it) => ({ ...it })), rows = packed.map((row) => unpackRow(row, names));
  for (const counter of counters) {
    let end = 0;
    counter.points = counter.points.map(([gap, duration, value]) => [(end += gap + duration) - duration, duration, value]);
    counter.peak = counter.points.reduce((most, point) => Math.max(most, point[2]), counter.unit === "%" ? 100 : 1);
    counter.after = (time) => bisect(counter.points.length, (at) => counter.points[at][0] + counter.points[at][1] > time);
  }
  const hues = names.map(([text, kind]) => HUES[kind] + tint(kind === "idle" ? text.slice(0, 4) : text));
  const whole = rows.reduce((most, row) => Math.max(most, row.ends.at(-1)), 1);
  return (unpacked = { names, hues, rows, counters, step, whole, countersTop: AXIS + rows.length * ROW + 6 });
}

// A time with as many digits as tell it from one that is `precision` away.
function moment(time, precision) {
  const step = Math.min(Math.max(Math.floor(Math.log10(Math.max(time, 1)) / 3), 0), 3), unit = 1000 ** step;
  return `${(time / unit).toFixed(Math.max(Math.ceil(Math.log10(unit / precision) - 1e-9), 0))} ${SCALES.get("ns")[step]}`;
}

function drawRow(pen, row, top, { from, scale, width }) {
  const { names, hues } = loadTracks();
  for (let x = MARGIN; x < width; ) {
    const at = row.after(from + (x - MARGIN) * scale);
    if (at === row.count) return;
    x = Math.max(x, MARGIN + (row.starts[at] - from) / scale);
    const right = Math.min(MARGIN + (row.ends[at] - from) / scale, width), name = row.names[at];
    pen.fillStyle = `hsl(${hues[name]} 62% 73%)`;
    if (right - x >= 2) {
      pen.fillRect(x, top + 1, right - x - 0.5, ROW - 2);
      pen.fillStyle = "#10141a";
      if (right - x > 30) pen.fillText(clip(names[name][0], Math.floor((right - x) / 6.2) - 1), x + 3, top + ROW / 2, right - x - 5);
    } else {
      // Slices under a pixel are as tall as they are busy.
      const time = from + (x - MARGIN) * scale, tall = Math.max(2, ((row.busyUntil(time + scale) - row.busyUntil(time)) / scale) * (ROW - 2));
      pen.fillRect(x, top + ROW - 1 - tall, 1, tall);
    }
    x = Math.max(right + 0.01, x + 1);
  }
}

function drawCounter(pen, { points, peak, after }, bottom, { from, scale, width }, faint) {
  const [values, sampled] = [new Path2D(), new Path2D()], x = (time) => Math.max(MARGIN, MARGIN + (time - from) / scale);
  for (let at = after(from); at < points.length && x(points[at][0]) < width; at++) {
    const [start, duration, value] = points[at], tall = Math.min(value / peak, 1) * (TRACK - 5), size = x(start + duration) - x(start);
    values.rect(x(start), bottom - tall, size, tall);
    sampled.rect(x(start), bottom - TRACK + 5, size, TRACK - 5);
  }
  pen.fillStyle = "hsl(180 55% 42% / 14%)";
  pen.fill(sampled);
  pen.fillStyle = "hsl(180 55% 42%)";
  pen.fill(values);
  pen.fillStyle = faint;
  pen.fillRect(MARGIN, bottom, width, 0.4);
}

function drawTracks(pen, window, chosen, [ink, faint]) {
  const { rows, counters, countersTop } = loadTracks(), { from, scale, width } = window;
  rows.forEach((row, index) => drawRow(pen, row, AXIS + index * ROW, window));
  counters.forEach((counter, index) => {
    const bottom = countersTop + (index + 1) * TRACK;
    drawCounter(pen, counter, bottom, window, faint);
    pen.fillText(`0 to ${quantity(counter.peak, counter.unit)}`, 0, bottom - 6, MARGIN - 8);
    pen.fillStyle = ink;
    pen.fillText(counter.title, 0, bottom - 19, MARGIN - 8);
  });
  pen.fillStyle = pen.strokeStyle = ink;
  rows.forEach(({ title }, index) => pen.fillText(title, 0, AXIS + (index + 0.5) * ROW, MARGIN - 8));
  const power = 10 ** Math.floor(Math.log10(110 * scale)), tick = power * [1, 2, 5, 10].find((it) => it * power >= 110 * scale);
  for (let count = Math.ceil(from / tick), x; (x = MARGIN + (count * tick - from) / scale) < width; count++) {
    pen.fillRect(x, 2, 1, AXIS - 6);
    pen.fillText(moment(count * tick, power), x + 4, AXIS / 2 - 1);
  }
  if (!chosen) return;
  const row = rows[chosen.row], [left, right] = [row.starts, row.ends].map((times) => MARGIN + (times[chosen.at] - from) / scale);
  pen.lineWidth = 2;
  if (right >= MARGIN) pen.strokeRect(Math.max(left, MARGIN), AXIS + chosen.row * ROW, Math.max(right - Math.max(left, MARGIN), 2), ROW);
}
