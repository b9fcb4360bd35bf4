//! Asking a saved report for a part of its time, or for the answer alone.

use crate::support::*;

#[test]
fn a_part_of_the_run_has_its_own_totals_and_steps() {
    let scratch = Scratch::new();
    let count = |flags: &str| {
        let report = scratch.report(&format!("steps-phases {flags}"));
        list(&report["kernels"]).iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>()
    };
    let (early, late) = (count("--to 2"), count("--from 2"));
    assert!(early > 0 && late > 0 && early + late == count(""), "{early} {late}");
    assert_eq!(count("--from 2 -c 7"), 7);
    let part = scratch.report("steps-recompiles --from 1.9 --to 2");
    assert_eq!(part["phases"][0]["steps"], 84);
    assert_eq!(part["notes"][0], "This is only the part of the run from 1.90 s until 2.00 s.");
    scratch.gpucount("report timing --from 1000").expect(4);
    for flags in ["--from 2 --to 1", "--from=-1", "--to nan"] {
        scratch.gpucount(&format!("report timing {flags}")).expect(2).says("--from and --to");
    }
}

#[test]
fn a_brief_has_the_answer_in_under_four_kilobytes() {
    let scratch = Scratch::new();
    for report in
        ["steps-allocator", "steps-phases", "overview", "sampled", "faults", "timing", "pass-8"]
    {
        for format in ["text", "json"] {
            let ran =
                scratch.gpucount(&format!("report {report} --brief --format {format}")).expect(0);
            assert!((150..4000).contains(&ran.out.len()), "{report}: {}", ran.out);
        }
    }
    let (brief, whole) =
        (scratch.report("steps-allocator --brief"), scratch.report("steps-allocator"));
    assert!(brief["phases"] == whole["phases"] && brief["findings"][0]["id"] == "allocation");
    assert_eq!(brief["findings"][0]["gain"], whole["findings"][0]["gain"]);
    assert_eq!(list(&brief["commands"]).len(), 3);
    let first = &scratch.report("faults --brief")["findings"][0];
    assert!(first["kernel"] == "contend" && first["line"] == 41, "{first}");
    scratch.gpucount("report faults --brief --format html").expect(2).says("text or JSON");
}

#[test]
fn a_brief_stays_small_whatever_the_report_holds() {
    let scratch = Scratch::new();
    let wordy = "
        INSERT INTO notes SELECT id || replace(hex(zeroblob(900)), '0', '語') FROM labels;
        UPDATE meta SET value = json_set(value, '$.command[1]', hex(zeroblob(9000))) WHERE key = 'info'";
    scratch.remake("faults", "wordy", wordy);
    for format in ["text", "json"] {
        let ran = scratch.gpucount(&format!("report wordy --set basic --brief --format {format}"));
        assert!(ran.expect(0).out.len() < 4000);
    }
    assert_eq!(scratch.report("wordy --brief")["is_cut"], true);
}
