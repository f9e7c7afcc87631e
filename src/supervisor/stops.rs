//! The reasons for which we end a child ourselves.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use super::link::FromLauncher;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// By `delegate cancel`, or by a signal to the launcher or to us.
    Cancelled,
    LauncherDied,
    TimedOut,
    Stalled,
    /// The provider keeps rejecting the key, and the harness keeps trying.
    KeyRejected,
    /// The harness has answered, and does not exit.
    Lingered,
}

impl Stop {
    /// How long the child has between TERM and KILL.
    pub fn grace(self) -> Duration {
        match self {
            Self::Cancelled | Self::TimedOut | Self::Stalled => Duration::from_secs(5),
            Self::LauncherDied | Self::KeyRejected | Self::Lingered => Duration::from_secs(2),
        }
    }
}

/// The stops that come from outside the child.
pub struct Stops {
    /// `None` for a detached run.
    launcher: Option<FromLauncher>,
    signals: [Signal; 4],
    control: Option<pipe::Receiver>,
    deadline: Option<Instant>,
    /// Once given, a stop holds for every later step of the run.
    given: Option<Stop>,
}

impl Stops {
    pub fn new(launcher: Option<FromLauncher>, timeout: Option<u64>) -> io::Result<Self> {
        Ok(Self {
            launcher,
            signals: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
                signal(SignalKind::hangup())?,
                signal(SignalKind::quit())?,
            ],
            control: None,
            // Past a century, the timer's own arithmetic could overflow.
            deadline: timeout
                .filter(|&seconds| seconds < 1 << 32)
                .map(|seconds| Instant::now() + Duration::from_secs(seconds)),
            given: None,
        })
    }

    /// Creates the FIFO through which `cancel` reaches us. Unlike a pid, it cannot lead to the wrong process.
    pub fn listen_at(&mut self, path: &Path) -> io::Result<()> {
        super::tree::make_fifo(path)?;
        // Open for writing too, so that it never reads as ended.
        let fifo = std::fs::OpenOptions::new().read(true).write(true).open(path)?;
        self.control = Some(pipe::Receiver::from_file(fifo)?);
        Ok(())
    }

    pub async fn next(&mut self) -> Stop {
        if let Some(stop) = self.given {
            return stop;
        }
        let [terminate, interrupt, hangup, quit] = &mut self.signals;
        let stop = tokio::select! {
            Some(byte) = async { Some(self.launcher.as_mut()?.read_u8().await) } => {
                if byte.is_ok() { Stop::Cancelled } else { Stop::LauncherDied }
            }
            Some(_) = async { Some(self.control.as_mut()?.read_u8().await) } => Stop::Cancelled,
            () = tokio::time::sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => Stop::TimedOut,
            _ = terminate.recv() => Stop::Cancelled,
            _ = interrupt.recv() => Stop::Cancelled,
            _ = hangup.recv() => Stop::Cancelled,
            _ = quit.recv() => Stop::Cancelled,
        };
        *self.given.insert(stop)
    }

    /// The stop that has already come, if any.
    pub async fn pending(&mut self) -> Option<Stop> {
        // Yielding lets the runtime look at its descriptors once.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            stop = self.next() => Some(stop),
            () = std::future::ready(()) => None,
        }
    }
}
