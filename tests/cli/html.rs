//! The HTML report in headless Chromium.

use crate::support::*;

fn browse(arguments: &str, steps: &str) -> String {
    browser::browse_in(&Scratch::new(), arguments, steps)
}

#[test]
fn the_list_sorts_searches_and_opens_a_kernel() {
    let steps = "const names = () => all('main > div:first-of-type td button').map((it) => \
                 it.textContent);
        seen.push(names()); all('th button')[0].click(); seen.push(names());
        const box = all('input')[0]; box.value = 'spin'; box.dispatchEvent(new Event('input')); \
                 seen.push(names());
        all('td button')[0].click();
        seen.push(document.activeElement.textContent, all('.finding h3')[0].textContent, \
                 all('svg').length, all('.hot').length > 0);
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
    let steps = "const marks = () => all('main > div:first-of-type td').filter((it) => \
                 it.textContent[0] === '~').length;
        seen.push(marks());
        const report = load('report'); report.kernels[0].time_is_estimate = true;
        all('main')[0].replaceChildren(el('p'), counters(report).flat().find((it) => it?.draw));
        seen.push(marks())";
    // Every share, and one mean.
    assert_eq!(browse("report h100", steps), "[[0,4],[],[]]");
}

#[test]
fn a_finding_leads_to_its_line() {
    let steps = "all('td button').find((it) => it.textContent === 'banks').click(); all('.finding \
                 a')[0].click();
        seen.push(all('.finding a')[0].textContent, \
                 document.activeElement.textContent.includes('fault when WIDTH'))";
    assert_eq!(browse("report faults", steps), r#"[["faults.cu:22",true],[],[]]"#);
}
