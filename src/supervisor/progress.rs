//! The progress bar, shown only on a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::time::Duration;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::stderr_with_hz(5));
        if let Ok(style) =
            ProgressStyle::with_template("gpucount: {msg} {wide_bar} {percent}%, {eta} left")
        {
            bar.set_style(style);
        }
        Self(bar)
    }

    pub fn is_visible(&self) -> bool {
        !self.0.is_hidden()
    }

    /// The unit is one pass of one launch. Until a run has listed them, `total` is what is known.
    pub fn show(&self, message: String, done: u64, total: u64) {
        if total > 0 {
            self.0.set_length(total);
            self.0.set_position(done.min(total));
            self.0.set_message(message);
        }
    }

    pub fn say(&self, text: &str) {
        self.0.suspend(|| crate::output::warn(text));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

pub fn seconds(time: Duration) -> String {
    format!("{} s", (time.as_secs_f64() * 10.0).round() / 10.0)
}
