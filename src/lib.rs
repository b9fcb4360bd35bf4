//! gpucount collects NVIDIA GPU hardware counters in several passes.
//!
//! The stable interfaces are the command line and its files. This library exists because the
//! package is built twice: with the `cli` feature for the binary, and without it for the agent that
//! the binary injects into the profiled program.

// The agent leaves out the callers of the supervisor's half of the shared modules.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod agent;
mod journal;
mod names;
#[allow(unsafe_code)]
mod nvidia;
mod orders;
