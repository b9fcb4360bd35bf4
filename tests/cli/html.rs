//! The HTML report in headless Chromium.

use crate::support::*;

const WATCH: &str = "<script>const errors = []; addEventListener('error', (event) => errors.push(event.message), true);
addEventListener('securitypolicyviolation', (event) => errors.push(event.blockedURI));</script><style>";

/// Runs `steps` in the page, and returns their result with any errors and requests.
fn browse(arguments: &str, steps: &str) -> String {
    let scratch = Scratch::new();
    let page = scratch
        .gpucount(&format!("{arguments} --format html"))
        .expect(0)
        .out
        .replacen("<style>", WATCH, 1);
    let report = "document.body.textContent = 'RESULT' + JSON.stringify([seen, errors, performance.getEntriesByType('resource')]) + 'END'";
    let helpers = "const all = (query) => [...document.querySelectorAll(query)], seen = [];";
    scratch.write("page.html", format!("{page}<script>{helpers} try {{ {steps} }} catch (error) {{ errors.push(error.stack) }} {report}</script>"));
    let flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let dump = scratch.shell(&format!("chromium {flags} $([ $(id -u) = 0 ] && echo --no-sandbox) --user-data-dir=profile --dump-dom file://$PWD/page.html")).expect(0).out;
    dump.rsplit("RESULT").next().unwrap().split("END").next().unwrap().into()
}

#[test]
fn the_list_sorts_searches_and_opens_a_kernel() {
    let steps = "const names = () => all('main > div:first-of-type td button').map((it) => it.textContent);
        seen.push(names()); all('th button')[0].click(); seen.push(names());
        const box = all('input')[0]; box.value = 'spin'; box.dispatchEvent(new Event('input')); seen.push(names());
        all('td button')[0].click();
        seen.push(document.activeElement.textContent, all('.finding h3')[0].textContent, all('svg').length, all('.hot').length > 0);
        all('#kernel td button').pop().click(); seen.push(all('#kernel strong')[0].textContent)";
    let expected = r#"[[["foo","spin_fma","count_threads"],["count_threads","foo","spin_fma"],["spin_fma"],"spin_fma","Compute bound",3,true,"Launch 10 alone"],[],[]]"#;
    assert_eq!(browse("report h100", steps), expected);
}

#[test]
fn timing_runs_partial_reports_and_diffs_have_pages_too() {
    assert_eq!(
        browse("report timing", "seen.push(all('h2')[0].textContent)"),
        r#"[["Kernels"],[],[]]"#
    );
    assert_eq!(
        browse("report passes-1-7", "seen.push(all('.matrix td[title=skipped]').length)"),
        "[[2],[],[]]"
    );
    assert_eq!(browse("diff h100 passes-1-7", "seen.push(all('h2').length)"), "[[3],[],[]]");
}

#[test]
fn a_roofline_that_lacks_its_counts_says_so() {
    let steps = "const plot = roofline((key) => (/^(peak|bandwidth)_/.test(key) ? 1e12 : null));
        seen.push(plot.lastChild.textContent)";
    let expected = r#"[["flop for each byte; n/a: FP64, FP32, FP16, Tensor, FP64 tensor, FP8, INT8, FP4"],[],[]]"#;
    assert_eq!(browse("report h100", steps), expected);
}

#[test]
fn the_list_marks_estimates_and_nothing_else() {
    let steps = "const marks = () => all('main > div:first-of-type td').filter((it) => it.textContent[0] === '~').length;
        seen.push(marks());
        const report = load('report'); report.kernels[0].time_is_estimate = true;
        all('main')[0].replaceChildren(el('p'), counters(report).flat().find((it) => it?.draw));
        seen.push(marks())";
    // Every share, and one mean.
    assert_eq!(browse("report h100", steps), "[[0,4],[],[]]");
}
