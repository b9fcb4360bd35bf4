//! Damaged files give a result or a message, and never a panic or a hang.

use crate::support::*;
use proptest::prelude::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_files_are_read_or_refused(
        (file, command) in prop::sample::select(&[
            ("tests/recordings/plan-format-1.yaml", "plan own/bad.yaml"),
            ("sections/Occupancy.yaml", "list sections --section-folder own"),
            ("tests/recordings/h100.gpucount", "report own/bad.yaml --format html"),
            ("tests/recordings/h100.gpucount", "report own/bad.yaml"),
            ("tests/recordings/timing.gpucount", "report own/bad.yaml --format perfetto"),
            ("tests/recordings/pass-8.gpucount", "merge -o all passes-1-7.gpucount own/bad.yaml"),
        ][..]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
        cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
    ) {
        let (scratch, mut bytes) = (Scratch::new(), std::fs::read(repository().join(file)).unwrap());
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |at| at.index(bytes.len())));
        scratch.write("own/bad.yaml", bytes);
        let ran = scratch.gpucount(command);
        // A merge of what is left may lack a pass.
        let is_refused = ran.status == 2 && ran.err.contains("bad.yaml");
        let is_read = ran.status == 0 || ran.status == 3 && ran.err.contains("still missing");
        prop_assert!(is_refused || is_read, "{}: {}", ran.status, ran.err);
    }
}

#[test]
fn a_flipped_bit_in_a_new_report_changes_nothing_or_is_said() {
    let scratch = Scratch::new();
    scratch.gpucount("merge -o good pass-8.gpucount passes-1-7.gpucount").expect(0);
    let (bytes, good) =
        (std::fs::read(scratch.path("good.gpucount")).unwrap(), scratch.report("good"));
    let mut noticed = 0;
    for at in (100..bytes.len()).step_by(bytes.len() / 60) {
        let mut bytes = bytes.clone();
        bytes[at] ^= 16;
        scratch.write("bad.gpucount", bytes);
        let ran = scratch.gpucount("report bad --format json");
        match ran.err.contains("bad.gpucount") {
            true => noticed += 1,
            false => assert_eq!(ran.expect(0).json(), good, "{at}"),
        }
    }
    assert!(noticed > 10, "{noticed}");
}

#[test]
fn a_changed_value_is_damage_and_a_table_of_ones_own_is_not() {
    let scratch = Scratch::new();
    scratch.gpucount("merge -o new pass-8.gpucount passes-1-7.gpucount").expect(0);
    let report = rusqlite::Connection::open(scratch.path("new.gpucount")).unwrap();
    let own = "CREATE TABLE mine AS SELECT 1; CREATE INDEX by_value ON value_rows (value)";
    report.execute_batch(own).unwrap();
    assert_eq!(scratch.gpucount("report new").expect(0).err, "");
    report.execute_batch("UPDATE value_rows SET value = value / 2").unwrap();
    for command in ["report new", "diff h100 new", "merge -o all new.gpucount pass-8.gpucount"] {
        scratch.gpucount(command).expect(2).says("new.gpucount").says("checksum");
    }
}

#[test]
fn a_report_that_another_tool_has_switched_to_wal_mode_still_opens() {
    let scratch = Scratch::new();
    scratch.remake("timing", "new", "");
    let before = scratch.report("new");
    let report = rusqlite::Connection::open(scratch.path("new.gpucount")).unwrap();
    report.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    drop(report);
    assert_eq!(scratch.report("new"), before);
}
