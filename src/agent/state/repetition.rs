//! Notices when a program repeats itself, so that its launches need no more annotating.
//!
//! Reading stacks and following operators can double the host's time for a step. So launches are
//! annotated only until the same kernels have come from the same code twice running. Later launches
//! take their code from the same place in that step, until one of them differs.

/// A shorter step is always annotated. Two loops that run the same few kernels are too alike.
const SHORTEST_STEP: usize = 32;
/// The most launches that are searched for a step.
const MOST_REMEMBERED: usize = 1 << 18;
/// A step that stops repeating before it has saved this many times its annotated launches was
/// probably an inner loop of the real one.
const WORTHWHILE: usize = 8;

/// An annotated launch or copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    /// Stands for its kernel's name, or for the call.
    pub what: u64,
    /// The key of its lines, modules and operators.
    pub code: u64,
    pub on_main_thread: bool,
}

/// A step that is being repeated.
struct Step {
    launches: Vec<Launch>,
    next: usize,
    /// The launch at which each round's Python stack is compared with the first round's.
    checkpoint: Option<usize>,
    stack: Option<u64>,
}

#[derive(Default)]
pub struct Repetition {
    /// The launches since annotating began, and then those whose code may not be known yet.
    history: Vec<Launch>,
    pending: Vec<(u32, Launch)>,
    /// How many launches a repetition must span.
    least: usize,
    annotated: usize,
    repeated: usize,
    step: Option<Step>,
}

/// The length of the step that the longest repeating end of `history` is made of, which spans at
/// least two steps and `least` launches.
fn period(history: &[Launch], least: usize) -> Option<usize> {
    // For each end, its longest proper part that is also an end: Knuth, Morris and Pratt's table.
    let from_end = |index: usize| history[history.len() - 1 - index];
    let (mut borders, mut found) = (vec![0; history.len()], None);
    for index in 1..history.len() {
        let mut border = borders[index - 1];
        while border > 0 && from_end(index) != from_end(border) {
            border = borders[border - 1];
        }
        borders[index] = border + usize::from(from_end(index) == from_end(border));
        let period = index + 1 - borders[index];
        if period >= SHORTEST_STEP && index + 1 >= least.max(2 * period) {
            found = Some(period);
        }
    }
    found
}

impl Repetition {
    pub fn is_repeating(&self) -> bool {
        self.step.is_some()
    }

    /// The code of the next launch, and whether the stack should be checked there. `None` if the
    /// launch has to be annotated.
    pub fn repeat(&mut self, what: u64) -> Option<(u64, bool)> {
        let step = self.step.as_mut()?;
        let (place, launch) = (step.next, step.launches[step.next]);
        if launch.what != what {
            self.start_again();
            return None;
        }
        (step.next, self.repeated) = ((place + 1) % step.launches.len(), self.repeated + 1);
        Some((launch.code, step.checkpoint == Some(place)))
    }

    /// The same kernels may come from other code.
    pub fn check_stack(&mut self, stack: u64) {
        if self.step.as_mut().is_some_and(|step| *step.stack.get_or_insert(stack) != stack) {
            self.start_again();
        }
    }

    pub fn start_again(&mut self) {
        let all = self.annotated + self.repeated;
        let least = if self.repeated < WORTHWHILE * self.annotated { 2 * all } else { 0 };
        *self = Self { least: least.min(MOST_REMEMBERED / 2), ..Self::default() };
    }

    /// Notes an annotated launch, and now and then looks for a step. `code_of` gives the code of a
    /// correlation ID once it is known, and `depth` says how many frames some code has.
    pub fn add(
        &mut self,
        correlation: u32,
        launch: Launch,
        code_of: impl Fn(u32) -> Option<u64>,
        depth: impl Fn(u64) -> usize,
    ) {
        self.annotated += 1;
        self.pending.push((correlation, launch));
        if self.pending.len() < SHORTEST_STEP.max(self.history.len() / 8) {
            return;
        }
        // A launch that has waited this long for its stack gets none.
        let overdue = self.pending.len().saturating_sub(MOST_REMEMBERED / 4);
        let known = self.pending.iter().enumerate().map_while(|(index, &(correlation, launch))| {
            Some(Launch {
                code: code_of(correlation).or((index < overdue).then_some(0))?,
                ..launch
            })
        });
        let before = self.history.len();
        self.history.extend(known);
        if self.pending.drain(..self.history.len() - before).count() == 0 {
            return;
        }
        self.history.drain(..self.history.len().saturating_sub(MOST_REMEMBERED));
        let Some(period) = period(&self.history, self.least) else { return };
        let launches = &self.history[self.history.len() - period..];
        if self
            .pending
            .iter()
            .zip(launches.iter().cycle())
            .all(|((_, own), it)| own.what == it.what)
        {
            let on_main_thread = (0..period).filter(|&place| launches[place].on_main_thread);
            self.step = Some(Step {
                checkpoint: on_main_thread.max_by_key(|&place| depth(launches[place].code)),
                launches: launches.into(),
                next: self.pending.len() % period,
                stack: None,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs launches, each a kernel and its code, and returns how many were annotated. Every other
    /// one must have got its own code.
    fn run(repetition: &mut Repetition, launches: impl IntoIterator<Item = (u64, u64)>) -> usize {
        let launches = Vec::from_iter(launches);
        let mut annotated = 0;
        for (&(what, code), correlation) in launches.iter().zip(0..) {
            if let Some((repeated, _)) = repetition.repeat(what) {
                assert_eq!(repeated, code);
                continue;
            }
            let code_of = |it: u32| (it != correlation).then(|| launches[it as usize].1);
            repetition.add(
                correlation,
                Launch { what, code: 0, on_main_thread: true },
                code_of,
                |_| 1,
            );
            annotated += 1;
        }
        annotated
    }

    /// Twelve layers run the same forty kernels, each from its own module.
    fn model(steps: usize) -> impl Iterator<Item = (u64, u64)> {
        (0..480).map(|place| (place % 40, place)).cycle().take(480 * steps)
    }

    #[test]
    fn only_the_first_steps_of_each_phase_are_annotated() {
        let other = (0..50).map(|place| (100 + place, place)).cycle().take(50_000);
        assert!(run(&mut Repetition::default(), model(100)) < 3 * 480);
        assert!(run(&mut Repetition::default(), model(100).chain(other)) < 3 * 480 + 3 * 50);
    }

    #[test]
    fn an_inner_loop_is_soon_given_up_for_the_whole_step() {
        let step = || model(1).chain((0..1000).map(|place| (50 + place % 40, 7000 + place % 40)));
        assert!(run(&mut Repetition::default(), (0..100).flat_map(|_| step())) < 5 * 1480);
    }

    #[test]
    fn a_short_step_is_always_annotated_and_another_stack_ends_a_repetition() {
        assert_eq!(run(&mut Repetition::default(), [(1, 1), (2, 2)].repeat(500)), 1000);
        let mut repetition = Repetition::default();
        run(&mut repetition, model(9));
        assert_eq!(
            [5, 5, 6].map(|it| (repetition.check_stack(it), repetition.is_repeating()).1),
            [true, true, false]
        );
    }
}
