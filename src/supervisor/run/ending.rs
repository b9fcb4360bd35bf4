//! How a run ends: interrupts, deadlines, and which launch is to blame.

use super::{OUTPUT_FILE, Run, Subject};
use crate::config::Job;
use crate::failure::usage;
use crate::journal::{Mode, Stage, Wait};
use crate::store::{ReportWriter, Status};
use crate::supervisor::history::{Blame, Outcome};
use crate::supervisor::progress::seconds;
use crate::supervisor::reaper::{Ending, Exit};
use crate::supervisor::signals::{self, running_since};
use crate::supervisor::{Session, deadline};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

/// How long agents get to finish their windows, once they have been told to.
const WIND_DOWN: Duration = Duration::from_secs(15);
/// An agent shows twenty times a second that it runs.
const SILENT: Duration = Duration::from_secs(20);

/// What to tell the user of a stage that has lasted so long, and a key by which it is told once.
fn still(stage: Stage, age: Duration) -> Option<(String, String)> {
    let (patience, what) = match stage {
        Stage::Waiting(Wait::Counters, _) => {
            (0.3, "its turn at the GPU's counters, which another profiled process has")
        }
        Stage::Waiting(Wait::EarlierWork, _) => (3.0, "the program's earlier GPU work"),
        Stage::Waiting(Wait::OtherThreads, _) => (3.0, "a driver call of another thread"),
        Stage::Waiting(Wait::Supervisor, _) => (10.0, "the plan"),
        Stage::Preparing => (10.0, "the driver or CUPTI to prepare a pass"),
        Stage::Saving { done, total } if total > 16 << 30 => {
            let text =
                format!("saving GPU memory for replay: {} of {} GiB", done >> 30, total >> 30);
            return Some((format!("saving {}", 4 * done / total), text));
        }
        _ => return None,
    };
    let limit = if let Stage::Waiting(_, limit) = stage {
        format!(", for at most {}", seconds(Duration::from_nanos(limit)))
    } else {
        String::new()
    };
    (age.as_secs_f64() > patience)
        .then(|| (what.into(), format!("still waiting for {what}{limit}")))
}

impl Run {
    /// The report lacks the rest of the run's launches, for this reason.
    pub(super) fn cut(&mut self, reason: String) {
        self.outcome.abrupt = true;
        self.outcome.trouble.get_or_insert((Status::Failed, reason));
    }

    /// Once the program has ended: whether agents in its background children are still finishing.
    pub(super) fn awaits_survivors(&mut self, report: &ReportWriter) -> Result<bool> {
        if self.ending.as_ref().is_none_or(|ending| ending.survivors == 0) {
            return Ok(false);
        }
        self.journals.discover(report)?;
        if self.journals.all.iter().all(|journal| journal.ended || !journal.is_alive()) {
            return Ok(false);
        }
        self.cut(
            "the program ended while a process that uses the GPU ran on in the background".into(),
        );
        self.wind_down();
        Ok(self.winding_down.is_some_and(|since| since.elapsed() < WIND_DOWN))
    }

    /// A run that only watches goes on to the program's end. Any other stops measuring, so that the
    /// program can shut down at its own speed.
    fn notice_interrupts(&mut self) {
        let only_watches =
            matches!(self.task.job, Job::Trace | Job::Count(Mode::Sampled | Mode::Overview));
        if signals::is_forced() || signals::is_interrupted() && !only_watches {
            self.cut("gpucount was interrupted".into());
            self.wind_down();
        }
        self.outcome.stopped |= signals::is_forced();
    }
}

impl Session<'_> {
    pub(super) fn describe(&self, blame: Blame) -> Result<String> {
        let kernel =
            self.report.kernel_of(blame.launch.shape)?.unwrap_or_else(|| "(unknown)".into());
        let row = self
            .report
            .launch(blame.process, blame.launch)?
            .map(|id| format!(" (launch {id})"))
            .unwrap_or_default();
        Ok(match blame.pass {
            0 => format!(
                "kernel {kernel}{row}, during the program's own run of it before pass {}",
                self.report.info.running.first().unwrap_or(&1)
            ),
            pass => format!("kernel {kernel}{row}, during pass {pass}"),
        })
    }

    /// Acts on interrupts, and on deadlines that have passed.
    pub(super) fn watch(&mut self, run: &mut Run) -> Result<()> {
        run.notice_interrupts();
        if signals::is_interrupted()
            && matches!(run.subject, Subject::Program(_))
            && run.told.insert("interrupt".into())
        {
            self.progress.say("waiting for the program to end; a second Ctrl-C kills it");
        }
        let finished = run.journals.all.iter().all(|journal| journal.ended);
        if run.ends_program
            && run.winding_down.is_some_and(|since| finished || since.elapsed() > WIND_DOWN)
        {
            run.end_program();
        }
        if run.outcome.stopped {
            return Ok(());
        }
        let mut late = run
            .task
            .deadline
            .filter(|&limit| running_since(run.start) > limit)
            .map(|limit| format!("the run took more than {}", seconds(limit)));
        let mut running = None;
        self.notice_silent_agents(run)?;
        for journal in &run.journals.all {
            let Some((process, marker)) = journal.process().zip(journal.marker()) else { continue };
            let age = running_since(marker.since);
            let limit = deadline::for_stage(
                marker.stage,
                self.settings.timeout,
                running_since(run.start).saturating_sub(age),
            );
            // What a dead process was doing has no deadline.
            if limit.is_none() || !journal.is_alive() {
                continue;
            }
            let overdue = limit.filter(|&limit| age > limit).map(seconds);
            let mut news = still(marker.stage, age);
            if let Stage::Running { launch, pass, .. } = marker.stage
                && (overdue.is_some() || running.is_none())
            {
                running = Some(Blame { process, launch, pass });
                if age > Duration::from_secs(10) && !run.told.contains("kernel") {
                    let what = self.describe(Blame { process, launch, pass })?;
                    news = Some((
                        "kernel".into(),
                        format!(
                            "still waiting for {what}; Ctrl-C keeps what there is, and \
                             --pass-timeout sets a deadline"
                        ),
                    ));
                }
            }
            news.into_iter()
                .filter(|(key, _)| run.told.insert(key.clone()))
                .for_each(|(_, text)| self.progress.say(&text));
            if let Some(limit) = overdue {
                late = Some(format!("the GPU made no progress for {limit}"));
                break;
            }
        }
        if let Some(mut text) = late.filter(|_| {
            run.outcome.trouble.as_ref().is_none_or(|(status, _)| *status != Status::Timeout)
        }) {
            text.extend(
                running
                    .map(|blame| self.describe(blame))
                    .transpose()?
                    .map(|what| format!(" in {what}")),
            );
            (run.outcome.trouble, run.outcome.blame) = (Some((Status::Timeout, text)), running);
            // An agent that is not stuck can still save its window or its trace.
            if running.is_some() { run.end_program() } else { run.wind_down_and_end() }
        }
        Ok(())
    }

    /// The program goes on without such an agent, and what it has written is kept.
    fn notice_silent_agents(&mut self, run: &mut Run) -> Result<()> {
        for journal in &run.journals.all {
            let text = match journal.marker().map(|marker| marker.stage) {
                Some(Stage::JournalFailed(code)) => {
                    let text = format!(
                        "the agent in {} stopped writing its journal ({}), so its later launches \
                         are missing",
                        journal.name,
                        std::io::Error::from_raw_os_error(code)
                    );
                    run.outcome.abrupt = true;
                    run.outcome.trouble.get_or_insert((Status::Failed, text.clone()));
                    self.history.problem.get_or_insert(text);
                    continue;
                }
                Some(Stage::Idle | Stage::Holding)
                    if journal.silence().min(Some(running_since(run.start))) > Some(SILENT)
                        && journal.is_alive() =>
                {
                    format!(
                        "the agent in {} stopped writing for over {}, although its process lives",
                        journal.name,
                        seconds(SILENT)
                    )
                }
                _ => continue,
            };
            if run.told.insert(text.clone()) {
                self.progress.say(&text);
                self.report.note(&text)?;
            }
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self, mut run: Run) -> Result<Outcome> {
        self.notice_silent_agents(&mut run)?;
        run.notice_interrupts();
        self.history.left_undone |= signals::is_forced();
        let Ending { exit, survivors } = run.ending.take().context("the program has not ended")?;
        self.history.survivors = survivors;
        if survivors > 0 && self.history.started == 1 {
            self.report.note(
                "the program left processes running in the background, and whatever they do from \
                 then on is not in the report",
            )?;
        }
        if let Some(note) = run
            .neighbours
            .take()
            .and_then(|it| it.finish(self.report.has_bursts().unwrap_or(false)))
        {
            self.report.note(note)?;
        }
        if let Exit::NotStarted(error) = &exit {
            return Err(usage(format!(
                "{} could not be started: {error}",
                self.settings.command[0].to_string_lossy()
            )));
        }
        let outcome = &mut run.outcome;
        // A process that ends without its exit handlers has lost nothing unless it held data back.
        let unfinished = run
            .journals
            .all
            .iter()
            .find(|journal| journal.marker().is_some_and(|marker| marker.stage != Stage::Idle));
        for (process, marker) in
            run.journals.all.iter().filter_map(|journal| journal.process().zip(journal.marker()))
        {
            if let Stage::Running { launch, pass, .. } = marker.stage
                && outcome.trouble.is_none()
                && !outcome.stopped
            {
                outcome.blame = Some(Blame { process, launch, pass });
            }
        }
        if outcome.trouble.is_none() && !outcome.stopped {
            let text = match (outcome.blame, unfinished) {
                (Some(blame), _) if exit.is_success() => {
                    Some(format!("a process ended in {}", self.describe(blame)?))
                }
                (Some(blame), _) => Some(format!("{exit} in {}", self.describe(blame)?)),
                _ if !exit.is_success() => Some(exit.to_string()),
                (None, Some(journal)) if self.history.problem.is_none() => {
                    Some(format!("{} ended abruptly, by _exit or a signal", journal.name))
                }
                _ => None,
            };
            outcome.trouble = text.map(|text| (Status::Failed, text));
        }
        if self.history.started > 1
            && outcome.trouble.is_some()
            && Some(&exit) != self.history.first_exit.as_ref()
        {
            self.show_last_output(&run.folder);
        }
        outcome.abrupt |=
            matches!(exit, Exit::Signal(_)) || self.report.info.is_traced() && unfinished.is_some();
        let outcome = Outcome { exit, ..outcome.clone() };
        if !self.settings.keep_journals {
            let _ = fs::remove_dir_all(&run.folder);
        }
        Ok(outcome)
    }

    /// The output of reruns is hidden, but the end of a failed one's usually says why.
    fn show_last_output(&self, folder: &Path) {
        use std::os::unix::fs::FileExt;
        let Ok(file) = File::open(folder.join(OUTPUT_FILE)) else { return };
        let mut tail = [0; 2048];
        let length = file
            .metadata()
            .and_then(|facts| file.read_at(&mut tail, facts.len().saturating_sub(2048)))
            .unwrap_or(0);
        let text = String::from_utf8_lossy(&tail[..length]);
        let lines: Vec<&str> = text.lines().collect();
        for line in &lines[lines.len().saturating_sub(4)..] {
            self.progress.say(&format!("the failed run printed: {line}"));
        }
    }
}
