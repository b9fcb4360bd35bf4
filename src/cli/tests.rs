//! Suggested commands, read back by the command line and applied to the program that they are for.

use super::flags::Cli;
use crate::document::commands::Commands;
use crate::document::{KernelTotal, Subject};
use crate::journal::{LaunchId, Mode, Record, Shape};
use crate::selection::{Candidate, Filter, Selection};
use crate::store::ingest::Origin;
use crate::store::{Info, ReportWriter};
use crate::trace::Trace;
use clap::Parser;
use proptest::prelude::*;

/// Namesakes, one name that holds another, two variants of one name, and names that look like flags.
const KERNELS: [&str; 9] = [
    "_ZN7cutlass7Kernel2I9gemm_128xEEvT_",
    "_ZN7cutlass7Kernel2I8gemm_64xEEvT_",
    "_ZN7cutlass7Kernel2I11gemm_64x_tnEEvT_",
    "_Z3fooPf",
    "_Z3fooPd",
    "fused",
    "fused",
    "-k 'odd'",
    "regex:.",
];

/// The places in the program of the launches that a run would select.
fn run(program: &[usize], selection: &Selection) -> Vec<usize> {
    let mut filter = Filter::new(selection).unwrap();
    let mut select = |&place: &usize| {
        let (key, name_accepted) =
            (program[place] as u64, filter.accepts_name(KERNELS[program[place]]));
        filter.select(
            Candidate { kernel: key, shape: key, name_accepted, ..Default::default() },
            true,
        )
    };
    (0..program.len()).filter(&mut select).collect()
}

fn report(program: &[usize], selection: Selection) -> ReportWriter {
    let shape = |kernel: usize| Shape { kernel: kernel as u64, grid: [1; 3], ..Shape::default() };
    let mut records = Vec::new();
    for &kernel in program {
        records.push(Record::Kernel {
            key: kernel as u64,
            mangled: KERNELS[kernel].into(),
            module: 1,
        });
    }
    for place in run(program, &selection) {
        let id = LaunchId { shape: shape(program[place]).key(), occurrence: place as u32 };
        records.push(Record::Shape { shape: shape(program[place]), resident_blocks: None });
        let (correlation, mode) = (place as u32, Mode::Kernel);
        records.push(Record::Launch { id, context: 0, stream: 0, correlation, time: 0, mode });
    }
    let (command, mode) = (vec!["./app".into()], Some(Mode::Kernel));
    let info = Info { command, mode, children: true, selection, ..Info::default() };
    let mut report = ReportWriter::create(":memory:".as_ref(), info).unwrap();
    let mut origin = Origin::new(report.process("app#0", 7, "app", "host").unwrap());
    records.into_iter().for_each(|record| report.ingest(&mut origin, record).unwrap());
    report
}

proptest! {
    #[test]
    fn a_suggested_command_selects_the_launches_that_it_stands_under(
        program in prop::collection::vec(0..KERNELS.len(), 1..30),
        name in prop::option::of(prop::sample::select(&["Kernel2", "fused", "regex:f"][..])),
        (skip, skip_before_match, count) in (0..3_u64, 0..3_u64, prop::option::of(1..9_u64)),
    ) {
        let own = Selection { name: name.map(Into::into), skip, skip_before_match, count, ..Default::default() };
        let report = report(&program, own);
        let trace = Trace::new(&report).unwrap();
        let commands = Commands::new(&trace).unwrap();
        let selected = |subject: Subject| {
            let words = shlex::split(&commands.about(subject, &[]).unwrap()).unwrap();
            run(&program, &Cli::try_parse_from(words).unwrap().selection.resolve().unwrap())
        };
        let mut launches = Vec::new();
        trace.each_launch(|launch| {
            let place = launch.correlation.unwrap() as usize;
            assert_eq!(selected(Subject::Launch(&launch)), [place]);
            launches.push((launch.kernel.id, place));
            Ok(())
        }).unwrap();
        for total in trace.groups().unwrap().into_iter().map(KernelTotal::from) {
            let own = launches.iter().filter(|(kernel, _)| *kernel == total.kernel.id);
            let (own, chosen) = (Vec::from_iter(own.map(|&(_, place)| place)), selected(Subject::Kernel(&total)));
            assert!(!chosen.is_empty() && own.starts_with(&chosen), "{chosen:?} of {own:?}");
        }
    }
}
