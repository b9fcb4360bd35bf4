//! The binary as its users run it, with no GPU. `tests/run.sh` provides the CUPTI libraries.

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod diagnoses;
mod dialects;
mod findings;
mod html;
mod layers;
mod manual;
mod plans;
mod questions;
mod reports;
mod steps;
mod timeline;
