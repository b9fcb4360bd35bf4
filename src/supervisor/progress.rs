//! Progress: a bar on a terminal, and plain lines wherever a run turns out long.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::time::{Duration, Instant};

/// A profile that has been measuring for this long says how fast it is going.
const LONG: Duration = Duration::from_secs(4);

pub struct Progress {
    bar: ProgressBar,
    /// When the first launch was seen, and after how long the pace is told next.
    pace: Option<(Instant, Duration)>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::stderr_with_hz(5));
        if let Ok(style) =
            ProgressStyle::with_template("gpucount: {msg} {wide_bar} {percent}%, {eta} left")
        {
            bar.set_style(style);
        }
        Self { bar, pace: None }
    }

    pub fn is_visible(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// The unit is one pass of one launch. Until a run has listed them, `total` is what is known.
    pub fn show(&self, message: String, done: u64, total: u64) {
        if total > 0 {
            self.bar.set_length(total);
            self.bar.set_position(done.min(total));
            self.bar.set_message(message);
        }
    }

    /// `rows` are launches, or with `pooled` samples of them.
    pub fn tell_pace(&mut self, rows: u64, pooled: bool) {
        if rows == 0 {
            return;
        }
        let (since, due) = *self.pace.get_or_insert((Instant::now(), LONG));
        let elapsed = since.elapsed();
        if elapsed < due {
            return;
        }
        self.pace = Some((since, elapsed * 3));
        let (time, rate) = (seconds(elapsed), rows as f64 / elapsed.as_secs_f64());
        self.say(&match pooled {
            true => format!(
                "still multiplexing after {time}: a launch takes milliseconds until every kernel \
                 has had every pass. --replay-mode sampled, or `gpucount overview`, runs at full \
                 speed"
            ),
            false => format!(
                "{rows} launches in {time}, {rate:.1} a second. `gpucount overview` covers a \
                 whole program in seconds; --top 3 or -c N measures fewer launches; Ctrl-C keeps \
                 what there is"
            ),
        });
    }

    pub fn say(&self, text: &str) {
        self.bar.suspend(|| crate::text::warn(text));
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

pub fn seconds(time: Duration) -> String {
    format!("{} s", (time.as_secs_f64() * 10.0).round() / 10.0)
}
