//! Writes a live run's events and raw output to its record, and keeps its state and its launcher up to date.

use std::io::{BufWriter, ErrorKind, Write};
use std::time::Instant;

use super::Progress;
use super::link::Link;
use super::meter::Meter;
use super::steering::Received;
use super::tail::Tail;
use super::transcript::Transcript;
use super::watch::Stream;
use crate::harness::EventReader;
use crate::log;
use crate::model::{Attempt, Check, EngineSpec, Event, Failure, MIRROR_FOLDER, Phase, State, TimedEvent};
use crate::plan::Plan;
use crate::prelude::*;
use crate::store::{Part, Record, Run};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A runaway child must not fill the disk. Its output is still decoded.
const LOG_BYTES: u64 = 1 << 30;
pub const STDERR_BYTES: usize = 16 * 1024;

pub struct Recorder<'a> {
    /// As it was registered, but for its engine.
    pub run: Run,
    pub state: State,
    /// These three are of the current attempt.
    pub transcript: Transcript,
    pub reader: EventReader,
    pub stderr: Tail,
    pub steers: Vec<Received>,
    pub meter: Meter,
    link: &'a Link,
    /// In the order of [`Part::LOGS`].
    logs: [Log; 3],

    /// `None` until the first save, so that it comes at once.
    last_save: Option<Instant>,
    unsaved: bool,

    /// See [`Recorder::show_life`].
    lock: File,
}

impl<'a> Recorder<'a> {
    pub fn start(plan: &Plan, link: &'a Link) -> io::Result<Self> {
        let (spec, engine) = (&plan.spec, &plan.first_launch().engine);
        let meter = Meter::open(&spec.pools)?;
        let (run, lock) = plan.record_store().register(spec, engine, &plan.request, &plan.asked)?;
        if spec.recorded {
            plan.store.note_launch(&run.manifest, &plan.asked)?;
        }
        if !spec.pass_through {
            log::keep_crashes_in(&run.record.append_to(Part::SupervisorLog)?, !spec.detached)?;
        }
        let [events, stderr, stdout] = Part::LOGS.map(|part| Log::open(&run.record, part));
        let mut recorder = Self {
            run,
            state: State::default(),
            transcript: Transcript::default(),
            reader: EventReader::new(&engine.name),
            stderr: Tail::new(STDERR_BYTES, 2 * STDERR_BYTES),
            steers: Vec::new(),
            meter,
            link,
            logs: [events?, stderr?, stdout?],

            last_save: None,
            unsaved: false,

            lock,
        };
        recorder.emit([Event::Start { engine: engine.name.clone(), attempt: 1 }]);
        // A read-only checkout, or another user's mirror, is nothing to remark on.
        if let Err(error) = recorder.run.write_mirror()
            && !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        {
            recorder.state.warnings.push(format!("{MIRROR_FOLDER}/ has no copy of this run's record: {error}"));
        }
        Ok(recorder)
    }

    /// Logs the events, and folds them into the transcript.
    pub fn emit(&mut self, events: impl IntoIterator<Item = Event>) {
        let (at, log) = (Timestamp::now(), &mut self.logs[0]);
        let mut writer = BufWriter::new(log);
        for event in events {
            let event = TimedEvent { at, event };
            // The log keeps its own errors.
            let _ = serde_json::to_writer(&mut writer, &event).map(|()| writer.write_all(b"\n"));
            self.transcript.apply(event);
        }
    }

    /// The harness continues or begins `session`.
    pub fn note_spawn(&mut self, pid: u32, session: Option<String>) {
        (self.state.phase, self.state.pid) = (Phase::Running, Some(pid));
        self.emit([Event::Spawned { pid, session }]);
        self.save();
        self.announce(None);
    }

    pub fn take_output(&mut self, stream: Stream, bytes: &[u8]) {
        let ([_, stderr, stdout], activity) = (&mut self.logs, &mut self.transcript.activity);
        (activity.last_at, self.unsaved) = (Some(Timestamp::now()), true);
        if stream == Stream::Stdout {
            stdout.append(bytes);
            activity.stdout_bytes += bytes.len() as u64;
            let events = self.reader.read(bytes);
            self.emit(events);
        } else {
            stderr.append(bytes);
            activity.stderr_bytes += bytes.len() as u64;
            self.stderr.push(bytes);
        }
    }

    /// Call a few times a second.
    pub fn keep_up(&mut self) {
        self.show_life();
        if self.unsaved {
            self.announce(None);
            if self.last_save.is_none_or(|saved| saved.elapsed() >= SAVE_INTERVAL) {
                self.save();
                self.last_save = Some(Instant::now());
            }
        }
    }

    /// Counts what the run has used so far against its caps, and says whether it must stop.
    pub fn count_usage(&mut self) -> bool {
        let latest = self.state.own_usage(&self.transcript.activity, self.run.engine());
        self.meter.count(self.state.attempts.iter().fold(latest, |sum, attempt| sum.plus(attempt.usage)))
    }

    /// Files the attempt that just failed, or that a steer follows, and goes on with `engine`.
    pub fn next_attempt(&mut self, failure: Option<Failure>, check: Option<Check>, engine: EngineSpec) {
        self.state.set_activity(&self.transcript.activity, self.run.engine());
        self.state.attempts.push(Attempt::new(self.run.engine(), &self.state.activity, failure, check));
        self.emit([Event::Start { engine: engine.name.clone(), attempt: self.state.attempts.len() + 1 }]);
        (self.reader, self.stderr) = (EventReader::new(&engine.name), Tail::new(STDERR_BYTES, 2 * STDERR_BYTES));
        self.run.manifest.engine = engine;
        if let Err(error) = self.run.record.write_json(Part::Manifest, &self.run.manifest) {
            self.state.warnings.push(format!("the run's record is incomplete: {error}"));
        }
        self.save();
    }

    /// Shows a step of our own as what the run is doing.
    pub fn note_step(&mut self, description: String) {
        self.emit([Event::Step { description }]);
        self.save();
        self.announce(None);
    }

    pub fn note_wait(&mut self, holder: &str) {
        self.note_pause(format!("waiting for {holder} to finish in this checkout"));
    }

    /// Shows the launcher, terminal or not, what the run waits for.
    pub fn note_pause(&mut self, description: String) {
        self.note_step(description);
        self.link.progress(Progress { is_waiting: true, ..self.progress() });
    }

    /// Touches the lock's file. If we are killed, its time says which edits in place can be the agent's.
    pub fn show_life(&self) {
        let _ = self.lock.set_modified(std::time::SystemTime::now());
    }

    pub fn announce(&self, copying: Option<(usize, usize)>) {
        self.link.progress(Progress { copying, ..self.progress() });
    }

    fn progress(&self) -> Progress {
        let activity = &self.transcript.activity;
        let alias = self.run.spec().recorded.then(|| self.run.alias().to_owned());
        let (current, tokens) = (activity.current.clone(), activity.usage.tokens());
        Progress { alias, current, tokens, ..Progress::default() }
    }

    /// The state to seal, with a warning for each log that is not whole.
    pub fn final_state(&self) -> State {
        let problem = |log: &Log| Some(format!("{} is incomplete: {}", log.part.name(), log.problem.as_ref()?));
        let mut state = self.state.clone();
        state.warnings.extend(self.logs.iter().filter_map(problem));
        state
    }

    /// A failure to save progress must not stop the run. The final write reports its own.
    pub fn save(&mut self) {
        self.state.set_activity(&self.transcript.activity, self.run.engine());
        let text = self.transcript.text();
        if !text.is_empty() {
            let _ = self.run.record.write_text(Part::Answer, &text);
        }
        let _ = self.run.record.write_state(&self.state);
        let _ = self.run.update_mirror(&[Part::Stdout, Part::Stderr, Part::Answer, Part::State]);
        self.unsaved = false;
    }
}

struct Log {
    part: Part,
    file: File,
    length: u64,
    /// Why we stopped writing it.
    problem: Option<String>,
}

impl Log {
    fn open(record: &Record, part: Part) -> io::Result<Self> {
        Ok(Self { part, file: record.append_to(part)?, length: 0, problem: None })
    }

    fn append(&mut self, bytes: &[u8]) {
        if self.problem.is_some() {
            return;
        }
        self.length += bytes.len() as u64;
        self.problem = if self.length > LOG_BYTES {
            Some("it reached its limit of 1 GiB".to_owned())
        } else {
            self.file.write_all(bytes).err().map(|error| error.to_string())
        };
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
