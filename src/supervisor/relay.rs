//! Passes the program's output on, and ends its last line if the program has not.

use rustix::event::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

pub struct Relay {
    thread: JoinHandle<()>,
    /// Closing it tells the thread that the program has ended.
    running: PipeWriter,
}

fn identity(stream: BorrowedFd) -> Option<(u64, u64)> {
    let facts = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
    Some((facts.dev(), facts.ino()))
}

fn copy(mut output: PipeReader, running: PipeReader, mut out: File) {
    let (mut buffer, mut last) = (vec![0; 1 << 20], b'\n');
    loop {
        let mut pipes = [&running, &output].map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let _ = poll(&mut pipes, None);
        let [has_ended, has_output] = pipes.map(|pipe| pipe.revents());
        if !has_output.is_empty() {
            let Ok(length @ 1..) = output.read(&mut buffer) else { break };
            last = buffer[length - 1];
            if out.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        // Children in the background still have the pipe, and would die if nobody read it.
        if !has_ended.is_empty() && !has_output.contains(PollFlags::HUP) {
            let _ = Command::new("cat").stdin(output).stderr(Stdio::null()).spawn();
            break;
        }
    }
    let _ = out.write_all(if last == b'\n' { b"" } else { b"\n" });
}

impl Relay {
    /// `None` on a terminal, which the program keeps.
    pub fn start(command: &mut Command) -> io::Result<Option<Self>> {
        if io::stdout().is_terminal() {
            return Ok(None);
        }
        let ((output, writer), (watched, running)) = (io::pipe()?, io::pipe()?);
        // Two streams into one file keep their order.
        if identity(io::stdout().as_fd()) == identity(io::stderr().as_fd()) {
            command.stderr(writer.try_clone()?);
        }
        command.stdout(writer);
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Some(Self { thread: std::thread::spawn(|| copy(output, watched, out)), running }))
    }

    /// Call it once the program has ended. It waits until that output is passed on.
    pub fn finish(self) {
        drop(self.running);
        let _ = self.thread.join();
    }
}
