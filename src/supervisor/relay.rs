//! Passes the program's output on, and ends its last line if the program has not.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::thread::JoinHandle;

pub struct Relay(JoinHandle<()>);

fn identity(stream: BorrowedFd) -> Option<(u64, u64)> {
    let facts = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
    Some((facts.dev(), facts.ino()))
}

impl Relay {
    /// `None` on a terminal, which the program keeps.
    pub fn start(command: &mut Command) -> io::Result<Option<Self>> {
        if io::stdout().is_terminal() {
            return Ok(None);
        }
        let (mut reader, writer) = io::pipe()?;
        // Two streams into one file keep their order.
        if identity(io::stdout().as_fd()) == identity(io::stderr().as_fd()) {
            command.stderr(writer.try_clone()?);
        }
        command.stdout(writer);
        let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let copy = move || {
            let (mut buffer, mut last) = (vec![0; 64 << 10], b'\n');
            while let Ok(length @ 1..) = reader.read(&mut buffer)
                && out.write_all(&buffer[..length]).is_ok()
            {
                last = buffer[length - 1];
            }
            let _ = out.write_all(if last == b'\n' { b"" } else { b"\n" });
        };
        Ok(Some(Self(std::thread::spawn(copy))))
    }

    /// Waits until the output has ended, and its last line with it.
    pub fn finish(self) {
        let _ = self.0.join();
    }
}
