//! Which run of the program comes next: a pure function for each way of collecting.

use super::history::Outcome;
use crate::config::Job;
use crate::journal::Mode;
use std::time::Duration;

const MOST_RERUNS: usize = 8;
const MOST_INSTRUCTION_RUNS: usize = 32;

#[derive(Debug, PartialEq)]
pub struct Task {
    pub job: Job,
    /// Also record the timeline.
    pub traced: bool,
    /// For the whole run.
    pub deadline: Option<Duration>,
    /// Passes that this run leaves out, because they are complete or have had their run.
    pub done: Vec<u32>,
    /// Close a window at every wait for the GPU, so that a sudden end loses nothing.
    pub eager: bool,
}

/// What the report holds, and what the user has asked for.
#[derive(Default)]
pub struct Situation<'a> {
    pub runs: &'a [Outcome],
    /// The passes of counters that the user has chosen. `None` until there is a plan.
    pub counter_passes: Option<Vec<u32>>,
    /// Those of the source view, where the plan has it and the user has chosen them.
    pub source_passes: [Option<u32>; 2],
    /// The passes that every launch has.
    pub complete: Vec<u32>,
    pub dropped: bool,
    pub keep_going: bool,
    pub resumed: bool,
    pub skips_plain_run: bool,
    /// This process is one rank of a job, and cannot run again by itself.
    pub one_rank: bool,
    pub timeout: Option<Duration>,
    pub rerun_deadline: Option<Duration>,
    pub sampling_period: u32,
}

pub fn next(mode: Option<Mode>, now: &Situation) -> Option<Task> {
    match mode {
        None => once(Job::Trace, now),
        // A run that made no plan launched nothing, and nor would another.
        Some(_) if now.counter_passes.is_none() && !now.runs.is_empty() => None,
        Some(mode @ (Mode::Sampled | Mode::Overview)) => once(Job::Count(mode), now),
        Some(mode @ (Mode::Application | Mode::AppRange)) => {
            each_pass(mode, now).or_else(|| source(mode, now))
        }
        Some(Mode::Range) => in_place(Mode::Range, now),
        Some(mode @ (Mode::Kernel | Mode::Cupti | Mode::Multiplex)) => {
            in_place(mode, now).or_else(|| source(mode, now))
        }
    }
}

impl Situation<'_> {
    fn task(&self, job: Job, done: Vec<u32>) -> Task {
        Task { job, traced: false, deadline: None, done, eager: self.resumed }
    }

    fn lacks_any_but(&self, done: &[u32]) -> bool {
        self.counter_passes
            .as_ref()
            .is_none_or(|passes| passes.iter().any(|pass| !done.contains(pass)))
    }

    fn runs_of(&self, job: Job) -> Vec<&Outcome> {
        self.runs.iter().filter(|run| run.job == job).collect()
    }
}

fn once(job: Job, now: &Situation) -> Option<Task> {
    now.runs.is_empty().then(|| Task {
        traced: true,
        deadline: now.timeout,
        ..now.task(job, Vec::new())
    })
}

/// One run for each pass. Launches are first listed and timed in a run without counters.
fn each_pass(mode: Mode, now: &Situation) -> Option<Task> {
    if now.counter_passes.is_none() && !now.skips_plain_run && !mode.has_ranges() {
        return once(Job::List, now);
    }
    let tried = now.runs_of(Job::Count(mode)).into_iter().flat_map(|run| &run.passes);
    let done: Vec<u32> = now.complete.iter().chain(tried).copied().collect();
    now.lacks_any_but(&done)
        .then(|| Task { deadline: now.rerun_deadline, ..now.task(Job::Count(mode), done) })
}

/// One run for all passes. With `--keep-going` there are more, for as long as each differs.
fn in_place(mode: Mode, now: &Situation) -> Option<Task> {
    let earlier = now.runs_of(Job::Count(mode));
    let was_eager = now.resumed || earlier.len() > 1;
    let again = |last: &&Outcome| {
        now.keep_going
            && now.dropped
            && mode.is_resumable()
            && earlier.len() <= MOST_RERUNS
            && (last.has_remedy || !was_eager)
    };
    (earlier.len() == now.runs.len()
        && earlier.last().is_none_or(again)
        && now.lacks_any_but(&now.complete))
    .then(|| Task {
        eager: now.resumed || !earlier.is_empty(),
        ..now.task(Job::Count(mode), now.complete.clone())
    })
}

/// For what no window has collected. PC sampling and instruction patching each take a run.
fn source(mode: Mode, now: &Situation) -> Option<Task> {
    let [samples, instructions] =
        now.source_passes.map(|pass| pass.filter(|pass| !now.complete.contains(pass)));
    let is_unsampled = |_: &u32| !now.runs.iter().any(|run| matches!(run.job, Job::Sample { .. }));
    // CUPTI 13.0 counts the instructions of only one kernel in a run, so go on while that helps.
    let helps = |&job: &Job| {
        let earlier = now.runs_of(job);
        earlier.len() < MOST_INSTRUCTION_RUNS
            && earlier.last().is_none_or(|last| last.gained && !last.stopped)
    };
    let sampling =
        samples.filter(is_unsampled).map(|pass| Job::Sample { pass, period: now.sampling_period });
    let job = sampling.or(instructions.map(|pass| Job::Instructions { pass }).filter(helps))?;
    (now.runs.is_empty() || !now.one_rank).then(|| Task {
        deadline: now.rerun_deadline.filter(|_| mode.reruns()),
        ..now.task(job, Vec::new())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The jobs that are run, where each run tries the first pass that is not done, or all of them.
    fn jobs(mode: Mode, adjust: impl Fn(&mut Situation)) -> Vec<Job> {
        let mut runs: Vec<Outcome> = Vec::new();
        loop {
            let mut now = Situation {
                runs: &runs,
                counter_passes: (!runs.is_empty()).then(|| vec![1, 2]),
                ..Situation::default()
            };
            adjust(&mut now);
            let Some(task) = next(Some(mode), &now) else {
                return runs.iter().map(|run| run.job).collect();
            };
            let count = if task.job == Job::List {
                0
            } else if mode.reruns() {
                1
            } else {
                2
            };
            runs.push(Outcome {
                passes: [1, 2]
                    .into_iter()
                    .filter(|pass| !task.done.contains(pass))
                    .take(count)
                    .collect(),
                ..Outcome::new(task.job)
            });
        }
    }

    #[test]
    fn each_mode_makes_its_runs_and_no_more() {
        let [application, range] = [Mode::Application, Mode::AppRange].map(Job::Count);
        assert_eq!(jobs(Mode::Application, |_| {}), [Job::List, application, application]);
        assert_eq!(jobs(Mode::AppRange, |now| now.one_rank = true), [range, range]);
        assert_eq!(jobs(Mode::Kernel, |now| now.dropped = true).len(), 1);
        assert_eq!(jobs(Mode::Kernel, |now| (now.dropped, now.keep_going) = (true, true)).len(), 2);
        assert_eq!(
            jobs(Mode::Kernel, |now| now.source_passes = [Some(3), Some(4)])[1..],
            [Job::Sample { pass: 3, period: 0 }, Job::Instructions { pass: 4 }]
        );
        assert_eq!(jobs(Mode::Application, |now| now.counter_passes = None), [Job::List]);
    }
}
