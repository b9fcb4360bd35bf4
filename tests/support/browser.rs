//! Pages in headless Chromium.

use super::Scratch;

const WATCH: &str = "<script>const errors = []; addEventListener('error', (event) => \
                     errors.push(event.message), true);
addEventListener('securitypolicyviolation', (event) => \
                     errors.push(event.blockedURI));</script><style>";

/// Runs `steps` in the page, and returns their result with any errors and requests.
pub fn browse_in(scratch: &Scratch, arguments: &str, steps: &str) -> String {
    let page = scratch
        .gpucount(&format!("{arguments} --format html"))
        .expect(0)
        .out
        .replacen("<style>", WATCH, 1);
    let report = "document.body.textContent = 'RESULT' + JSON.stringify([seen, errors, \
                  performance.getEntriesByType('resource')]) + 'END'";
    let helpers = "const all = (query) => [...document.querySelectorAll(query)], seen = [];";
    scratch.write(
        "page.html",
        format!(
            "{page}<script>{helpers} try {{ {steps} }} catch (error) {{ errors.push(error.stack) \
             }} {report}</script>"
        ),
    );
    let flags = "--headless --disable-gpu --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync";
    let dump = scratch.shell(&format!("chromium {flags} $([ $(id -u) = 0 ] && echo --no-sandbox) --user-data-dir=profile --dump-dom file://$PWD/page.html")).expect(0).out;
    dump.rsplit("RESULT").next().unwrap().split("END").next().unwrap().into()
}
