//! gpucount collects NVIDIA GPU hardware counters in several passes.
//!
//! The stable interfaces are the command line and its files. This library exists because the
//! package is built twice: with the `cli` feature for the binary, and without it for the agent that
//! the binary injects into the profiled program.

// The agent leaves out the callers of the supervisor's half of the shared modules.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod agent;
mod config;
#[allow(unsafe_code)]
mod ffi;
mod journal;
mod names;
#[allow(unsafe_code)]
mod nvidia;
mod selection;
mod socket;
mod steps;
mod text;

#[cfg(feature = "cli")]
mod analysis;
#[cfg(feature = "cli")]
mod catalog;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod demo;
#[cfg(feature = "cli")]
mod document;
#[cfg(feature = "cli")]
mod failure;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod numbers;
#[cfg(feature = "cli")]
mod nvperf;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "cli")]
mod plan;
#[cfg(feature = "cli")]
mod plan_file;

#[cfg(feature = "cli")]
mod secrets;
#[cfg(feature = "cli")]
mod sharing;
#[cfg(feature = "cli")]
mod source;
#[cfg(feature = "cli")]
mod store;
#[cfg(feature = "cli")]
mod supervisor;
#[cfg(feature = "cli")]
mod trace;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
