//! Tests that need an H100. `tests/gpu.sh` builds their workloads and runs them.

#[path = "../support/mod.rs"]
mod support;

/// Declares tests that are ignored unless asked for, each with a scratch folder.
macro_rules! on_gpu {
    ($(fn $name:ident($scratch:ident) $body:block)*) => {
        $(#[test] #[ignore = "needs a GPU"] fn $name() {
            let $scratch = crate::support::Scratch::new(); $body
        })*
    };
}

mod counts;
mod failures;
mod harm;
mod models;
mod replay;
mod scripts;
mod sections;
mod standby;
mod streams;
mod timing;
