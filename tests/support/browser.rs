//! Pages in headless Chromium.

use super::Scratch;
use serde_json::Value;

const WATCH: &str = r#"<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message), true);
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
</script><style>"#;

const HELPERS: &str = r##"
const all = (query) => [...document.querySelectorAll(query)], seen = [];
const texts = (query) => all(query).map((it) => it.textContent);
const named = (query, text) => all(query).find((it) => it.textContent.includes(text));
const navigating = (act) => new Promise((done) => (addEventListener("hashchange", done, { once: true }), act()));
const follow = (link) => navigating(() => link.click());
const back = () => navigating(() => history.back());
const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
const type = (text) => Object.assign(document.activeElement, { value: text }).dispatchEvent(new Event("input"));
"##;

const FINISH: &str = r#"document.body.textContent =
  "RESULT" + JSON.stringify([seen, errors, performance.getEntriesByType("resource")]) + "END""#;

/// Opens the page of a command at an address, 800 pixels wide, and returns what `steps` push to
/// `seen`. The page must have no error and make no request.
#[track_caller]
pub fn browse_in(scratch: &Scratch, arguments: &str, address: &str, steps: &str) -> Value {
    let page = scratch.gpucount(&format!("{arguments} --format html")).expect(0).out;
    let page = page.replacen("<style>", WATCH, 1);
    let script = format!(
        "{HELPERS} (async () => {{ {steps} }})().catch((error) => errors.push(error.stack)).then(() => {FINISH})"
    );
    scratch.write("page.html", format!("{page}<script>{script}</script>"));
    let flags = "--headless --disable-gpu --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --window-size=800,900 \
                 --disable-features=IsolateSandboxedIframes --virtual-time-budget=60000 \
                 $([ $(id -u) = 0 ] && echo --no-sandbox)";
    let command = format!(
        "chromium {flags} --user-data-dir=profile --dump-dom \"file://$PWD/page.html\"'#{address}'"
    );
    let dump = scratch.shell(&command).expect(0).out;
    let result = dump.rsplit("RESULT").next().unwrap().split("END").next().unwrap();
    let [seen, errors, requests]: [Value; 3] =
        serde_json::from_str(result).unwrap_or_else(|_| panic!("the steps did not end"));
    assert_eq!([errors, requests], [Value::Array(Vec::new()), Value::Array(Vec::new())]);
    seen
}
