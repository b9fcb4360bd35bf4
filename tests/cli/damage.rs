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
        prop_assert!(ran.status == 0 || (1..=3).contains(&ran.status) && ran.err.contains("gpucount: "), "{}: {}", ran.status, ran.err);
    }
}
