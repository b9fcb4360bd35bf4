//! The library that the driver loads into the profiled program. It only collects.
//!
//! It prints nothing and catches every panic. On a failure it records why, turns itself off and
//! lets the program go on. Each module here uses only those listed after it.

mod entry;

mod embedded;

mod standby;

mod pacing;

mod subscription;

mod intercept;

pub mod collect;

mod replay;

pub mod state;

mod numbering;

mod process;

mod lease;

mod link;

mod helper;
