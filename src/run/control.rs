//! What reaches a supervisor from outside: control messages, signals, and its deadline.

use futures_util::future::select_all;
use std::io::Write;

use rustix::fs::{FileTypeExt, OFlags};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use super::link::FromLauncher;
use crate::lock;
use crate::model::Control;
use crate::prelude::*;
use crate::process::make_fifo;
use crate::store::{Part, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// By `delegate cancel`, or by a signal to the launcher or to us.
    Cancelled,
    LauncherDied,
    TimedOut,
    Stalled,
    /// The provider rejects the key or the account is spent, and the harness keeps trying.
    AccountRefused,
    /// A cap is reached, or cannot be held after all.
    Capped,
    /// The agent is to go on with a new message.
    Steered,
    /// The harness has answered, and does not exit.
    Lingered,
}

impl Stop {
    /// How long the child has before KILL. A harness spends the first part of that on an interrupt, and the rest on TERM.
    pub fn grace(self) -> Duration {
        match self {
            Self::Cancelled | Self::TimedOut | Self::Stalled | Self::Capped | Self::Steered => Duration::from_secs(5),
            Self::LauncherDied | Self::AccountRefused | Self::Lingered => Duration::from_secs(2),
        }
    }
}

pub enum Heard {
    Stop(Stop),
    /// Any but a cancel.
    Message(Control),
}

/// The stops that come from outside the child.
pub struct Stops {
    /// `None` for a detached run.
    launcher: Option<FromLauncher>,
    /// Each of these cancels the run.
    signals: Vec<Signal>,
    control: Option<Lines<BufReader<pipe::Receiver>>>,
    deadline: Option<Instant>,
    /// Once given, a stop holds for every later step of the run.
    given: Option<Stop>,
}

impl Stops {
    pub fn new(launcher: Option<FromLauncher>, timeout: Option<u64>) -> io::Result<Self> {
        let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup(), SignalKind::quit()];
        let signals = kinds.into_iter().map(signal).collect::<io::Result<_>>()?;
        Ok(Self { launcher, signals, control: None, deadline: deadline_after(timeout), given: None })
    }

    /// Starts the time again, for an engine that takes over. Any other stop still holds.
    pub fn restart_timer(&mut self, timeout: Option<u64>) {
        self.deadline = deadline_after(timeout);
        self.given.take_if(|stop| *stop == Stop::TimedOut);
    }

    pub fn given(&self) -> Option<Stop> {
        self.given
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Creates the FIFO through which control messages reach us. Unlike a pid, it cannot lead to the wrong process.
    pub fn listen_at(&mut self, path: &Path) -> io::Result<()> {
        make_fifo(path)?;
        // Open for writing too, so that it never reads as ended.
        let fifo = std::fs::OpenOptions::new().read(true).write(true).open(path)?;
        self.control = Some(BufReader::new(pipe::Receiver::from_file(fifo)?).lines());
        Ok(())
    }

    /// Any other message is passed over. Steers stay in the inbox.
    pub async fn next(&mut self) -> Stop {
        loop {
            if let Heard::Stop(stop) = self.hear().await {
                return stop;
            }
        }
    }

    pub async fn hear(&mut self) -> Heard {
        if let Some(stop) = self.given {
            return Heard::Stop(stop);
        }
        let signalled = select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let stop = tokio::select! {
            // All that a launcher sends is a cancel.
            Some(message) = async { Some(next_message(self.launcher.as_mut()?).await) } => message.map_or(Stop::LauncherDied, |_| Stop::Cancelled),
            Some(message) = async { next_message(self.control.as_mut()?).await } => match message {
                Control::Cancel => Stop::Cancelled,
                message => return Heard::Message(message),
            },
            () = tokio::time::sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => Stop::TimedOut,
            _ = signalled => Stop::Cancelled,
        };
        tracing::debug!(?stop, "stopping");
        Heard::Stop(*self.given.insert(stop))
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

/// `None` at the end of the stream.
async fn next_message(lines: &mut Lines<impl AsyncBufRead + Unpin>) -> Option<Control> {
    loop {
        match json::from_str(&lines.next_line().await.ok()??) {
            Ok(message) => return Some(message),
            Err(cause) => tracing::warn!(%cause, "a control message was not understood"),
        }
    }
}

fn deadline_after(seconds: Option<u64>) -> Option<Instant> {
    // Past a century, the timer's own arithmetic could overflow.
    seconds.filter(|&seconds| seconds < 1 << 32).map(|seconds| Instant::now() + Duration::from_secs(seconds))
}

/// Sends a message to a run's supervisor, from another process.
pub fn send_control(run: &Run, message: &Control) -> io::Result<()> {
    // The channel of an ended run may by now be that of the run that resumed it.
    if !lock::is_held(run.record.open(Part::Lock))? {
        return Ok(());
    }
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut channel = File::from(rustix::fs::open(run.spec().scratch.control(), flags, rustix::fs::Mode::empty())?);
    // The path comes from a record, which must not be able to make us write to a file.
    if !channel.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("its control channel is not a FIFO"));
    }
    channel.write_all(format!("{}\n", serde_json::json!(message)).as_bytes())
}
