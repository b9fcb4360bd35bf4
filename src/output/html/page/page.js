// The page as a whole: its views, and which of them the address names.
const VIEWS = [
  ["diff", "Comparison", diffView, has("diff")],
  ["summary", "Summary", summaryView, has("timeline")],
  ["timeline", "Timeline", timelineView, has("timeline")],
  ["code", "Code", codeView, AXES.some(has)],
  ["roofline", "Roofline", rooflineView, has("roofline")],
  ["kernels", "Kernels", kernelsView, has("kernels")],
  ["passes", "Passes", passesView, has("kernels") && !has("timeline")],
].filter(([, , , exists]) => exists);

const pageTitle = has("diff") ? load("diff").reports.map(({ name }) => fileName(name)).join(" against ") : clip(load("report").title, 300);
const [tabs, main, box] = [el("nav", { "aria-label": "Views" }), el("main"), searchBox()];

function render() {
  const state = address(), isSearch = state.view === "search";
  const [name, title, view] = isSearch ? ["search", "Search", searchView] : VIEWS.find(([own]) => own === state.view) ?? VIEWS[0];
  tabs.replaceChildren(...VIEWS.map(([own, text]) => el("a", { href: href({ view: own }), "aria-current": own === name ? "page" : null }, text)));
  if (box.value !== (state.q ?? "")) box.value = state.q ?? "";
  document.title = `${title}: ${pageTitle}`;
  const hadFocus = document.activeElement !== box && main.childElementCount > 0;
  main.replaceChildren();
  fill(main, {}, [view(state)]);
  const target = [...main.querySelectorAll("[data-focus]")].at(-1);
  if (target) return target.focus();
  scrollTo(0, 0);
  if (hadFocus) tabs.querySelector("[aria-current]")?.focus();
}

function toggleTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  document.querySelector("canvas")?.dispatchEvent(new Event("theme"));
}

document.body.append(
  el("header", {}, el("div", {}, el("h1", {}, pageTitle), has("report") && el("p", { class: "faint" }, load("report").method)),
    el("button", { click: toggleTheme }, "Light / dark")),
  el("div", { class: "tabs" }, tabs, box), main);
addEventListener("hashchange", render);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === box) return;
  event.preventDefault();
  box.focus();
});
render();
