//! Reports built from passes that were recorded on an H100, with NVIDIA's real evaluator.

use super::ingest::Origin;
use super::{Info, Report, ReportWriter, Status};
use crate::agent::collect::timeline::Timeline;
use crate::agent::state::sites::Sites;
use crate::config::Tracing;
use crate::document::Document;
use crate::journal::{LaunchId, Mode, Reader, Record, Shape, Writer};
use crate::nvidia::activity_records::decode;
use crate::nvperf::tests::host;
use crate::output::{self, Format, Options, Page};
use crate::selection::Selection;
use crate::supervisor::recover;
use crate::trace::Trace;
use crate::trace::values::{Reading, Value};
use proptest::prelude::*;
use std::path::Path;

fn recording(name: &str) -> Report {
    Report::open(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{name}.gpucount")),
    )
    .unwrap()
}

fn shape(kernel: u64) -> Shape {
    Shape { kernel, grid: [1; 3], block: [32, 1, 1], ..Shape::default() }
}

/// The records of three launches, and those of each of their eight passes.
fn records(names: [&str; 3]) -> (Vec<Record>, Vec<Record>) {
    let id = |kernel: u64| LaunchId { shape: shape(kernel).key(), occurrence: 0 };
    let mut rows = vec![Record::Hello { pid: 7, name: "loop".into(), rank: String::new() }];
    for (name, key) in names.into_iter().zip(0..) {
        rows.push(Record::Kernel { key, mangled: name.into(), module: 1 });
        rows.push(Record::Shape { shape: shape(key), resident_blocks: None });
        rows.push(Record::Launch {
            id: id(key),
            context: 1,
            stream: 7,
            correlation: 0,
            time: 0,
            mode: Mode::Kernel,
        });
    }
    let sql = "SELECT pass, data FROM launch_passes p JOIN images i ON i.id = p.image WHERE \
               launch = 0 ORDER BY pass";
    let images = ["passes-1-7", "pass-8"]
        .into_iter()
        .flat_map(|name| recording(name).rows::<(u32, Vec<u8>)>(sql, ()).unwrap());
    // Each launch follows the kernel that empties the cache.
    let ranges: Vec<_> = (0..3).flat_map(|kernel| [None, Some(id(kernel))]).collect();
    (
        rows,
        images
            .map(|(pass, image)| Record::Counters {
                passes: vec![pass],
                ranges: ranges.clone(),
                image,
            })
            .collect(),
    )
}

const KERNELS: [&str; 3] = ["foo", "spin_fma", "count_threads"];

fn empty() -> ReportWriter {
    let recorded = recording("pass-8");
    let mut report = ReportWriter::create(":memory:".as_ref(), recorded.info).unwrap();
    report.set_plan(recorded.plan, recorded.layout).unwrap();
    report
}

fn filled(mut report: ReportWriter, records: impl IntoIterator<Item = Record>) -> ReportWriter {
    let mut origin = Origin::new(report.process("loop#0", 7, "loop", "host").unwrap());
    records.into_iter().for_each(|record| report.ingest(&mut origin, record).unwrap());
    report
}

fn evaluated(records: impl IntoIterator<Item = Record>) -> ReportWriter {
    let mut report = filled(empty(), records);
    report.evaluate_all(&mut host()).unwrap();
    report
}

fn readings(report: &Report) -> Vec<(String, Value)> {
    let (trace, mut all) = (Trace::new(report).unwrap(), Vec::new());
    trace
        .each_launch(|launch| {
            all.extend(
                report
                    .layout
                    .keys()
                    .into_iter()
                    .map(|key| (key.to_owned(), trace.values(&launch).get(key))),
            );
            Ok(())
        })
        .unwrap();
    all
}

fn rendered(report: &Report, format: Format, page: Page) -> String {
    written(report, Options { format, page, ..Options::default() })
}

fn written(report: &Report, options: Options) -> String {
    let mut bytes = Vec::new();
    let trace = Trace::new(report).unwrap();
    output::write(&Document::new(&trace, &options.choices).unwrap(), &options, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn for_every_subset_of_passes_each_value_is_the_full_reports_or_absent() {
    let (rows, passes) = records(KERNELS);
    let full = readings(&evaluated(rows.iter().chain(&passes).cloned()));
    assert!(full.iter().all(|(_, value)| value.number().is_some()));
    assert!(
        full.iter()
            .any(|(key, value)| key.ends_with("op_ld.sum") && value.number() == Some(1_048_576.0))
    );
    for subset in 0..255_u32 {
        let kept = |pass: &u32| subset >> (pass - 1) & 1 == 1;
        let report = evaluated(
            rows.iter()
                .chain(passes.iter().zip(1..).filter(|(_, pass)| kept(pass)).map(|it| it.0))
                .cloned(),
        );
        let values = readings(&report);
        assert_eq!(values.len(), full.len());
        for ((key, value), (_, whole)) in values.iter().zip(&full) {
            match (&value.reading, whole.passes.iter().all(kept)) {
                (_, true) => assert_eq!(value, whole),
                (Reading::Missing(reason), false) => {
                    assert!(reason.starts_with("pass") && value.passes == whole.passes)
                }
                // Every pass has the duration, and gives its own.
                (_, false) => {
                    let sql = "SELECT 1 FROM launch_passes WHERE pass = ? AND duration = ?";
                    assert_eq!(key, crate::plan::DURATION);
                    assert!(
                        report
                            .one::<i64>(sql, (value.passes[0], value.number()))
                            .unwrap()
                            .is_some()
                    );
                }
            }
        }
    }
}

#[test]
fn a_pass_that_holds_another_passes_data_is_dropped_and_gives_no_throughput() {
    let (rows, mut passes) = records(KERNELS);
    let Record::Counters { ranges, image, .. } = passes[2].clone() else { unreachable!() };
    passes[1] = Record::Counters { passes: vec![2], ranges, image };
    let report = evaluated(rows.into_iter().chain(passes));
    assert_eq!(report.pass_summaries().unwrap()[1].status, Status::Failed);
    assert!(
        readings(&report)
            .iter()
            .all(|(_, value)| value.number().is_some() != value.passes.contains(&2))
    );
}

#[test]
fn a_batch_takes_one_large_image_even_if_that_holds_every_pass() {
    let (rows, passes) = records(KERNELS);
    let Record::Counters { ranges, image, .. } = &passes[0] else { unreachable!() };
    let mut image = crate::journal::decompress(image).unwrap();
    image.resize(65 << 20, 0);
    let image = crate::journal::compress(&image).unwrap();
    let whole = ranges.iter().flatten().map(|&launch| Record::Counters {
        passes: (1..=8).collect(),
        ranges: vec![Some(launch)],
        image: image.clone(),
    });
    let mut report = filled(empty(), rows.into_iter().chain(whole));
    assert!(report.evaluate_ready(&mut host()).unwrap());
    let waiting = report.one::<i64>("SELECT count(*) FROM launch_rows WHERE state = 1", ());
    assert_eq!(waiting.unwrap(), Some(2));
}

#[test]
fn a_summarys_ratio_comes_from_the_sum_of_its_launches() {
    let (mut rows, passes) = records(KERNELS);
    let mut report = filled(empty(), rows.drain(..).chain(passes));
    report.run("UPDATE shapes SET kernel = 1", ()).unwrap();
    report.evaluate_all(&mut host()).unwrap();
    let (key, each) = ("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", readings(&report));
    let numbers = |name: &str| {
        each.iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.number().unwrap())
            .collect::<Vec<_>>()
    };
    let (shares, times) = (numbers(key), numbers(crate::plan::DURATION));
    let weighted = shares.iter().zip(&times).map(|(share, time)| share * time).sum::<f64>()
        / times.iter().sum::<f64>();
    let trace = Trace::new(&report).unwrap();
    let summed = trace.group_values(&trace.groups().unwrap()[0]).get(key).number().unwrap();
    assert!(
        (summed - weighted).abs() < 1.0 && (summed - shares.iter().sum::<f64>() / 3.0).abs() > 5.0,
        "{summed} {weighted}"
    );
}

#[test]
fn a_summary_says_when_a_value_is_from_only_some_launches() {
    let summary = |lost: i64, format: Format| {
        let (rows, passes) = records(KERNELS);
        let mut report = filled(empty(), rows.into_iter().chain(passes));
        report.run("UPDATE shapes SET kernel = 1", ()).unwrap();
        report.run("DELETE FROM launch_passes WHERE launch < ? AND pass = 8", (lost,)).unwrap();
        report.evaluate_all(&mut host()).unwrap();
        written(&report, Options { format, per_kernel: Some(true), ..Options::default() })
    };
    assert!(summary(0, Format::Csv).contains(r#""3","no""#));
    assert!(summary(1, Format::Csv).contains(r#""3","partial""#));
    let (whole, partial) = (summary(0, Format::Text), summary(1, Format::Text));
    for mark in ["foo (!)", "only part of its launches", "2 of 3 launches"] {
        assert!(partial.contains(mark) && !whole.contains(mark), "{mark}: {partial}");
    }
}

#[test]
fn shares_are_estimates_when_another_kernel_has_no_duration() {
    let (rows, passes) = records(KERNELS);
    let report = evaluated(rows.into_iter().chain(passes));
    let marks = || {
        written(&report, Options { per_kernel: Some(true), ..Options::default() })
            .matches('~')
            .count()
    };
    assert_eq!(marks(), 0);
    report.run("DELETE FROM launch_passes WHERE launch = 0", ()).unwrap();
    assert_eq!(marks(), 2);
}

#[test]
fn a_launch_with_no_pass_has_no_duration_in_the_timeline() {
    let trace = rendered(&filled(empty(), records(KERNELS).0), Format::Perfetto, Page::Details);
    assert!(trace.matches(r#""ph":"i""#).count() == 3 && !trace.contains(r#""dur""#), "{trace}");
}

/// A run's folder with one journal, and where each record in it ends.
fn journal(records: &[Record]) -> (tempfile::TempDir, std::path::PathBuf, Vec<u64>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("run")).unwrap();
    let path = folder.path().join("run/1.journal");
    let mut writer = Writer::create(&path).unwrap();
    let ends = records
        .iter()
        .map(|record| writer.append(record).map(|()| path.metadata().unwrap().len()).unwrap())
        .collect();
    (folder, path, ends)
}

#[test]
fn a_journal_cut_at_any_byte_gives_a_report_of_its_whole_records() {
    let (rows, passes) = records(KERNELS);
    let all = [&rows[..], &passes[..2]].concat();
    let (folder, path, ends) = journal(&all);
    let file = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
    for length in (0..=ends[ends.len() - 1]).rev() {
        file.set_len(length).unwrap();
        let whole = ends.partition_point(|&end| end <= length);
        // Reading on from the last whole record is enough within an image.
        let mut reader = Reader::open(&path, if whole == 0 { 0 } else { ends[whole - 1] }).unwrap();
        assert_eq!(reader.read().unwrap(), None);
        if length <= ends[rows.len() - 1] || ends.iter().any(|end| end.abs_diff(length) <= 1) {
            let mut report = empty();
            recover::catch_up(&mut report, folder.path(), recover::KILLED).unwrap();
            report.evaluate_all(&mut host()).unwrap();
            assert_eq!(
                readings(&report),
                readings(&evaluated(all[..whole].iter().cloned())),
                "{length}"
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_journal_gives_the_records_before_the_damage(
        at in any::<prop::sample::Index>(), flip in 1..=255_u8
    ) {
        let (rows, _) = records(KERNELS);
        let (_folder, path, ends) = journal(&rows);
        let mut bytes = std::fs::read(&path).unwrap();
        let at = at.index(bytes.len());
        bytes[at] ^= flip;
        std::fs::write(&path, bytes).unwrap();
        let mut reader = Reader::open(&path, 0).unwrap();
        let read: Vec<Record> = std::iter::from_fn(|| reader.read().unwrap()).collect();
        prop_assert_eq!(&read[..], &rows[..ends.partition_point(|&end| end <= at as u64)]);
    }

    #[test]
    fn awkward_names_stay_text_in_every_format(
        parts in prop::collection::vec(
            prop::sample::select(
                &[
                    "</script>",
                    "<img src=x>",
                    "<!--",
                    "=1+1",
                    "\x1b[31m",
                    "\"",
                    "'; DROP TABLE kernels; --",
                    "\r\n",
                    "\u{202e}",
                    "_ZN1AI",
                    "é",
                    "\0"
                ][..]
            ),
            1..6
        ),
        repeats in prop::sample::select(&[1_usize, 1, 1, 1 << 19][..]),
    ) {
        let name = parts.concat().repeat((repeats / parts.concat().len()).max(1));
        let report = filled(
            empty(),
            records([&name, &format!("_Z1kI{name}"), "plain"])
                .0.into_iter()
                .chain([Record::Note(name.clone())])
        );
        prop_assert_eq!(&report.kernel_names().unwrap()[0], &name);
        let [text, csv, json, html, trace] = [
            Format::Text, Format::Csv, Format::Json, Format::Html, Format::Perfetto
        ].map(|format| rendered(&report, format, Page::Raw));
        prop_assert!(
            !(text + &csv).contains(['\x1b', '\r', '\0', '\u{202e}']),
            "a control character got through"
        );
        prop_assert!(
            csv::Reader::from_reader(csv.as_bytes())
                .records()
                .all(|row| row.unwrap().iter().all(|cell| !cell.starts_with('=')))
        );
        prop_assert!(
            [json, trace].iter().all(|text| serde_json::from_str::<serde_json::Value>(text).is_ok())
        );
        prop_assert!(
            !html.contains("<img")
                && !html.contains("<!--")
                && html.matches("</script>").count() == html.matches("\n<script").count()
        );
    }
}

/// Activity records that the C compiler has laid out from NVIDIA's own header.
fn laid_out_by_the_header() -> Vec<u8> {
    let (folder, include) = (tempfile::tempdir().unwrap(), host().folder.join("../include"));
    let (source, program) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads/records.c"),
        folder.path().join("records"),
    );
    assert!(
        std::process::Command::new("cc")
            .arg("-I")
            .arg(include)
            .arg(source)
            .arg("-o")
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    std::process::Command::new(program).output().unwrap().stdout
}

#[test]
fn faults_and_migrations_are_decoded_and_tied_to_allocations_and_kernels() {
    let (mut timeline, mut sites) =
        (Timeline::new(&Selection::default(), |ordinal| ordinal).unwrap(), Sites::default());
    for record in laid_out_by_the_header().chunks(256) {
        assert!(timeline.add(
            decode(record, |address| if address == 77 { b"_Z5touchPi" } else { b"" }).unwrap(),
            &mut sites,
            |_, id| format!("call{id}")
        ));
    }
    let allocation = Record::Events(vec![
        crate::journal::Event::Managed { address: 0x10_0000, bytes: 1 << 16, time: 1 },
        crate::journal::Event::FaultCounters(0),
    ]);
    let info = Info {
        trace: Tracing { api: true, gpu_faults: true, cpu_faults: true, ..Tracing::default() },
        ..Info::default()
    };
    let mut report = filled(
        ReportWriter::create(":memory:".as_ref(), info).unwrap(),
        [allocation].into_iter().chain(timeline.take(&mut sites)),
    );
    report.summarize_timeline().unwrap();
    let text = rendered(&report, Format::Text, Page::Details)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for expected in [
        "100.0% 1.00 us 1 touch",
        "1 call307",
        "CPU not reported 1 GPU write 3",
        "host to device coherence 1 8.19 kB device to host prefetch 1 4.10 kB",
        "#1: 65536 bytes at 0x100000 1 3 12.29 kB",
        "touch 0 3 8.19 kB (no kernel running) 1 0 4.10 kB",
        "idle for 1.00 us (40.0%)",
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert_eq!(
        report
            .rows::<(u32, u32, u32, u32)>(
                "SELECT grid_z, block_x, cluster_x, dynamic_shared FROM shapes",
                ()
            )
            .unwrap(),
        [(3, 64, 2, 512)]
    );
    report.info.trace.cpu_faults = false;
    let share = report.unified_memory().unwrap().by_allocation.remove(0);
    assert_eq!((share.cpu_faults, share.gpu_faults), (None, Some(3)));
}

#[test]
fn a_summary_with_no_faults_says_which_of_three_things_holds() {
    let explain = |gpu_faults, fault_counters| {
        let info = Info {
            trace: Tracing { gpu_faults, ..Tracing::default() },
            fault_counters,
            ..Info::default()
        };
        let managed =
            Record::Events(vec![crate::journal::Event::Managed { address: 1, bytes: 1, time: 1 }]);
        filled(ReportWriter::create(":memory:".as_ref(), info).unwrap(), [managed])
            .unified_memory()
            .unwrap()
            .explanations
            .remove(0)
    };
    assert_eq!(explain(true, Some(0)), "No GPU page fault happened.");
    assert!(explain(false, None).contains("were not asked for"));
    assert!(explain(true, Some(29)).contains("not supported"));
}
