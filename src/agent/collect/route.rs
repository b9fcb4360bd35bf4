//! Chooses how a selected launch is measured.

use crate::agent::state::memory::{DEVICE_HEAP, NETWORK};
use crate::journal::Mode;

#[derive(Debug, PartialEq)]
pub enum Route {
    /// Recorded, and replayed from a snapshot.
    Window,
    /// Counted in the program's own run, which needs no snapshot.
    Direct,
    /// Replayed by CUPTI. The reason is given where the user did not ask for that.
    Cupti(Option<String>),
    Refuse(String),
}

/// `uncovered` names memory that kernels may write and the snapshot does not hold.
pub fn route(mode: Mode, passes: usize, graph: bool, uncovered: Option<&str>) -> Route {
    // CUPTI loses work when a pass is open around a graph, so only our own replay can count its
    // nodes.
    match (mode, uncovered) {
        (Mode::Cupti | Mode::Multiplex, _) if graph => Route::Refuse(format!(
            "--replay-mode {} cannot count the nodes of a graph; the default mode can",
            mode.name()
        )),
        (_, Some(what)) if graph => {
            Route::Refuse(format!("its graph ran untouched, because the program uses {what}"))
        }
        // An overview traces the program's own run, and must leave that to it.
        (Mode::Overview, Some(what)) => {
            Route::Refuse(format!("the program uses {what}, which a snapshot cannot hold"))
        }
        _ if graph || mode == Mode::Overview => Route::Window,
        _ if passes == 1 && mode != Mode::Cupti => Route::Direct,
        // CUPTI's replay faults on the first of these, and undoes the card's writes to the second.
        (_, Some(what @ (DEVICE_HEAP | NETWORK))) if mode != Mode::Cupti || what == NETWORK => {
            Route::Refuse(format!(
                "the program uses {what}, which no replay can restore; --replay-mode application \
                 needs none"
            ))
        }
        (Mode::Cupti, _) => Route::Cupti(None),
        (_, Some(what)) => Route::Cupti(Some(format!(
            "measured by CUPTI's slower replay, with no control of the cache, because the program \
             uses {what}"
        ))),
        (_, None) => Route::Window,
    }
}
