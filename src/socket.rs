//! How a capture reaches an agent on standby: a Unix socket with no file and no port. Each end talks
//! only to its own user, and the kernel tells either when the other has died.

use crate::journal::{OwnFile, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

/// An agent's socket has this name, then its build, and then what makes it unique.
pub const PREFIX: &str = "gpucount-standby-";
const LONGEST_MESSAGE: usize = 8192;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Set up, with a journal in this folder.
    Prepare(PathBuf),
    /// Capture for this long, or else until the socket closes.
    Start(Option<Duration>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Accepted,
    Ready,
    /// Another capture is in progress.
    Busy,
    /// The agent never started, for this `Record::Problem`.
    Unusable(Record),
    /// It has stopped since.
    Failed,
    /// The program's own profiler has CUPTI.
    Yielded,
    CannotWrite(String),
}

pub fn prefix_of(build: u64) -> String {
    format!("{PREFIX}{build:016x}-")
}

pub struct Socket(OwnFile);

impl Socket {
    fn own(descriptor: OwnedFd) -> io::Result<Self> {
        OwnFile::new(descriptor.into()).map(Self)
    }

    fn new(name: &str) -> io::Result<(Self, net::SocketAddrUnix)> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        Ok((Self::own(socket)?, net::SocketAddrUnix::new_abstract_name(name.as_bytes())?))
    }

    pub fn listen(name: &str) -> io::Result<Self> {
        let (socket, address) = Self::new(name)?;
        net::bind(socket.0.get()?, &address)?;
        net::listen(socket.0.get()?, 64)?;
        Ok(socket)
    }

    /// With the ID of the process that listens.
    pub fn connect(name: &str) -> io::Result<(Self, u32)> {
        let (socket, address) = Self::new(name)?;
        net::connect(socket.0.get()?, &address)?;
        let pid = socket.peer()?;
        Ok((socket, pid))
    }

    fn peer(&self) -> io::Result<u32> {
        let (user, pid) = crate::ffi::os::peer_of(self.0.get()?)?;
        let is_own = user == rustix::process::geteuid().as_raw();
        is_own.then_some(pid).ok_or(io::ErrorKind::PermissionDenied.into())
    }

    /// The events that have come within `patience`.
    fn events(&self, patience: Duration) -> io::Result<PollFlags> {
        let mut watched = [PollFd::new(self.0.get()?, PollFlags::IN | PollFlags::RDHUP)];
        let _ = poll(&mut watched, Timespec::try_from(patience).ok().as_ref());
        Ok(watched[0].revents())
    }

    /// An error means that the program has closed the socket.
    pub fn accept(&self, patience: Duration) -> io::Result<Option<Self>> {
        self.events(patience)?;
        let caller = net::accept_with(self.0.get()?, FLAGS).ok().and_then(|it| Self::own(it).ok());
        Ok(caller.filter(|it| it.peer().is_ok()))
    }

    /// A message that cannot be sent shows as a closed socket.
    pub fn send(&self, message: &impl Serialize) {
        if let (Ok(socket), Ok(bytes)) = (self.0.get(), postcard::to_stdvec(message)) {
            let _ = net::send(socket, &bytes, SendFlags::NOSIGNAL);
        }
    }

    pub fn receive<T: DeserializeOwned>(&self, patience: Duration) -> Option<T> {
        self.events(patience).ok()?;
        let mut bytes = [0; LONGEST_MESSAGE];
        let (length, _) = net::recv(self.0.get().ok()?, &mut bytes, RecvFlags::empty()).ok()?;
        postcard::from_bytes(&bytes[..length]).ok()
    }

    /// Whether the other end has died, or will send no more.
    pub fn is_closed(&self) -> bool {
        let ends = PollFlags::RDHUP | PollFlags::HUP | PollFlags::ERR;
        self.events(Duration::ZERO).map_or(true, |events| events.intersects(ends))
    }

    /// Unlike dropping it, this also holds for the copies that forked children have.
    pub fn close(&self) {
        let _ = self.0.get().map(|socket| net::shutdown(socket, net::Shutdown::Write));
    }
}
