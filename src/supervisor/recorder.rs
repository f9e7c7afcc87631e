//! Keeps a live run's record, and its launcher, up to date.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::{Duration, Instant};

use super::link::{Link, Progress};
use super::process::{Observer, Stream};
use super::stops::Stop;
use super::transcript::Transcript;
use crate::error::{Code, Context, Result};
use crate::harness::decoder_for;
use crate::plan::{Plan, Request, Spec};
use crate::sandbox::Sandbox;
use crate::store::{Attempt, Failure, Manifest, Part, Phase, Record, State, Store, Stored, Supervision, ledger};

/// Time for a harness to save its session and exit, once its turn is over.
const LINGER: Duration = Duration::from_secs(3);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A runaway child must not fill the disk. Its output is still decoded.
const LOG_BYTES: u64 = 1 << 30;

pub struct Recorder<'a> {
    pub record: Record,
    pub manifest: Manifest,
    pub transcript: Transcript,
    pub state: State,
    supervision: Supervision,
    request: &'a Request,
    link: &'a Link,
    logs: [Log; 2],
    last_output: Instant,
    /// `None` until the first save, so that it comes at once.
    last_save: Option<Instant>,
    unsaved: bool,
    turn_over_since: Option<Instant>,
}

impl<'a> Recorder<'a> {
    pub fn start(plan: &'a Plan, link: &'a Link) -> Result<Self> {
        let spec = &plan.spec;
        let (Stored { record, run }, supervision) = Store::register(&spec.record_root(), spec, &plan.request)?;
        if spec.recorded {
            ledger::note_launch(&run.manifest, &plan.request)
                .context(Code::InvalidRunRegistry, "cannot record the request")?;
        }
        let log = |part| record.append_to(part).map(|file| Log { part, file, length: 0, problem: None });
        let logs = log(Part::Stdout)
            .and_then(|stdout| Ok([stdout, log(Part::Stderr)?]))
            .context(Code::InvalidRunRegistry, "cannot open the run's logs")?;
        Ok(Self {
            record,
            manifest: run.manifest,
            transcript: Transcript::new(decoder_for(&spec.engine)),
            request: &plan.request,
            state: State::default(),
            supervision,
            link,
            logs,
            last_output: Instant::now(),
            last_save: None,
            unsaved: false,
            turn_over_since: None,
        })
    }

    /// Files the attempt that just failed, and goes on as `spec`. The logs go on too.
    pub fn next_attempt(&mut self, failure: Failure, spec: Spec) -> Result<()> {
        let ended = std::mem::replace(&mut self.transcript, Transcript::new(decoder_for(&spec.engine)));
        self.state.set_activity(&ended.story.activity);
        self.state.attempts.push(Attempt::new(&self.manifest.spec, &self.state.activity, Some(failure)));
        (self.manifest.spec, self.turn_over_since) = (spec, None);
        self.save();
        // The record may be gone, and is then written again at the end.
        let _ = self.record.write_json(Part::Manifest, &self.manifest);
        super::parent::publish(&self.manifest.spec)
            .context(Code::ChildLaunchFailed, "cannot update the run's scratch folder")
    }

    /// Shows a step of our own as what the run is doing.
    pub fn note_step(&mut self, step: String) {
        self.transcript.story.activity.current = Some(step);
        self.save();
        self.announce(None);
    }

    pub fn announce(&self, copying: Option<(usize, usize)>) {
        let activity = &self.transcript.story.activity;
        let alias = self.manifest.spec.recorded.then(|| self.manifest.alias.clone());
        self.link.progress(Progress {
            alias,
            copying,
            current: activity.current.clone(),
            tokens: activity.usage.tokens(),
        });
    }

    /// Call when the harness is gone, before anything else is written to the record.
    pub fn close_logs(&mut self) {
        if !self.record.exists() {
            let outcome = if self.restore().is_ok() { "was written again" } else { "could not be written again" };
            self.state.warnings.push(format!("the run's record was deleted while it ran, and {outcome}"));
        }
        self.state.warnings.extend(
            self.logs
                .iter()
                .filter_map(|log| Some(format!("{} is incomplete: {}", log.part.name(), log.problem.as_ref()?))),
        );
    }

    /// The logs are still open, so they can be saved even though their names are gone.
    fn restore(&mut self) -> io::Result<()> {
        let (stored, supervision) = Store::restore(&self.manifest.spec.record_root(), &self.manifest, self.request)?;
        (self.record, self.supervision) = (stored.record, supervision);
        for log in &mut self.logs {
            log.file.rewind()?;
            io::copy(&mut log.file, &mut self.record.append_to(log.part)?)?;
        }
        Ok(())
    }

    /// A failure to save progress must not stop the run. The final write reports its own.
    fn save(&mut self) {
        self.state.set_activity(&self.transcript.story.activity);
        let text = self.transcript.story.text();
        if !text.is_empty() {
            let _ = self.record.write_text(Part::Answer, &text);
        }
        let _ = self.record.write_state(&self.state);
        self.unsaved = false;
    }
}

impl Observer for Recorder<'_> {
    fn started(&mut self, pid: u32) {
        (self.state.phase, self.state.pid, self.last_output) = (Phase::Running, Some(pid), Instant::now());
        self.save();
        self.announce(None);
    }

    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.logs[stream as usize].append(bytes);
        self.transcript.feed(stream, bytes);
        (self.last_output, self.unsaved) = (Instant::now(), true);
        let turn_over = self.transcript.story.ending.is_some();
        self.turn_over_since = turn_over.then(|| self.turn_over_since.unwrap_or(self.last_output));
    }

    /// Those of a confined run depend on its temp folder.
    fn spares_detached(&self) -> bool {
        self.manifest.spec.sandbox == Sandbox::None
    }

    fn wind_down(&self) -> Duration {
        self.transcript.wind_down()
    }

    fn stopping(&mut self) {
        self.transcript.story.interrupted = true;
    }

    fn tick(&mut self) -> Option<Stop> {
        if self.unsaved {
            self.announce(None);
            if self.last_save.is_none_or(|saved| saved.elapsed() >= SAVE_INTERVAL) {
                self.save();
                self.last_save = Some(Instant::now());
            }
        }
        if self.transcript.story.is_key_rejected() {
            Some(Stop::KeyRejected)
        } else if self.turn_over_since.is_some_and(|since| since.elapsed() >= LINGER) {
            Some(Stop::Lingered)
        } else {
            self.manifest
                .spec
                .idle_timeout
                .filter(|&limit| self.last_output.elapsed().as_secs() >= limit)
                .map(|_| Stop::Stalled)
        }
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
