// The timeline: where it opens, and what the pointer and the keys do.
const GPU_KINDS = ["idle", "kernel", "copy"];

// Where gpucount held the program up for most of the run, the longest stretch of work that it left alone.
function undisturbedWindow() {
  const { rows, whole } = loadTracks(), held = rows.find((row) => row.kind === "held");
  if (!held || held.busyUntil(whole) < whole / 2) return [0, whole];
  const slices = ([start, end]) => rows.reduce((sum, row) => sum + row.after(end) - row.after(start), 0);
  const stretches = [0, ...held.ends].map((start, at) => [start, held.starts[at] ?? whole]);
  const fullest = stretches.reduce((best, it) => (slices(it) > slices(best) ? it : best));
  return fullest[1] > fullest[0] ? fullest : [0, whole];
}

// The slice that begins at the address's time: in its row, or else among the GPU's work and gaps.
function chosenSlice(state) {
  const { rows } = loadTracks(), time = numberIn(state.at), named = numberIn(state.row);
  const slices = rows.map((row, index) => ({ row: index, at: bisect(row.count, (at) => row.starts[at] >= time) }));
  const fits = ({ row, at }) => rows[row].starts[at] === time && (named == null ? GPU_KINDS.includes(rows[row].kind) : row === named);
  return slices.find(fits);
}

function firstWindow(state, chosen) {
  const { rows, step } = loadTracks(), [from, span, time] = [state.from, state.span, state.at].map(numberIn);
  if (from != null && span > 0) return [from, from + span];
  if (time == null) return step ?? undisturbedWindow();
  const length = chosen ? rows[chosen.row].ends[chosen.at] - time : 1e5;
  const room = Math.max(Math.min(20 * length, step ? (step[1] - step[0]) / 2 : Infinity), length / 4);
  return [time - room, time + length + room];
}

function describeSlice({ row, at }) {
  const { rows, names } = loadTracks(), { starts, ends } = rows[row], duration = ends[at] - starts[at], [name, kind] = names[rows[row].names[at]];
  const title = rows.slice(0, row + 1).findLast((it) => it.title).title;
  const text = `${title}: ${clip(name, 160)}. ${quantity(duration, "ns")}, from ${moment(starts[at], Math.max(duration / 10, 1))}.`;
  const target = kind === "kernel" ? has("kernels") && kernelAddress(name) : AXES.includes(kind) && has(kind) && { view: "code", axis: kind, name };
  return { text, target };
}

function timelineView(state) {
  const { rows, counters, step, whole, countersTop } = loadTracks(), height = countersTop + counters.length * TRACK + 2;
  if (!rows.length) return el("p", {}, "Nothing ran.");
  const canvas = el("canvas", { id: "timeline", tabindex: 0, role: "application", "aria-label": "Timeline", "aria-describedby": "keys", style: `height:${height}px` });
  const status = el("p", { id: "status", "aria-live": "polite" });
  let chosen = chosenSlice(state), from, span, dragged = 0, saving;
  const scale = () => span / Math.max(canvas.clientWidth - MARGIN, 1), timeAt = (x) => from + (x - MARGIN) * scale();

  function paint() {
    if (!canvas.isConnected) return;
    const [pen, width] = [canvas.getContext("2d"), canvas.clientWidth];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    const style = getComputedStyle(canvas);
    drawTracks(pen, { from, scale: scale(), width }, chosen, [style.color, style.borderColor]);
  }
  function place(start, end) {
    span = Math.min(Math.max(end - start, 200), whole);
    from = Math.min(Math.max(start, 0), whole - span);
    Object.assign(canvas.dataset, { from: Math.round(from), span: Math.round(span) });
    paint();
  }
  const save = () => canvas.isConnected &&
    remember({ ...canvas.dataset, focus: null, row: chosen?.row, at: chosen && rows[chosen.row].starts[chosen.at] });
  // Browsers limit how often the address may change, and a drag moves many times a second.
  function move(start, end, isContinuous) {
    place(start, end);
    clearTimeout(saving);
    if (isContinuous) saving = setTimeout(save, 200);
    else save();
  }
  function zoom(factor, around, isContinuous) {
    around ??= chosen ? (rows[chosen.row].starts[chosen.at] + rows[chosen.row].ends[chosen.at]) / 2 : from + span / 2;
    move(around - (around - from) * factor, around + (from + span - around) * factor, isContinuous);
  }
  function tell(slice) {
    const { text, target } = slice ? describeSlice(slice) : {};
    status.replaceChildren(el("span", {}, text ?? "Point at a slice, or choose one with the arrow keys.", target && slice === chosen && [" ", link(target, "Open")]));
  }
  function choose(slice) {
    const start = rows[slice.row].starts[slice.at], end = rows[slice.row].ends[slice.at];
    const shift = end < from || start > from + span ? start - from - span / 2 : 0;
    tell((chosen = slice));
    move(from + shift, from + shift + span, false);
  }
  function sliceAt(x, y) {
    const index = Math.floor((y - AXIS) / ROW), row = rows[index], at = row?.after(timeAt(x - 1));
    return row && x >= MARGIN && row.starts[at] <= timeAt(x + 2) ? { row: index, at } : null;
  }
  function hover({ offsetX: x, offsetY: y }) {
    const counter = counters[Math.floor((y - countersTop) / TRACK)], point = counter?.points[counter.after(timeAt(x))];
    if (counter) status.textContent = `${counter.title}: ${point?.[0] <= timeAt(x) ? quantity(point[2], counter.unit) : "not sampled here"}`;
    else tell(sliceAt(x, y) ?? chosen);
  }
  function walk(down, right) {
    const index = chosen ? Math.min(Math.max(chosen.row + down, 0), rows.length - 1) : 0, row = rows[index];
    const at = chosen && !down ? chosen.at + right : row.after(Math.max(chosen ? rows[chosen.row].starts[chosen.at] : from, from));
    choose({ row: index, at: Math.min(Math.max(at, 0), row.count - 1) });
  }
  const keys = {
    ArrowLeft: () => walk(0, -1), ArrowRight: () => walk(0, 1), ArrowUp: () => walk(-1, 0), ArrowDown: () => walk(1, 0),
    PageUp: () => move(from - span / 2, from + span / 2), PageDown: () => move(from + span / 2, from + 1.5 * span),
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2),
    Enter: () => chosen && describeSlice(chosen).target && go(describeSlice(chosen).target),
  };
  canvas.addEventListener("wheel", (event) => {
    const [zooms, shift] = [event.ctrlKey || event.metaKey, event.deltaX * scale()];
    // Plain scrolling stays the page's.
    if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (zooms) zoom(1.003 ** event.deltaY, timeAt(event.offsetX), true);
    else move(from + shift, from + span + shift, true);
  }, { passive: false });
  fill(canvas, {
    "data-focus": state.at != null ? "" : null,
    theme: paint,
    pointerdown: () => (dragged = 0),
    pointerleave: () => tell(chosen),
    pointermove: (event) => {
      if (!event.buttons) return hover(event);
      dragged += Math.abs(event.movementX);
      move(from - event.movementX * scale(), from + span - event.movementX * scale(), true);
    },
    click: ({ offsetX, offsetY }) => dragged < 4 && sliceAt(offsetX, offsetY) && choose(sliceAt(offsetX, offsetY)),
    dblclick: keys.Enter,
    keydown: (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    },
  }, []);
  new ResizeObserver(paint).observe(canvas);
  place(...firstWindow(state, chosen));
  tell(chosen);
  const button = (title, click) => el("button", { click }, title), phase = load("report").overview?.phases[0];
  return [
    phase?.steps > 1 && stepChart(phase),
    el("div", { class: "tools" }, button("Zoom in", () => zoom(0.25)), button("Zoom out", () => zoom(4)),
      step && button("A typical step", () => move(...step)), button("The whole run", () => move(0, whole))),
    status, canvas,
    el("p", { id: "keys", class: "faint" }, "Drag to move, and hold Ctrl while scrolling to zoom. The arrow keys go from slice to slice, Enter opens one, ",
      "+ and − zoom, and Page Up and Page Down move.", counters.length > 0 && " Counters were sampled only where their tracks are shaded."),
  ];
}
