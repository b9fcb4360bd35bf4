//! Runs recorded work again from a snapshot, and leaves memory as the program's own run left it.

pub mod gpu;
pub mod range;
mod shadows;
pub mod snapshot;
pub mod window;
