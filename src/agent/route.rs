//! Chooses how a selected launch is measured.

use super::memory::DEVICE_HEAP;
use crate::journal::Mode;

#[derive(Debug, PartialEq)]
pub enum Route {
    /// Recorded, and replayed from a snapshot.
    Window,
    /// Counted in the program's own run, which needs no snapshot.
    Live,
    /// Replayed by CUPTI. The reason is given where the user did not ask for that.
    Cupti(Option<String>),
    Refuse(String),
}

/// `uncovered` names memory that kernels may write and the snapshot does not hold.
pub fn route(mode: Mode, passes: usize, graph: bool, uncovered: Option<&str>) -> Route {
    // CUPTI loses work when a pass is open around a graph, so only our own replay can count one.
    match (mode, uncovered) {
        (Mode::Cupti | Mode::Multiplex, _) if graph => Route::Refuse(format!(
            "--replay-mode {} cannot count the nodes of a graph; the default mode can",
            mode.name()
        )),
        (_, Some(what)) if graph => {
            Route::Refuse(format!("its graph ran untouched, because the program uses {what}"))
        }
        _ if graph => Route::Window,
        (Mode::Cupti, _) => Route::Cupti(None),
        _ if passes == 1 => Route::Live,
        // CUPTI's replay of a kernel that calls `malloc` ends in an illegal address.
        (_, Some(DEVICE_HEAP)) => Route::Refuse("the program uses the device heap, which no replay can restore; --replay-mode application needs none".into()),
        (_, Some(what)) => Route::Cupti(Some(format!(
            "measured by CUPTI's slower replay, with no control of the cache, because the program uses {what}"
        ))),
        (_, None) => Route::Window,
    }
}
