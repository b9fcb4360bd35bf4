//! The HTML report in headless Chromium, on recordings of real programs.

use crate::support::*;
use serde_json::{Value, json};

#[track_caller]
fn browse(arguments: &str, address: &str, steps: &str) -> Value {
    browser::browse_in(&Scratch::new(), arguments, address, steps)
}

#[test]
fn it_opens_on_the_answer_and_a_finding_leads_to_its_gap() {
    let report = format!(
        "report steps-allocator --source-folders {}/tests/workloads",
        repository().display()
    );
    let steps = r#"
        seen.push(texts(".figures strong")[0], texts(".finding h3"), texts(".blamed .code")[0].includes("adam.step()"));
        await follow(named(".finding a", "timeline"));
        seen.push(document.activeElement.id, texts("[id=status]")[0].includes("Allocating or freeing memory, before habits.py:54"));"#;
    let finding = "1. Memory is allocated and freed in every step";
    assert_eq!(
        browse(&report, "", steps),
        json!(["at most 23.49 ms", [finding], true, "timeline", true])
    );
}

#[test]
fn every_view_shows_the_totals_of_the_text() {
    let steps = r#"
        const row = (name) => [...named("main tbody tr", name).cells].slice(1, 3).map((it) => it.textContent);
        const kernel = () => row("coopA_bias_TNT");
        seen.push(named("[id=portions] li", "aten::linear").lastChild.textContent.split(",")[0], kernel());
        const { portions, phases } = load("report").overview;
        seen.push(Math.round(perStep(portions.reduce((sum, it) => sum + it.time, 0)) / phases[0].step_time * 1000));
        await follow(named("[id=portions] a", "aten::linear"));
        seen.push(row("aten::linear"), all("[id=flame] a")[0].title);
        await follow(named("nav a", "Kernels"));
        seen.push(kernel());"#;
    let (kernel, operator) = (json!(["16.5%", "1.75 ms"]), json!(["53.4%", "5.65 ms"]));
    let flame = "aten::linear: 5.65 ms, 53.4% of the GPU time";
    assert_eq!(
        browse("report steps-allocator", "", steps),
        json!(["5.65 ms", kernel, 1000, operator, flame, kernel])
    );
    let text = Scratch::new().gpucount("report steps-allocator").expect(0);
    text.says("16.5% 1.75 ms").says("53.4% 5.65 ms");
}

#[test]
fn an_address_brings_its_view_back_and_so_does_the_back_button() {
    let steps = r#"
        const shown = () => [all("nav [aria-current]")[0].textContent, all("canvas")[0]?.dataset.span ?? texts("main td a")[0]];
        const canvas = () => all("canvas")[0].dataset, [start, end] = load("timeline").step;
        seen.push(canvas().from == start && canvas().span == end - start);
        named("button", "Zoom in").click();
        const zoomed = shown();
        await follow(named("nav a", "Kernels"));
        named("th button", "Kernel").click();
        seen.push(shown(), location.hash);
        await back();
        seen.push(`${shown()}` === `${zoomed}`, zoomed[1] == Math.round((end - start) / 4));"#;
    let first = "GammaBetaBackwardCUDAKernelTemplate";
    assert_eq!(
        browse("report overview", "view=timeline", steps),
        json!([true, ["Kernels", first], "#view=kernels&amp;sort=Kernel", true, true])
    );
    let steps = r#"seen.push(texts("main td a")[0], texts("[id=kernel] h2")[0])"#;
    let pasted = browse("report overview", "view=kernels&sort=Kernel&kernel=3", steps);
    assert_eq!(pasted, json!([first, "reduce_kernel&lt;sum&gt;"]));
}

#[test]
fn one_search_finds_every_kind_of_name_by_keyboard() {
    let steps = r#"
        const kinds = (query) => (type(query), [...new Set(texts("main td:nth-child(2)"))].sort());
        press("/");
        seen.push(kinds("  NORM "), kinds("model.py:12"), kinds("no such name"), texts("main p")[0]);
        type("up 1."); press("Enter");
        await follow(document.activeElement);
        seen.push(location.hash, document.activeElement.textContent);
        await back();
        seen.push(all("input")[0].value, all("input").length);"#;
    let address = "#view=code&amp;axis=module&amp;name=1.up";
    assert_eq!(
        browse("report overview", "", steps),
        json!([
            ["kernel", "module", "operator"],
            ["line"],
            [],
            "Nothing matches.",
            address,
            "1.up",
            "up 1.",
            1
        ])
    );
}

#[test]
fn the_keyboard_reads_the_timeline_and_the_flame_graph_and_the_wheel_scrolls() {
    let steps = r#"
        const canvas = all("canvas")[0], row = () => texts("[id=status]")[0].split(":")[0];
        const wheel = (ctrlKey) => canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 100, ctrlKey, cancelable: true }));
        seen.push(wheel(false), wheel(true));
        canvas.focus();
        seen.push([1, 2, 3, 4, 5, 6].map(() => (press("ArrowDown"), row())));
        press("ArrowUp"); press("ArrowUp"); press("ArrowRight"); press("Enter");
        seen.push(address().axis, address().name.startsWith("aten::"));
        go({ view: "code", axis: "module" });
        all("[id=flame] a")[0].focus();
        seen.push(["ArrowDown", "ArrowDown", "ArrowRight"].map((key) => (press(key), document.activeElement.textContent)));"#;
    let rows =
        ["Steps", "Lines", "Modules", "Operators", "GPU 0 stream 7", "Host, while the GPU idles"];
    assert_eq!(
        browse("report overview", "view=timeline", steps),
        json!([true, false, rows, "operator", true, ["Sequential", "1", "0"]])
    );
}

#[test]
fn the_slowest_step_is_a_link_to_its_place() {
    let steps = r#"
        await follow(all("figcaption a")[0]);
        all("canvas")[0].focus(); press("ArrowDown");
        seen.push(texts("[id=status]")[0].split(",")[0]);"#;
    assert_eq!(browse("report steps-recompiles", "", steps), json!(["Steps: Step 351. 50.23 ms"]));
}

#[test]
fn a_models_roofline_has_a_dot_for_each_shape_and_an_address() {
    let scratch = Scratch::new();
    scratch.unpack("gpt");
    let steps = r#"
        const dots = texts("circle title"), head = "aten::mm float32[8192, 768], float32[768, 50257]";
        seen.push(texts(".plots h3"), dots.length > 30, dots.some((it) => it.startsWith(head)));
        await follow(named("main tbody tr", "[768, 50257]").querySelector("a"));
        seen.push(document.activeElement.textContent, all("circle.chosen").length);
        seen.push(document.documentElement.scrollWidth <= innerWidth);"#;
    let titles = ["Operators that compute", "Operators that only move memory"];
    assert_eq!(
        browser::browse_in(&scratch, "report gpt", "view=roofline", steps),
        json!([titles, true, true, "aten::mm float32[8192, 768], float32[768, 50257]", 1, true])
    );
}

#[test]
fn quiet_steps_are_numbered_in_the_chart_and_ranks_have_a_table() {
    let scratch = Scratch::new();
    ["collections", "uneven-host"].iter().for_each(|it| scratch.unpack(it));
    let steps = r#"
        const step = texts("figcaption a")[0].split(" ")[1];
        seen.push(texts("figcaption")[0].split(",")[0]);
        await follow(all("figcaption a")[0]);
        all("canvas")[0].focus(); press("ArrowDown");
        seen.push(texts("[id=status]")[0].includes(`Step ${step} (quiet`));"#;
    assert_eq!(
        browser::browse_in(&scratch, "report collections", "", steps),
        json!(["Steps 1 to 410", true])
    );
    let steps = r#"seen.push([...all("main tbody tr")[0].cells].map((it) => it.textContent))"#;
    let row = ["0", "host", "28.60 ms", "643.56 us", "20.74 ms", "2.02 ms"];
    assert_eq!(browser::browse_in(&scratch, "report uneven-host", "", steps), json!([row]));
}

#[test]
fn every_view_of_every_kind_of_report_fits_800_pixels_whatever_the_address() {
    let steps = r#"
        const junk = { kernel: "x", launch: -1, axis: "__proto__", name: "?", from: "1e999", at: 5, row: 99, sort: "-" };
        for (const [view] of [...VIEWS, ["search"], ["nowhere"]]) {
          for (const state of [{ view }, { view, ...junk }]) {
            go(state);
            const boxes = [document.documentElement, ...all(".scroll:has(.list)")];
            if (boxes.some((it) => it.scrollWidth > it.clientWidth) || /undefined|NaN|null|false/.test(main.innerText)) seen.push(state);
          }
        }"#;
    let reports =
        ["overview", "steps-phases", "steps-once", "sampled", "timing", "faults", "passes-1-7"];
    for command in
        reports.map(|it| format!("report {it}")).iter().chain([&"diff faults more-faults".into()])
    {
        assert_eq!(browse(command, "", steps), json!([]), "{command}");
    }
}

#[test]
fn a_diff_names_its_reports_and_leads_with_the_verdict() {
    let steps = r#"
        seen.push(texts("h1")[0], main.firstChild.textContent.split(", ")[1], all("table").length);
        named("th button", "Change").click();
        await follow(all("main td a")[0]);
        seen.push(document.activeElement.textContent, texts("main p.ok")[0]);"#;
    let arguments = "diff faults faults --match banks=banks_fixed --match strided=strided_fixed";
    assert_eq!(
        browse(arguments, "", steps),
        json!([
            "faults.gpucount against faults.gpucount",
            "15 times faster.",
            2,
            "strided against strided_fixed",
            "Gone: Uncoalesced global access"
        ])
    );
}

#[test]
fn a_kernel_has_its_findings_charts_and_launches() {
    let steps = r#"
        await follow(named("main td a", "spin_fma"));
        seen.push(document.activeElement.textContent, texts(".finding h3")[0], all("svg").length, all(".hot").length > 0);
        await follow(all("[id=kernel] td a").pop());
        seen.push(document.activeElement.textContent);"#;
    assert_eq!(
        browse("report h100", "", steps),
        json!(["spin_fma", "Compute bound", 3, true, "Launch 10 alone. "])
    );
}

#[test]
fn a_missing_pass_is_announced_and_shown() {
    let steps =
        r#"await follow(all("p.warn a")[0]); seen.push(all(".matrix td[title=skipped]").length)"#;
    assert_eq!(browse("report passes-1-7", "", steps), json!([2]));
}

#[test]
fn a_roofline_that_lacks_its_counts_says_so() {
    let steps = r#"
        const plot = roofline((key) => (/^(peak|bandwidth)_/.test(key) ? 1e12 : null));
        seen.push(plot.lastChild.textContent)"#;
    let legend = "flop for each byte; n/a: FP64, FP32, FP16, Tensor, FP64 tensor, FP8, INT8, FP4";
    assert_eq!(browse("report h100", "", steps), json!([legend]));
}

#[test]
fn the_list_marks_estimates_and_nothing_else() {
    let steps = r#"
        const marks = () => texts("main > div:first-of-type td").filter((text) => text[0] === "~").length;
        seen.push(marks());
        load("kernels")[0][4] = load("layout").shares_are_estimates = true;
        render();
        seen.push(marks())"#;
    // Every share, and one mean.
    assert_eq!(browse("report h100", "", steps), json!([0, 4]));
}

#[test]
fn a_finding_leads_to_its_line_which_alone_is_marked() {
    let steps = r#"
        await follow(named("main td a", "banks"));
        await follow(all(".finding a")[0]);
        seen.push(texts(".finding a")[0], document.activeElement.textContent.includes("fault when WIDTH"));
        seen.push(texts(".blamed td:first-child"), all(".source .code")[0].clientWidth > 280)"#;
    assert_eq!(browse("report faults", "", steps), json!(["faults.cu:22", true, ["22"], true]));
}

#[test]
fn links_and_search_work_inside_a_notebooks_frame() {
    let steps = r#"
        const probe = `
          addEventListener("hashchange", () => {
            const view = document.title;
            go({ view: "search", q: "relu" }); remember({ sort: "Name" });
            parent.postMessage([view.split(":")[0], location.hash], "*");
          });
          document.querySelectorAll("nav a")[1].click();`;
        const scripts = [...document.scripts].slice(1, -1).map((script) => script.outerHTML).join("");
        const answer = new Promise((done) => addEventListener("message", done));
        main.append(el("iframe", { sandbox: "allow-scripts", srcdoc: `<body>${scripts}<script>${probe}<\/script>` }));
        seen.push(...(await answer).data);"#;
    let address = "#view=search&amp;q=relu&amp;sort=Name";
    assert_eq!(browse("report overview", "", steps), json!(["Timeline", address]));
}
