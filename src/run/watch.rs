//! Runs one command until it and everything that it started are gone.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use super::control::Heard;
use super::control::{Stop, Stops};
use crate::model::Control;
use crate::prelude::*;
use crate::process::{Descendants, die_with_parent};
use tokio::sync::mpsc;

const TICK: Duration = Duration::from_millis(250);
/// After the child exits, a helper such as `tee` may still be passing its last output on.
const FLUSH_TIME: Duration = Duration::from_millis(100);
/// Of a stop's grace. Harnesses take 0.6 s at most to end a turn.
const INTERRUPT_SHARE: f32 = 0.4;
const LEFTOVER_GRACE: Duration = Duration::from_secs(2);
/// A process in uninterruptible sleep, or one that changed its user, may never die.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
const KILL_INTERVAL: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// How a command gets the chance to end in good order, before TERM.
#[derive(PartialEq)]
pub enum Interrupt {
    None,
    /// As by Ctrl-C.
    BySignal,
    /// The observer has asked it to.
    Asked,
}

pub trait Observer {
    fn started(&mut self, _pid: u32) {}
    /// This and the next two give a reason if the command should be ended.
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> Option<Stop>;

    fn message(&mut self, message: Control) -> Option<Stop>;

    /// Called a few times a second.
    fn tick(&mut self) -> Option<Stop>;
    /// We are about to end the command.
    fn stopping(&mut self) -> Interrupt {
        Interrupt::None
    }
    /// The command itself has ended. What it started may not have.
    fn exited(&mut self) {}
    /// How long the command's own helpers may outlive it.
    fn wind_down(&self) -> Duration {
        Duration::ZERO
    }
}

#[derive(Debug, Default)]
pub struct Exit {
    /// `None` if the child could not be killed.
    pub code: Option<u8>,
    /// Why we ended it, if we did.
    pub stop: Option<Stop>,
    /// Processes that outlived the child and had to be ended.
    pub leftovers: usize,
    /// Processes that could not be.
    pub survivors: usize,
    /// The child closed its stdin, or ended, before it had been given all of its input.
    pub input_cut_short: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    Running,
    Interrupting { until: Instant, kill_at: Instant },
    Flushing { until: Instant },
    Terminating { until: Instant },
    Killing { until: Instant, give_up: Instant },
}

/// Its stdin gets what comes on `input`, and is closed when that is. Output goes to the observer if `capture` is set,
/// and to our own stdout and stderr otherwise.
pub async fn watch(
    mut command: Command,
    input: Option<mpsc::Receiver<Vec<u8>>>,
    capture: bool,
    stops: &mut Stops,
    observer: &mut impl Observer,
) -> io::Result<Exit> {
    let mut descendants = Descendants::new();
    // The runs that it detaches outlive it, if it ends by itself.
    descendants.spares_detached = true;
    let mut deaths = signal(SignalKind::child())?;
    // Caught, so that a log that outgrows `ulimit -f` is a failed write and not our death.
    let _oversize = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let output = || if capture { Stdio::piped() } else { Stdio::inherit() };
    command.stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() });
    command.stdout(output()).stderr(output()).process_group(0);
    die_with_parent(&mut command);
    // `descendants` reaps it, along with the orphans that we adopt.
    let mut child = command.spawn()?;
    descendants.follow(&child);
    observer.started(child.id());

    let stdin = child.stdin.take().map(|stdin| pipe::Sender::from_owned_fd(stdin.into())).transpose()?;
    // In a task of its own, since a child may write a great deal before it reads anything.
    let has_prompt = Arc::new(AtomicBool::new(false));
    let feeder = stdin.zip(input).map(|(stdin, input)| tokio::spawn(feed(stdin, input, Arc::clone(&has_prompt))));
    let mut stdout = Pipe::new(Stream::Stdout, child.stdout.take())?;
    let mut stderr = Pipe::new(Stream::Stderr, child.stderr.take())?;
    let mut ticks = interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let (mut phase, mut exit) = (Phase::Running, Exit::default());
    loop {
        let (running, until) = match phase {
            Phase::Running => (true, Instant::now()),
            Phase::Interrupting { until, .. }
            | Phase::Flushing { until }
            | Phase::Terminating { until }
            | Phase::Killing { until, .. } => (false, until),
        };
        let stop = tokio::select! {
            bytes = stdout.read() => observer.output(Stream::Stdout, bytes),
            bytes = stderr.read() => observer.output(Stream::Stderr, bytes),
            heard = stops.hear(), if running => match heard {
                Heard::Stop(stop) => Some(stop),
                Heard::Message(message) => observer.message(message),
            },
            _ = ticks.tick() => {
                descendants.keep_track();
                observer.tick()
            }
            _ = deaths.recv() => {
                if !descendants.reap() {
                    break;
                }
                if running && descendants.child_exit().is_some() {
                    observer.exited();
                    phase = Phase::Flushing { until: Instant::now() + FLUSH_TIME + observer.wind_down() };
                } else if let Phase::Interrupting { kill_at, .. } = phase && descendants.child_exit().is_some() {
                    phase = Phase::Interrupting { until: Instant::now(), kill_at };
                }
                None
            }
            () = sleep_until(until), if !running => {
                let now = Instant::now();
                phase = match phase {
                    _ if !descendants.reap() => break,
                    Phase::Killing { give_up, .. } if now >= give_up => {
                        exit.survivors = descendants.kill_all();
                        break;
                    }
                    Phase::Running | Phase::Flushing { .. } => {
                        exit.leftovers = descendants.signal(Signal::TERM);
                        Phase::Terminating { until: now + LEFTOVER_GRACE }
                    }
                    Phase::Interrupting { kill_at, .. } => {
                        descendants.signal(Signal::TERM);
                        Phase::Terminating { until: kill_at }
                    }
                    Phase::Terminating { .. } => Phase::Killing { until: now, give_up: now + KILL_PATIENCE },
                    Phase::Killing { give_up, .. } => {
                        descendants.signal(Signal::KILL);
                        Phase::Killing { until: now + KILL_INTERVAL, give_up }
                    }
                };
                None
            }
        };
        if let Some(stop) = stop.filter(|_| running) {
            exit.stop = Some(stop);
            descendants.spares_detached &= matches!(stop, Stop::Lingered | Stop::Steered);
            let (interrupt, now) = (observer.stopping(), Instant::now());
            if interrupt == Interrupt::BySignal {
                descendants.interrupt_child();
            }
            let is_owed = interrupt != Interrupt::None && stop != Stop::Lingered;
            let patience = if is_owed { stop.grace().mul_f32(INTERRUPT_SHARE) } else { Duration::ZERO };
            phase = Phase::Interrupting { until: now + patience, kill_at: now + stop.grace() };
        }
    }

    stdout.drain(observer);
    stderr.drain(observer);
    if let Some(feeder) = feeder {
        feeder.abort();
        exit.input_cut_short = !has_prompt.load(Ordering::Relaxed);
    }
    Ok(Exit { code: descendants.child_exit(), ..exit })
}

/// The prompt comes first.
async fn feed(mut stdin: pipe::Sender, mut input: mpsc::Receiver<Vec<u8>>, has_prompt: Arc<AtomicBool>) {
    while let Some(bytes) = input.recv().await
        && stdin.write_all(&bytes).await.is_ok()
    {
        has_prompt.store(true, Ordering::Relaxed);
    }
}

struct Pipe {
    stream: Stream,
    /// `None` once it has ended.
    receiver: Option<pipe::Receiver>,
    buffer: Vec<u8>,
}

impl Pipe {
    fn new(stream: Stream, end: Option<impl Into<OwnedFd>>) -> io::Result<Self> {
        let receiver = end.map(|end| pipe::Receiver::from_owned_fd(end.into())).transpose()?;
        Ok(Self { stream, receiver, buffer: vec![0; CHUNK_BYTES] })
    }

    /// Waits for output. After the end of the pipe, waits for ever.
    async fn read(&mut self) -> &[u8] {
        while let Some(receiver) = &mut self.receiver {
            match receiver.read(&mut self.buffer).await {
                Ok(0) | Err(_) => self.receiver = None,
                Ok(length) => return &self.buffer[..length],
            }
        }
        std::future::pending().await
    }

    /// Takes what is already in the pipe. It does not wait for the end, which a survivor could put off for ever.
    fn drain(&mut self, observer: &mut impl Observer) {
        let Some(receiver) = self.receiver.take() else { return };
        // A pipe holds at most 1 MiB.
        for _ in 0..64 {
            match rustix::io::read(&receiver, &mut self.buffer) {
                Ok(0) | Err(_) => return,
                Ok(length) => _ = observer.output(self.stream, &self.buffer[..length]),
            }
        }
    }
}
