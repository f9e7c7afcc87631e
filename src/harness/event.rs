//! The one event type that every harness's output is decoded to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::text::{gist, mend_surrogates};

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The harness's own name for the conversation.
    Session(String),
    /// The harness starts, or starts again, to work. An earlier [`Event::End`] no longer holds.
    Turn,
    /// A whole message from the agent.
    Text(String),
    /// A piece of a message, which lasts until the next tool call.
    TextDelta(String),
    ToolCall {
        tool: String,
        target: Option<String>,
    },
    /// `tool` is given where the harness repeats it.
    ToolResult {
        tool: Option<String>,
        status: ToolStatus,
    },
    /// What one model request used.
    StepUsage(Usage),
    /// What the whole run has used so far.
    TotalUsage(Usage),
    /// A request failed, and the harness will try again.
    Retry(Fault),
    /// Something failed. If the agent goes on afterwards, it was not fatal.
    Error(Fault),
    End(Ending),
    /// The start of a line that the decoder does not know.
    Unknown(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Completed,
    Failed(Fault),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolStatus {
    Succeeded,
    Failed,
    Denied,
}

impl ToolStatus {
    pub(super) fn from_error_flag(is_error: Option<bool>) -> Self {
        if is_error == Some(true) { Self::Failed } else { Self::Succeeded }
    }
}

/// Figures as the harness gives them. What it does not give is `None`, never an estimate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        fn sum<T: Copy>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
            a.zip(b).map(|(a, b)| add(a, b)).or(a).or(b)
        }
        Self {
            input_tokens: sum(self.input_tokens, other.input_tokens, u64::saturating_add),
            output_tokens: sum(self.output_tokens, other.output_tokens, u64::saturating_add),
            cached_tokens: sum(self.cached_tokens, other.cached_tokens, u64::saturating_add),
            cost_usd: sum(self.cost_usd, other.cost_usd, |a, b| a + b),
        }
    }

    /// What is left of a running total once `earlier` is taken off.
    pub fn since(self, earlier: Self) -> Self {
        let rest = |total: Option<u64>, earlier: Option<u64>| {
            total.map(|total| total.checked_sub(earlier.unwrap_or(0)).unwrap_or(total))
        };
        Self {
            input_tokens: rest(self.input_tokens, earlier.input_tokens),
            output_tokens: rest(self.output_tokens, earlier.output_tokens),
            cached_tokens: rest(self.cached_tokens, earlier.cached_tokens),
            cost_usd: self
                .cost_usd
                .map(|total| total - earlier.cost_usd.filter(|&earlier| earlier <= total).unwrap_or(0.0)),
        }
    }

    pub fn tokens(&self) -> Option<u64> {
        [self.input_tokens, self.output_tokens].into_iter().flatten().reduce(u64::saturating_add)
    }
}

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

    /// Whether a run that finishes its turn always says so. If so, a stream with no end was cut short.
    fn announces_end(&self) -> bool {
        true
    }

    /// How long the harness's own helpers may outlive it. What ends by itself in that time is no leftover.
    fn wind_down(&self) -> Duration {
        Duration::ZERO
    }

    /// The cause of a failure that the events did not explain, from the end of stderr.
    fn fault_in_stderr(&self, stderr: &str) -> Option<Fault> {
        Fault::from_log(stderr)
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
            Err(Unrecognised) => vec![Event::Unknown(gist(line, 120))],
        }
    }
}
