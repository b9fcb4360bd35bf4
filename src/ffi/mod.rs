//! Calls into the operating system and into Python, behind safe types.

pub mod os;
pub mod python;
#[cfg(feature = "cli")]
pub mod signals;
pub mod sigterm;
