// Everything that the page shows is named in its address, so reloading, Back and links all work.
const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
// A bare fragment would lead out of a notebook's frame, whose base is the notebook.
const href = (state) => `${location.href.split("#")[0]}#${new URLSearchParams(Object.entries(state).filter(([, value]) => value != null && value !== ""))}`;
const link = (state, ...children) => el("a", { href: href(state) }, children);

// Notes a change that the page shows already, without a new entry in the history.
const remember = (changes) => history.replaceState(null, "", href({ ...address(), ...changes }));

function go(state) {
  history.pushState(null, "", href(state));
  render();
}

// A number in the address, which anyone may have edited.
const numberIn = (text) => (text != null && text !== "" && Number.isFinite(+text) ? +text : null);
