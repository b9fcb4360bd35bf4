use super::*;
use std::cell::Cell;

/// A program whose launches take 0.1 ms each.
#[derive(Default)]
struct Program {
    now: Cell<u64>,
    context: Cell<u64>,
    correlation: Cell<u32>,
    window: u64,
    sampled_by: u64,
}

impl Surroundings for Program {
    fn now(&self) -> u64 {
        self.now.get()
    }
    fn code_of(&self, _: u32) -> Option<u64> {
        Some(0)
    }
    fn context(&self) -> u64 {
        self.context.get()
    }
    fn awaits_description(&self) -> bool {
        false
    }
    fn window(&self) -> u64 {
        self.window
    }
    fn lacks_samples(&self) -> bool {
        self.now() < self.sampled_by
    }
}

impl Program {
    /// Returns how many launches were not quiet.
    fn run(&self, pace: &mut Pace, steps: usize, kernels: &[u64], size: u64) -> usize {
        let is_traced = |&&what: &&u64| {
            let correlation = self.correlation.replace(self.correlation.get() + 1);
            let ends_round = pace.launch(
                Launch { what, size, correlation, is_on_main_thread: true, follows_copy: false },
                self,
            );
            let level = pace.level();
            self.now.set(self.now() + MS / 10);
            if ends_round {
                pace.end_round(correlation, self);
            }
            level != Level::Quiet
        };
        kernels.repeat(steps).iter().filter(is_traced).count()
    }
}

fn step() -> Vec<u64> {
    [vec![1], Vec::from_iter(10..20).repeat(20), vec![2]].concat()
}

#[test]
fn few_launches_are_traced_however_long_a_loop_runs_and_every_other_is_counted() {
    let (program, mut pace) = (Program::default(), Pace::new(true));
    let traced = program.run(&mut pace, 10_000, &step(), 1);
    pace.end(program.now());
    let quiet = pace.take();
    assert!(traced < 20 * 202 && quiet.iter().map(|it| it.blocks.len()).sum::<usize>() < 4000);
    let counted: u64 = quiet.iter().flat_map(|it| &it.counts).map(|it| it.1).sum();
    let timed: u64 = quiet.iter().flat_map(|it| &it.blocks).map(|it| it.1).sum();
    assert_eq!([counted, timed], [(2_020_000 - traced) as u64; 2]);
    assert_eq!(program.run(&mut Pace::new(false), 50, &step(), 1), 50 * 202);
}

#[test]
fn a_new_kernel_other_sizes_other_lines_and_another_loop_are_traced() {
    let (program, mut pace) = (Program::default(), Pace::new(true));
    program.run(&mut pace, 20, &step(), 1);
    assert_eq!(program.run(&mut pace, 1, &[99], 1), 1);
    assert!((404..809).contains(&program.run(&mut pace, 20, &step(), 1)));
    assert_eq!(program.run(&mut pace, 20, &step(), 2), 404);
    program.context.set(7);
    assert_eq!(program.run(&mut pace, 20, &step(), 2), 404);
    assert!(pace.take().iter().rev().skip(1).all(|it| it.until.is_some()));
    let other = Vec::from_iter(50..150);
    assert!((300..2000).contains(&program.run(&mut pace, 100, &other, 1)));
}

#[test]
fn no_count_is_lost_where_the_journal_is_written_several_times_in_a_step() {
    let (program, mut pace, mut quiet) = (Program::default(), Pace::new(true), Vec::new());
    for part in step().repeat(40).chunks(50) {
        program.run(&mut pace, 1, part, 1);
        quiet.extend(pace.take());
    }
    pace.end(program.now());
    quiet.extend(pace.take());
    let counted: u64 = quiet.iter().flat_map(|it| &it.counts).map(|it| it.1).sum();
    let timed: u64 = quiet.iter().flat_map(|it| &it.blocks).map(|it| it.1).sum();
    assert!(counted == timed && timed > 20 * 202, "{counted} of {timed}");
}

#[test]
fn a_slow_round_has_a_block_to_itself() {
    let (program, mut pace) = (Program::default(), Pace::new(true));
    program.run(&mut pace, 2000, &[1, 2], 1);
    program.now.set(program.now() + 50 * MS);
    program.run(&mut pace, 100, &[1, 2], 1);
    let blocks = pace.take().remove(0).blocks;
    assert_eq!(blocks.iter().max_by_key(|it| it.0.duration).map(|it| it.1), Some(2));
    assert!(blocks.len() < 400);
}

#[test]
fn a_loop_of_fewer_of_the_same_kernels_is_found_anew() {
    for ending in [2, 3] {
        let (program, mut pace) = (Program::default(), Pace::new(true));
        program.run(&mut pace, 50, &step(), 1);
        let evaluation = [vec![1], Vec::from_iter(10..20).repeat(6), vec![ending]].concat();
        let traced = program.run(&mut pace, 300, &evaluation, 1) / evaluation.len();
        assert!((8..40).contains(&traced), "{traced} steps were traced");
    }
}

#[test]
fn a_window_stays_open_while_kernels_lack_samples_but_not_for_ever() {
    for (sampled_by, expected) in [(0, 0.3), (700 * MS, 0.7), (u64::MAX, 1.2)] {
        let program = Program { window: 300 * MS, sampled_by, ..Program::default() };
        let seconds = program.run(&mut Pace::new(true), 150, &step(), 1) as f64 / 1e4;
        assert!((expected..expected + 0.2).contains(&seconds), "{seconds}");
    }
}
