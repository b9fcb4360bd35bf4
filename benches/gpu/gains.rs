//! The first finding's gain beside that of its cure in plain runs.

use crate::Bench;
use crate::steps::step_time;
use crate::support::*;

impl Bench {
    pub fn gains(&mut self) {
        let mut errors = Vec::new();
        for Cure { name, program, id, .. } in cures() {
            if !self.wants(&name) {
                continue;
            }
            let plain = self.overview_beside_plain_run(&name, "", &program).step_time;
            let cured = step_time(&self.run(&format!("{program} cured")));
            let first = &self.scratch.report(&name)["findings"][0];
            let gain = first["gain"].as_f64().unwrap_or(1.0);
            println!(
                "        {name}: {} at line {}, {gain:.2} for {:.2}, from {plain} to {cured} ms",
                first["id"],
                first["line"],
                plain / cured
            );
            errors.push((name, first["id"].as_str().unwrap_or("none") == id, gain * cured / plain));
        }
        for (name, is_right, ratio) in &errors {
            self.targets.at_least(
                &format!("right first findings of {name}"),
                f64::from(*is_right),
                1.0,
            );
            let most = if name == "heat" { 2.0 } else { 1.35 };
            self.targets.at_most("its gain is off by a factor of", ratio.max(2.0 - ratio), most);
        }
        let near = errors.iter().filter(|it| (it.2 - 1.0).abs() <= 0.15).count();
        self.targets.at_least(
            "percent of the gains within 15%",
            100.0 * near as f64 / errors.len() as f64,
            81.0,
        );
    }
}
