//! Follows a harness through one turn: it records the output, talks back, and says when the turn must stop.

use std::collections::VecDeque;
use std::time::Instant;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::control::Stop;
use super::recorder::Recorder;
use super::steering::Place;
use super::watch::{Interrupt, Observer, Stream};
use crate::harness::TurnSoFar;
use crate::host::Host;
use crate::model::{Control, Event, SteerMethod};
use crate::plan::brief;
use crate::prelude::*;
use crate::text::is_plain;

/// Time for a harness to save its session and exit, once its turn is over.
const LINGER: Duration = Duration::from_secs(3);
/// A turn that is over sooner would only have to fetch the code again.
const SETTLING: Duration = Duration::from_millis(250);
/// A harness that is this many writes behind asks and asks and never reads, and gets no more.
const INPUT_BACKLOG: usize = 256;
const INPUT_BACKLOG_BYTES: usize = 1 << 20;
/// A session's files only grow, so reading them takes at most one part in this many of the time.
const READING_SHARE: u32 = 20;
/// A cost may come a moment after the tokens that it is for. After this many tool calls and results more, none will.
const STEPS_TO_GIVE_A_COST: u64 = 3;

pub struct HarnessObserver<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    turn: Facts,
    /// Until its stdin is closed.
    input: Option<mpsc::Sender<Vec<u8>>>,
    /// The sizes of the writes that wait in it, oldest first.
    backlog: VecDeque<usize>,
    /// Serves its commands.
    commands: Option<JoinSet<()>>,
    last_output: Instant,
    turn_over_since: Option<Instant>,
    /// How many steps there had been when tokens first came with no cost.
    unpriced_since: Option<u64>,
    next_reading: Instant,
    is_stopping: bool,
    /// When to let go of the code that prepared the turn, which is most of a supervisor's resident size.
    settles_at: Option<Instant>,
}

/// What is known of a turn before it starts.
pub struct Facts {
    /// As the harness sees it.
    pub host: Host,
    /// The one that it continues, or that we chose for it.
    pub session: Option<String>,
    /// How a steer arrives that interrupts it.
    pub interruption: SteerMethod,
    pub has_usage_in_files: bool,

    pub started: Timestamp,
}

impl<'r, 'a> HarnessObserver<'r, 'a> {
    /// Also gives what goes to the harness's stdin: its dialogue, or else `prompt`.
    pub fn new(
        recorder: &'r mut Recorder<'a>,
        turn: Facts,
        prompt: Option<String>,
        commands: Option<JoinSet<()>>,
    ) -> (Self, Option<mpsc::Receiver<Vec<u8>>>) {
        let ((sender, receiver), now) = (mpsc::channel(INPUT_BACKLOG), Instant::now());
        let is_two_way = recorder.reader.decoder.dialogue().is_some();
        let has_input = is_two_way || prompt.is_some_and(|prompt| sender.try_send(prompt.into_bytes()).is_ok());
        let mut observer = Self {
            recorder,
            turn,
            input: is_two_way.then_some(sender),
            backlog: VecDeque::new(),
            commands,
            last_output: now,
            turn_over_since: None,
            unpriced_since: None,
            next_reading: now,
            is_stopping: false,
            settles_at: Some(now + SETTLING),
        };
        observer.talk();
        (observer, has_input.then_some(receiver))
    }

    /// Call when the harness is gone.
    pub fn finish(mut self) {
        let last = self.recorder.reader.finish();
        self.recorder.emit(last);
        self.read_session_files();
        let recorder = self.recorder;
        recorder.note_deliveries();
        let (transcript, engine) = (&recorder.transcript, recorder.run.engine());
        let used = recorder.state.own_usage(&transcript.activity, engine);
        let is_unpriced =
            matches!(transcript.ending, Some(Ok(()))) && used.tokens() > Some(0) && used.cost_usd.is_none();
        if is_unpriced && !self.is_stopping && recorder.meter.note_unpriced() {
            recorder.state.warnings.push(format!("{} gave no cost, so the cap on that did not hold", engine.name));
        }
        recorder.count_usage();
    }

    /// Sends what the dialogue has to say, and closes stdin when there will be no more.
    fn talk(&mut self) {
        let awaits_steer = !self.is_stopping && self.recorder.has_steer_in(&[Place::Offered]);
        let Some(outbox) = self.recorder.reader.decoder.dialogue().map(|dialogue| dialogue.outbox()) else { return };
        let bytes = std::mem::take(&mut outbox.bytes);
        let is_done = outbox.is_settled && !awaits_steer;
        if !(bytes.is_empty() || self.send(bytes)) || is_done {
            self.input = None;
        }
    }

    fn send(&mut self, bytes: Vec<u8>) -> bool {
        let Some(input) = &self.input else { return false };
        self.backlog.drain(..self.backlog.len().saturating_sub(INPUT_BACKLOG - input.capacity()));
        // The oldest may be a large prompt.
        let is_behind = self.backlog.iter().skip(1).sum::<usize>() > INPUT_BACKLOG_BYTES;
        self.backlog.push_back(bytes.len());
        !is_behind && input.try_send(bytes).is_ok()
    }

    fn read_session_files(&mut self) {
        let (recorder, began) = (&mut *self.recorder, Instant::now());
        let session = recorder.transcript.activity.session_id.as_deref().filter(|id| is_plain(id, "_-"));
        let workspace = &recorder.run.spec().workspace;
        let turn = TurnSoFar { host: &self.turn.host, workspace, session, started: self.turn.started };
        let mut events = recorder.reader.decoder.in_session_files(&turn);
        events.retain(|event| recorder.transcript.is_news(event));
        recorder.emit(events);
        self.next_reading = Instant::now() + began.elapsed() * READING_SHARE;
    }

    /// A turn that is over has cost all that it will.
    fn is_capped(&mut self) -> bool {
        if !self.recorder.meter.has_caps() {
            return false;
        }
        if self.turn.has_usage_in_files && Instant::now() >= self.next_reading {
            self.read_session_files();
        }
        let recorder = &mut *self.recorder;
        let (activity, engine) = (&recorder.transcript.activity, recorder.run.engine());
        let used = recorder.state.own_usage(activity, engine);
        let is_unpriced = used.tokens() > Some(0) && used.cost_usd.is_none();
        self.unpriced_since = is_unpriced.then(|| self.unpriced_since.unwrap_or(activity.events_total));
        if self.unpriced_since.is_some_and(|since| activity.events_total >= since + STEPS_TO_GIVE_A_COST) {
            recorder.meter.refuse_unpriced(&engine.name, activity.model.as_deref());
        }
        recorder.count_usage() && recorder.transcript.ending.is_none()
    }

    fn take_steers(&mut self) -> Option<Stop> {
        let recorder = &mut *self.recorder;
        for number in recorder.read_inbox() {
            let received = &mut recorder.steers[number];
            let dialogue = recorder.reader.decoder.dialogue().filter(|_| self.input.is_some() && !received.steer.now);
            if dialogue.is_some_and(|it| it.steer(number, &brief::steer(&received.steer.text))) {
                (received.place, recorder.state.steers[number].method) = (Place::Offered, SteerMethod::InTurn);
            } else {
                recorder.state.steers[number].method = self.turn.interruption;
            }
        }
        self.talk();
        self.recorder.save();
        // One that is about to exit is left to.
        let is_at_work = self.recorder.transcript.ending.is_none();
        (is_at_work && self.recorder.has_steer_in(&[Place::Held])).then_some(Stop::Steered)
    }
}

impl Observer for HarnessObserver<'_, '_> {
    fn started(&mut self, pid: u32) {
        self.last_output = Instant::now();
        self.recorder.note_spawn(pid, self.turn.session.take());
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) -> Option<Stop> {
        let steps_before = self.recorder.transcript.activity.events_total;
        self.recorder.take_output(stream, bytes);
        if self.recorder.note_deliveries() {
            self.recorder.save();
        }
        self.talk();
        self.last_output = Instant::now();
        let since = self.turn_over_since.unwrap_or(self.last_output);
        self.turn_over_since = self.recorder.transcript.ending.is_some().then_some(since);
        // At a tool call the agent is sure to go on. At a message, it may be about to end by itself.
        let goes_on = self.recorder.transcript.activity.events_total > steps_before;
        (goes_on && !self.is_stopping && self.is_capped()).then_some(Stop::Capped)
    }

    fn message(&mut self, message: Control) -> Option<Stop> {
        if let Control::Awaits { alias } = &message {
            self.recorder.note_pause(format!("{alias} waits for approval: `delegate approve {alias}`, or deny it"));
        }
        self.take_steers()
    }

    fn tick(&mut self) -> Option<Stop> {
        self.recorder.keep_up();
        if self.settles_at.take_if(|at| *at <= Instant::now()).is_some() {
            crate::process::release_code();
        }
        let silence = self.last_output.elapsed().as_secs();
        if self.is_stopping {
            None
        } else if self.recorder.transcript.is_account_refused() {
            Some(Stop::AccountRefused)
        } else if self.turn_over_since.is_some_and(|since| since.elapsed() >= LINGER) {
            Some(Stop::Lingered)
        } else if self.is_capped() {
            Some(Stop::Capped)
        } else if self.turn_over_since.is_none() && self.recorder.has_steer_in(&[Place::Held]) {
            Some(Stop::Steered)
        } else {
            self.recorder.run.spec().idle_timeout.is_some_and(|limit| silence >= limit).then_some(Stop::Stalled)
        }
    }

    fn stopping(&mut self) -> Interrupt {
        self.is_stopping = true;
        self.recorder.emit([Event::Stopping]);
        let Some(dialogue) = self.recorder.reader.decoder.dialogue() else { return Interrupt::BySignal };
        dialogue.interrupt();
        self.talk();
        Interrupt::Asked
    }

    fn exited(&mut self) {
        self.commands = None;
    }

    fn wind_down(&self) -> Duration {
        self.recorder.reader.decoder.wind_down()
    }
}
