//! What an adapter implements to turn a line of its harness's output into events.

use super::Dialogue;
use super::fault::Signs;
use super::{TurnSoFar, notice};
use crate::model::{Event, Fault, FaultClass};
use crate::prelude::*;
use crate::text::{gist, mend_surrogates};

/// A line is not one of the harness's known events.
#[derive(Debug)]
pub struct Unrecognised;

impl From<serde_json::Error> for Unrecognised {
    fn from(_: serde_json::Error) -> Self {
        Self
    }
}

pub type Decoded = Result<Vec<Event>, Unrecognised>;

pub trait Decoder {
    /// The events in one line of stdout, given without its line end.
    fn line(&mut self, line: &str) -> Decoded;

    /// For a two-way session.
    fn dialogue(&mut self) -> Option<&mut dyn Dialogue> {
        None
    }

    /// What the harness's own files add to its stream, such as usage or the model.
    fn in_session_files(&self, _turn: &TurnSoFar) -> Vec<Event> {
        Vec::new()
    }

    /// Whether a run that finishes its turn always says so. If so, a stream with no end was cut short.
    fn announces_end(&self) -> bool {
        true
    }

    /// Whether it is no fault of the harness to stay once its turn is over.
    fn is_server(&self) -> bool {
        false
    }

    /// How long the harness's own helpers may outlive it. What ends by itself in that time is no leftover.
    fn wind_down(&self) -> Duration {
        Duration::ZERO
    }

    /// The cause of a failure that the events did not explain, from the end of stderr.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault>;

    /// Whether what has passed for the model's words may be the harness's own error.
    fn may_have_printed_its_error(&self) -> bool {
        false
    }
}

impl dyn Decoder {
    /// Like [`Decoder::line`], for any bytes at all.
    pub fn decode(&mut self, line: &[u8]) -> Vec<Event> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim_end_matches('\r');
        let decoded = self.line(line).or_else(|_| self.line(&mend_surrogates(line).ok_or(Unrecognised)?));
        match decoded {
            Ok(events) => events,
            Err(Unrecognised) if line.trim().is_empty() => Vec::new(),
            Err(Unrecognised) => vec![Event::Unknown { line: gist(line, 120) }],
        }
    }
}

/// It prints its answer and nothing else: no events, usage or session id.
pub struct PlainText {
    signs: &'static Signs,
    /// Those with any text, which may be its own error and no answer.
    last_lines: Vec<String>,
}

impl PlainText {
    pub fn new(signs: &'static Signs) -> Self {
        Self { signs, last_lines: Vec::new() }
    }
}

impl Default for PlainText {
    fn default() -> Self {
        Self::new(&Signs::NONE)
    }
}

impl Decoder for PlainText {
    fn line(&mut self, line: &str) -> Decoded {
        if !line.trim().is_empty() {
            if self.last_lines.len() == notice::MOST_LINES {
                self.last_lines.remove(0);
            }
            let start = &line[..line.floor_char_boundary(notice::LINE_BYTES)];
            self.last_lines.push(anstream::adapter::strip_str(start.trim_end()).to_string());
        }
        Ok(vec![Event::TextDelta { text: format!("{line}\n") }])
    }

    fn announces_end(&self) -> bool {
        false
    }

    fn may_have_printed_its_error(&self) -> bool {
        notice::closing(&self.last_lines).is_some()
    }

    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        let logged = self.signs.fault_in_log(stderr);
        let printed = notice::closing(&self.last_lines).map(|notice| self.signs.fault(&notice, None));
        logged.iter().cloned().chain(printed).find(|fault| fault.class != FaultClass::Other).or(logged)
    }
}
