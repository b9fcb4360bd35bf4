//! Gives every run of the program the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

/// What has been read from a pipe so far.
pub struct Spool {
    file: File,
    /// Held while more is read from the pipe.
    filling: Mutex<()>,
}

pub enum Input {
    /// Only one run is expected, or a device gives each run what it gives.
    Inherited,
    /// What was typed for the first run cannot be given again.
    Terminal {
        used: bool,
    },
    File(File, u64),
    Pipe(Arc<Spool>),
}

impl Spool {
    /// Reads from the pipe only what no earlier run has asked for.
    fn feed(&self, mut program: impl Write) -> io::Result<()> {
        let (mut buffer, mut offset) = (vec![0; 64 << 10], 0);
        loop {
            let mut length = self.file.read_at(&mut buffer, offset)?;
            if length == 0 {
                let _filling = self.filling.lock().unwrap_or_else(PoisonError::into_inner);
                if self.file.metadata()?.len() > offset {
                    continue;
                }
                length = io::stdin().read(&mut buffer)?;
                if length == 0 {
                    return Ok(());
                }
                self.file.write_all_at(&buffer[..length], offset)?;
            }
            program.write_all(&buffer[..length])?;
            offset += length as u64;
        }
    }
}

impl Input {
    pub fn new(may_rerun: bool, folder: &Path) -> io::Result<Self> {
        let Ok(mut own) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
            return Ok(Self::Inherited);
        };
        let kind = own.metadata()?.file_type();
        Ok(match () {
            () if !may_rerun => Self::Inherited,
            () if own.is_terminal() => Self::Terminal { used: false },
            () if kind.is_file() => {
                let start = own.stream_position()?;
                Self::File(own, start)
            }
            () if kind.is_char_device() => Self::Inherited,
            () => Self::Pipe(Arc::new(Spool {
                file: tempfile::tempfile_in(folder)?,
                filling: Mutex::new(()),
            })),
        })
    }

    pub fn is_exhausted_terminal(&self) -> bool {
        matches!(self, Self::Terminal { used: true })
    }

    pub fn for_next_run(&mut self) -> io::Result<Stdio> {
        Ok(match self {
            Self::Inherited => Stdio::inherit(),
            Self::Terminal { used } => {
                if std::mem::replace(used, true) {
                    Stdio::null()
                } else {
                    Stdio::inherit()
                }
            }
            Self::File(file, start) => {
                file.seek(SeekFrom::Start(*start))?;
                file.try_clone()?.into()
            }
            Self::Pipe(spool) => {
                let (spool, (reader, writer)) = (spool.clone(), io::pipe()?);
                std::thread::spawn(move || spool.feed(writer));
                reader.into()
            }
        })
    }
}
