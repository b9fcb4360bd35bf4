use super::*;

const MS: f64 = 1e6;
/// Kernels from this one on are launched by a tuner.
const TRIAL: u32 = 100;

/// A trace that is written step by step. Every launch takes 0.1 ms.
#[derive(Default)]
struct Trace {
    work: Vec<Work>,
    levels: Vec<Level>,
    modules: Vec<u32>,
    /// With the index of the work after it.
    quiet: Option<(usize, QuietStretch)>,
    now: i64,
}

impl Trace {
    /// Adds steps of these kernels, each followed by a pause in milliseconds.
    fn steps(mut self, count: usize, kernels: Range<u32>, pause: f64, is_annotated: bool) -> Self {
        for _ in 0..count {
            for kernel in kernels.clone() {
                let (what, start) = (WorkKind::Kernel(kernel), self.now);
                self.work.push(Work {
                    start,
                    duration: 100_000,
                    what,
                    site: None,
                    process: 0,
                    stream: 0,
                    correlation: self.work.len() as u32,
                });
                self.levels.push(if is_annotated { Level::Annotated } else { Level::Traced });
                self.modules.push(0);
                self.now += 100_000;
            }
            self.now += (pause * MS) as i64;
        }
        self
    }

    /// Adds quiet steps that launch each of these kernels so many times, and then pause.
    fn quiet_steps(mut self, steps: u64, kernels: &[(Range<u32>, u64)], pause: f64) -> Self {
        let each = kernels.iter().flat_map(|(some, count)| some.clone().map(move |it| (it, count)));
        let counts = each.map(|(it, count)| (it.to_string(), steps * count)).collect();
        let mut stretch = QuietStretch { counts, ..QuietStretch::default() };
        let launches = stretch.counts.values().sum::<u64>() / steps;
        for _ in 0..steps {
            let span = self.now..self.now + 100_000 * launches as i64 + (pause * MS) as i64;
            self.now = span.end;
            stretch.blocks.push(crate::store::quiet::Block { span, launches });
        }
        Self { quiet: Some((self.work.len(), stretch)), ..self }
    }

    fn phases(&self, disturbances: Vec<(i64, i64)>) -> Vec<Phase> {
        let kernel = |it: &Work| if let WorkKind::Kernel(kernel) = it.what { kernel } else { 0 };
        let (kernels, disturbances) =
            (self.work.iter().map(kernel).collect(), Intervals(disturbances));
        let names = Vec::from_iter((0..100).map(|it| it.to_string()));
        Sequence {
            pid: 0,
            work: &self.work,
            kernels,
            names: names.iter().map(|it| Some(it.as_str())).collect(),
            modules: self.modules.clone(),
            is_trial: self.work.iter().map(|it| kernel(it) >= TRIAL).collect(),
            levels: self.levels.clone(),
            follows_allocation: vec![false; self.work.len()],
            in_graph: vec![false; self.work.len()],
            busy: Intervals::of_work(&self.work),
            finishing: Vec::new(),
            quiet: self.quiet.iter().map(|(cut, it)| (*cut, it)).collect(),
            disturbances,
            is_chosen: false,
        }
        .phases()
    }
}

fn times(phase: &Phase) -> (usize, f64, f64) {
    (phase.steps.len(), phase.step_time / MS, phase.step_gpu_time / MS)
}

#[test]
fn a_steps_time_comes_from_the_steps_that_were_not_annotated() {
    let trace = Trace::default().steps(1, 0..10, 900.0, true).steps(3, 0..10, 3.0, true).steps(
        26,
        0..10,
        0.5,
        false,
    );
    let [phase] = &trace.phases(Vec::new())[..] else { panic!() };
    assert_eq!(
        (times(phase), phase.is_slowed, phase.steady_steps().count()),
        ((30, 1.5, 1.0), true, 29)
    );
    assert!(phase.steps.iter().all(|it| !it.is_timed || it.level == Level::Traced));
    assert!(!Trace::default().steps(30, 0..10, 0.0, true).phases(Vec::new())[0].is_slowed);
}

#[test]
fn a_pause_that_comes_back_is_part_of_the_phase_and_a_single_one_is_not() {
    let round = |trace: Trace| trace.steps(9, 0..10, 0.0, false).steps(1, 0..10, 50.0, false);
    let recurring = round(round(Trace::default())).steps(5, 0..10, 0.0, false).phases(Vec::new());
    assert_eq!(
        (times(&recurring[0]), &recurring[0].outliers[..]),
        ((25, 5.0, 1.0), &[(10, 51.0 * MS), (20, 51.0 * MS)][..])
    );
    let single = round(Trace::default()).steps(5, 0..10, 0.0, false);
    let phase = &single.phases(Vec::new())[0];
    assert_eq!((times(phase), phase.warm_up / MS, phase.outliers.len()), ((15, 1.0, 1.0), 50.0, 1));
    let saving =
        round(round(Trace::default())).steps(1, 0..10, 8e3, false).steps(4, 0..10, 0.0, false);
    assert_eq!(times(&saving.phases(Vec::new())[0]), (25, 5.0, 1.0));
    assert!(single.phases(vec![(10_000_000, 60_000_000)])[0].outliers.is_empty());
}

#[test]
fn the_trials_of_a_tuner_are_warm_up() {
    let tuned =
        Trace::default().steps(1, 0..5, 0.0, false).steps(300, TRIAL..TRIAL + 2, 1.0, false);
    let phases = tuned.steps(20, 0..10, 0.0, false).phases(Vec::new());
    assert_eq!(Vec::from_iter(phases.iter().map(times)), [(20, 1.0, 1.0)]);
}

#[test]
fn a_long_phase_is_never_warm_up_and_work_that_runs_once_is_a_phase() {
    let trace = Trace::default().steps(1, 90..95, 800.0, false).steps(40, 0..50, 0.0, false).steps(
        400,
        60..64,
        0.0,
        false,
    );
    assert_eq!(
        Vec::from_iter(trace.phases(Vec::new()).iter().map(times)),
        [(40, 5.0, 5.0), (400, 0.4, 0.4)]
    );
    let once =
        Trace::default().steps(1, 0..1, 300.0, false).steps(1, 1..4, 0.0, false).phases(Vec::new());
    assert_eq!((times(&once[0]), once[0].warm_up / MS), ((1, 0.4, 0.4), 300.0));
}

#[test]
fn the_layers_of_one_pass_and_the_copies_that_load_a_model_are_no_loops() {
    let mut pass = Trace::default().steps(20, 0..10, 0.0, true);
    pass.modules = Vec::from_iter(0..200);
    assert_eq!(Vec::from_iter(pass.phases(Vec::new()).iter().map(times)), [(1, 20.0, 20.0)]);
    pass.modules = Vec::from_iter(0..40).repeat(5);
    assert_eq!(Vec::from_iter(pass.phases(Vec::new()).iter().map(times)), [(5, 4.0, 4.0)]);
    let mut loaded = Trace::default().steps(100, 0..1, 0.0, true).steps(9, 1..11, 0.0, true);
    loaded.work[..100].iter_mut().for_each(|it| it.what = WorkKind::Copy { pageable: true });
    assert_eq!(Vec::from_iter(loaded.phases(Vec::new()).iter().map(times)), [(9, 1.0, 1.0)]);
}

#[test]
fn copies_that_run_ahead_on_their_own_stream_do_not_lengthen_a_step() {
    let mut trace = Trace::default().steps(40, 0..10, 0.0, false);
    for (step, copy) in trace.work.iter_mut().step_by(10).enumerate() {
        let start = (step / 8 * 8_000_000 + step % 8 * 1000) as i64;
        *copy = Work {
            what: WorkKind::Copy { pageable: false },
            stream: 1,
            start,
            duration: 1000,
            ..*copy
        };
    }
    let phase = &trace.phases(Vec::new())[0];
    assert_eq!((times(phase).0, times(phase).1, phase.outliers.len()), (40, 1.0, 0));
}

#[test]
fn a_quiet_stretch_stays_with_its_loop_where_the_next_has_taken_its_last_step() {
    let found = |bounds: [usize; 4]| steps::Loop {
        typical: bounds[1]..bounds[2],
        end: bounds[3],
        bounds: bounds.into(),
    };
    let (first, second) = (found([0, 6, 12, 18]), found([18, 37, 50, 63]));
    let owners = [3, 18, 24, 37, 63, 99].map(|cut| Sequence::loop_of(cut, &[&second, &first]));
    assert_eq!(
        owners,
        [Some(&first), Some(&first), Some(&first), Some(&second), Some(&second), None]
    );
}

#[test]
fn a_quiet_stretch_goes_to_the_loop_that_has_its_kernels() {
    let step = |trace: Trace| trace.steps(16, 0..10, 0.0, false).steps(12, 20..21, 0.0, false);
    let training = || (0..10).fold(Trace::default(), |trace, _| step(trace));
    let counts = |trace: Trace| Vec::from_iter(trace.phases(Vec::new()).iter().map(Phase::count));
    // The last traced step begins with other work, so only its inner loops are regular.
    let irregular = training().steps(1, 50..90, 0.0, false).steps(8, 0..10, 0.0, false);
    let irregular = irregular.steps(12, 20..21, 0.0, false);
    assert_eq!(counts(irregular.quiet_steps(30, &[(0..10, 16), (20..21, 12)], 0.0)), [41]);
    let evaluation = training().steps(20, 3..8, 0.0, false);
    assert_eq!(counts(evaluation.quiet_steps(300, &[(3..8, 1)], 0.0)), [10, 320]);
    // The step that is cut short has got as far as a step of the evaluation goes.
    let cut = Trace::default().steps(10, 0..30, 0.0, false).steps(1, 0..10, 0.0, false);
    let evaluation = cut.quiet_steps(30, &[(0..30, 1)], 0.0).steps(90, 0..10, 0.0, false);
    assert_eq!(counts(evaluation), [40, 90]);
}

#[test]
fn quiet_steps_keep_their_pauses_while_the_host_is_a_step_ahead() {
    let mut trace = Trace::default().steps(10, 0..90, 1.0, false);
    // The host ends each round as soon as it has queued it.
    trace.now -= (10.0 * MS) as i64;
    let phases = trace.quiet_steps(9, &[(0..90, 1)], 1.0).phases(Vec::new());
    assert_eq!(times(&phases[0]), (19, 10.0, 9.0));
}

#[test]
fn an_evaluation_with_few_traced_steps_is_no_part_of_a_long_training_step() {
    let step = |trace: Trace| trace.steps(8, 0..30, 0.0, false).steps(1, 40..50, 0.0, false);
    let train = |trace: Trace| (0..10).fold(trace, |trace, _| step(trace));
    let evaluated = train(Trace::default()).steps(9, 20..30, 0.0, false);
    let phases = train(evaluated.quiet_steps(300, &[(20..30, 1)], 0.0)).phases(Vec::new());
    assert_eq!(Vec::from_iter(phases.iter().map(times)), [(20, 25.0, 25.0), (309, 1.0, 1.0)]);
}

#[test]
fn one_slow_step_that_was_not_annotated_is_not_the_usual_one() {
    let trace = Trace::default().steps(1, 0..10, 9.0, false).steps(50, 0..10, 0.0, true);
    assert_eq!(times(&trace.phases(Vec::new())[0]), (51, 1.0, 1.0));
}
