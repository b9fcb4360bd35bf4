// A flame graph of where GPU time was launched from, with the kernels as its leaves.
const DEEPEST_SHOWN = 14;

function flameGraph(report, choose) {
  const axes = ["operator", "module", "line", "range"].filter((axis) => report.trees?.[axis].length);
  if (!axes.length) return [];
  const depthOf = (node) => 1 + node.children.reduce((most, child) => Math.max(most, depthOf(child)), node.kernels?.length ? 1 : 0);
  const holder = el("div"), buttons = axes.map((axis) => el("button", { click: () => show(axis) }, `By ${axis}`));
  const short = (name) => name.replace(/^\/.*\//, "");

  function show(axis) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", axes[index] === axis));
    const children = report.trees[axis], sum = (key) => children.reduce((total, child) => total + child[key], 0);
    const root = { name: "all", children, steady_time: report.steady_gpu_time };
    if (root.steady_time > 1.001 * sum("steady_time")) {
      root.children = [...children, { name: "(unattributed)", children: [], steady_time: root.steady_time - sum("steady_time") }];
    }
    let path = [root], boxes = [];
    function draw(pen, width) {
      boxes = [];
      function place(trail, left, size, depth) {
        const node = trail.at(-1);
        if (size < 1 || depth >= DEEPEST_SHOWN) return;
        boxes.push({ trail, left, size, depth });
        box(pen, short(node.name), (node.isKernel ? 212 : 32) + tint(node.name), left, depth * ROW, size);
        const leaves = (node.kernels ?? []).map(([name, time]) => ({ name, steady_time: time, children: [], isKernel: true }));
        for (const child of [...node.children, ...leaves]) {
          const part = (size * child.steady_time) / node.steady_time || 0;
          place([...trail, child], left, part, depth + 1);
          left += part;
        }
      }
      place(path, 0, width, 0);
    }
    const at = (x, y) => boxes.find(({ left, size, depth }) => depth === Math.floor(y / ROW) && x >= left && x < left + size)?.trail;
    const describe = (x, y) => {
      const node = at(x, y)?.at(-1);
      return node && `${quantity((100 * node.steady_time) / root.steady_time, "%")}, ${quantity(node.steady_time, "ns")}: ${clip(node.name, 160)}`;
    };
    const { canvas, status, paint } = picture(Math.min(depthOf(root), DEEPEST_SHOWN) * ROW, `GPU time by ${axis}`, draw, describe);
    fill(canvas, { id: "flame", click: (event) => {
      const trail = at(event.offsetX, event.offsetY);
      if (!trail) return;
      if (trail.at(-1).isKernel) return choose?.(trail.at(-1).name);
      path = trail === path && path.length > 1 ? path.slice(0, -1) : trail;
      paint();
    } }, []);
    const time = (title, key) => ({ title, unit: "ns", value: (row) => row[key] });
    const list = report[`${axis}s`].some((row) => "own_time" in row) && table([
      { title: "Name", value: (row) => row.name, show: (row) => el("span", { class: "name", title: row.name }, clip(short(row.name), 120)) },
      { title: "Launches", unit: "", value: (row) => row.count }, time("Own, with any warm-up", "own_time"), time("Inclusive", "inclusive_time"),
    ], report[`${axis}s`], { search: (row) => row.name, page: 8 });
    holder.replaceChildren(canvas, status, list || "");
  }
  show(axes[0]);
  return [el("h2", {}, "Where the work was launched from"),
    el("div", { class: "tools" }, buttons, el("span", { class: "faint" }, "Click a box to widen it, and the top one to go back.")), holder];
}
