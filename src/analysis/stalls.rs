//! Puts the stalls of an instruction that waits down to the instruction that it waits for.

use super::source::Instruction;

/// The search for a scoreboard's setter looks at no more instructions than this.
const FARTHEST: usize = 2000;

/// The nearest instruction before `waiter` that ran and set a scoreboard that it waits for. The
/// search ignores branches, and goes on from the end as a loop would.
fn setter(code: &[Instruction], waiter: usize, from_memory: bool) -> Option<usize> {
    let awaited = code[waiter].barriers? % 64;
    let earlier = (0..waiter).rev().chain((waiter + 1..code.len()).rev()).take(FARTHEST);
    let mut setters = earlier.filter(|&index| {
        code[index].counts.executed != Some(0)
            && code[index].barriers.is_some_and(|it| (it / 64) & awaited != 0)
    });
    let is_of_its_kind = |&index: &usize| {
        let touches = |name| code[index].counts.get(name) > Some(0);
        (touches("global_sectors") || touches("local_sectors")) == from_memory
    };
    setters.clone().find(is_of_its_kind).or_else(|| setters.next())
}

/// `code` has each function's instructions in order.
pub fn blame(code: &mut [Instruction]) {
    for code in code.chunk_by_mut(|a, b| a.offset < b.offset) {
        code.iter_mut()
            .for_each(|it| it.counts.caused = it.barriers.and(it.counts.samples).map(|_| 0));
        for waiter in 0..code.len() {
            for (stall, from_memory) in [("long_scoreboard", true), ("short_scoreboard", false)] {
                let Some(&samples) = code[waiter].counts.stalls.get(stall) else { continue };
                if let Some(index) = setter(code, waiter, from_memory) {
                    let caused = &mut code[index].counts.caused;
                    *caused = caused.map(|it| it.saturating_add(samples));
                }
            }
        }
    }
}
