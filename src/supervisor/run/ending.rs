//! How a run ends: interrupts, deadlines, and which launch is to blame.

use super::{Blame, EXIT_FILE, OUTPUT_FILE, Outcome, Run};
use crate::failure::usage;
use crate::journal::{self, Stage};
use crate::orders::{self, Job};
use crate::report::Status;
use crate::supervisor::keeper::Exit;
use crate::supervisor::progress::seconds;
use crate::supervisor::{Session, deadline};
use anyhow::{Result, anyhow};
use rustix::process::Signal;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

/// How long agents get to finish their windows after Ctrl-C.
const WIND_DOWN: Duration = Duration::from_secs(15);
const WORRYING: Duration = Duration::from_secs(30);

fn journal_failure(code: i32) -> anyhow::Error {
    anyhow!(std::io::Error::from_raw_os_error(code))
        .context("the agent could not write its journal")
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
        if self.interrupts() > 0 && run.outcome.trouble.is_none() {
            run.outcome.trouble = Some((Status::Failed, "gpucount was interrupted".into()));
            run.wind_down();
        }
        let finished = run.journals.all.iter().all(|journal| journal.ended);
        if run
            .winding_down
            .is_some_and(|since| finished || since.elapsed() > WIND_DOWN || self.interrupts() > 1)
        {
            run.end_program();
        }
        if run.outcome.stopped {
            return Ok(());
        }
        let mut late = run
            .task
            .deadline
            .filter(|&limit| run.start.elapsed() > limit)
            .map(|limit| format!("the run took more than {}", seconds(limit)));
        let mut running = None;
        for (process, marker) in
            run.journals.all.iter().filter_map(|journal| journal.process().zip(journal.marker()))
        {
            let age = Duration::from_nanos(journal::monotonic().saturating_sub(marker.since));
            let limit = deadline::for_stage(
                marker.stage,
                self.settings.timeout,
                run.start.elapsed().saturating_sub(age),
            );
            let overdue = limit.filter(|&limit| age > limit).map(seconds);
            match marker.stage {
                Stage::JournalFailed(code) => return Err(journal_failure(code)),
                Stage::Running { launch, pass, .. } if overdue.is_some() || running.is_none() => {
                    running = Some(Blame { process, launch, pass });
                    if age > WORRYING && !std::mem::replace(&mut run.warned, true) {
                        let what = self.describe(Blame { process, launch, pass })?;
                        self.progress.say(&format!("still waiting for {what}; Ctrl-C keeps what there is, and --pass-timeout sets a deadline"));
                    }
                }
                _ => {}
            }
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
            if running.is_some() { run.end_program() } else { run.wind_down() }
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self, mut run: Run) -> Result<Outcome> {
        let exit = orders::read(&run.folder.join(EXIT_FILE))
            .unwrap_or(Exit::Signal(Signal::KILL.as_raw()));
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
            match marker.stage {
                Stage::JournalFailed(code) => return Err(journal_failure(code)),
                Stage::Running { launch, pass, .. }
                    if outcome.trouble.is_none() && !outcome.stopped =>
                {
                    outcome.blame = Some(Blame { process, launch, pass })
                }
                _ => {}
            }
        }
        if outcome.trouble.is_none() && !outcome.stopped {
            let text = match (outcome.blame, unfinished) {
                _ if self.interrupts() > 0 => Some("gpucount was interrupted".into()),
                (Some(blame), _) if exit.is_success() => {
                    Some(format!("a process ended in {}", self.describe(blame)?))
                }
                (Some(blame), _) => Some(format!("{exit} in {}", self.describe(blame)?)),
                _ if !exit.is_success() => Some(exit.to_string()),
                (None, Some(journal)) if self.problem.is_none() => {
                    Some(format!("{} ended abruptly, by _exit or a signal", journal.name))
                }
                _ => None,
            };
            outcome.trouble = text.map(|text| (Status::Failed, text));
        }
        if self.runs > 1 && outcome.trouble.is_some() && Some(&exit) != self.first_exit.as_ref() {
            self.show_last_output(&run.folder);
        }
        self.abrupt |=
            matches!(exit, Exit::Signal(_)) || run.task.job == Job::Nothing && unfinished.is_some();
        let outcome = Outcome {
            exit,
            passes: outcome.passes.clone(),
            trouble: outcome.trouble.clone(),
            ..*outcome
        };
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
