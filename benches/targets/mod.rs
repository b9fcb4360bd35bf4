//! Prints each figure beside its target, and fails the benchmark if one is missed.

use std::process::ExitCode;

#[derive(Default)]
pub struct Targets {
    missed: u32,
}

impl Targets {
    fn check(&mut self, what: &str, figure: f64, met: bool, target: String) {
        println!("{:6}  {what}: {figure:.3} ({target})", if met { "ok" } else { "MISSED" });
        self.missed += u32::from(!met);
    }

    pub fn at_least(&mut self, what: &str, figure: f64, target: f64) {
        self.check(what, figure, figure >= target, format!("at least {target}"));
    }

    pub fn at_most(&mut self, what: &str, figure: f64, target: f64) {
        self.check(what, figure, figure <= target, format!("at most {target}"));
    }

    pub fn verdict(self) -> ExitCode {
        ExitCode::from(u8::from(self.missed > 0))
    }
}
