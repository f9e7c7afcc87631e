//! `state.json`: what a run's events add up to so far and, once it has ended, its outcome.

use super::Steered;
use super::{ChangeSummary, Commits, EngineSpec, Event, Usage};
use crate::prelude::*;

/// `state.json`: replaced as the run goes on, and for the last time when it ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub phase: Phase,
    /// The harness's, which is also its process group's.
    pub pid: Option<u32>,
    /// Of the latest attempt.
    pub activity: Activity,
    /// What the harness's figures included from earlier turns of its session, and `activity` does not.
    pub already_counted: Usage,
    /// The attempts before the latest, oldest first.
    pub attempts: Vec<Attempt>,
    /// How many uncommitted files were carried into a new worktree.
    pub carried_files: usize,
    /// In the order of `steers.jsonl`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<Steered>,
    pub warnings: Vec<String>,
}

impl State {
    pub fn set_activity(&mut self, reported: &Activity, engine: &EngineSpec) {
        self.activity = Activity { usage: self.own_usage(reported, engine), ..reported.clone() };
    }

    /// What the latest attempt has used, going by its harness's figures.
    pub fn own_usage(&self, reported: &Activity, engine: &EngineSpec) -> Usage {
        let price = engine.prices.find(&engine.name, &[reported.model.as_deref(), engine.model.resolved.as_deref()]);
        reported.usage.since(self.already_counted).priced(price)
    }

    /// Of all attempts.
    pub fn usage(&self) -> Usage {
        self.attempts.iter().fold(self.activity.usage, |sum, attempt| sum.plus(attempt.usage))
    }

    /// Where the latest attempt's output starts in `stdout.log` and `stderr.log`.
    pub fn log_offsets(&self) -> [u64; 2] {
        self.attempts
            .iter()
            .fold([0, 0], |[stdout, stderr], attempt| [stdout + attempt.stdout_bytes, stderr + attempt.stderr_bytes])
    }
}

/// One start of a harness within a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub engine: String,
    pub model: Option<String>,
    #[serde(default)]
    pub model_used: Option<String>,
    pub profile: Option<String>,
    pub failure: Option<Failure>,
    pub usage: Usage,
    #[serde(default)]
    pub check: Option<Check>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
}

impl Attempt {
    pub fn new(engine: &EngineSpec, activity: &Activity, failure: Option<Failure>, check: Option<Check>) -> Self {
        let (model, profile) = (engine.model.resolved.clone(), engine.profile.clone());
        let Activity { usage, stdout_bytes, stderr_bytes, .. } = *activity;
        let (engine, model_used) = (engine.name.clone(), activity.model.clone());
        Self { engine, model, model_used, profile, failure, check, usage, stdout_bytes, stderr_bytes }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    Preparing,
    /// For approval.
    Waiting,
    Running,
    Ended(Box<Outcome>),
}

/// What the harness's output has shown so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub last_at: Option<Timestamp>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    /// The latest tool call, retry or message, in a few words.
    pub current: Option<String>,
    /// The first and the latest tool calls and errors, up to [`EVENTS_KEPT`] in all.
    #[serde(default)]
    pub recent: Vec<Event>,
    pub events_total: u64,
    pub usage: Usage,
    pub session_id: Option<String>,
    /// The model that answered last.
    #[serde(default)]
    pub model: Option<String>,
    /// The tools that the harness refused to run.
    pub denied_tools: Vec<String>,
}

pub const EVENTS_KEPT: usize = 50;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub finished_at: Timestamp,
    /// `None` is success.
    pub failure: Option<Failure>,
    /// The harness's own, or 128 and a signal's number. `None` if it never started or was never seen to end.
    pub child_exit_code: Option<u8>,
    pub delivery: Delivery,
    pub quality: Quality,
    pub report_source: Option<ReportSource>,
    /// For a failed run.
    pub stderr_tail: Option<String>,
    /// For a work run, unless they could not be worked out.
    pub changes: Option<ChangeSummary>,
    /// For a work run in a repository, unless they could not be read.
    pub commits: Option<Commits>,
    pub verify: Option<Check>,
    pub artifacts: Option<Artifacts>,
    /// The SHA-256 of each of the record's other files as the run left it, by name.
    pub digests: BTreeMap<String, String>,
}

/// A command of the user's that we ran.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub command: String,
    pub exit_code: Option<u8>,
    pub duration_ms: u64,
    /// The end of its stdout and stderr together.
    pub output_tail: String,
    /// The shell found no such command, or could not run it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub could_not_start: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub kind: FailureKind,
    pub error: Error,
    pub exit_code: u8,
}

impl Failure {
    /// The key of that time among the error's diagnostics.
    pub const RESETS_AT: &str = "resetsAt";

    /// The key of the [`super::PoolScope`] whose cap was reached.
    pub const CAP_OF: &str = "capOf";

    /// When a usage limit ends, if the vendor said.
    pub fn resets_at(&self) -> Option<Timestamp> {
        self.error.diagnostics.get(Self::RESETS_AT)?.as_str()?.parse().ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Auth,
    UsageLimit,
    Timeout,
    Stalled,
    /// It reached a cap on cost or tokens.
    Budget,
    /// It needed approval, and was refused that.
    Denied,
    Cancelled,
    Empty,
    Schema,
    Sandbox,
    HarnessError,
    AgentReported,
    CheckFailed,
    /// What it changed or left could not be saved.
    NotKept,
    Lost,
}

/// Whether the prompt reached the model, which decides whether it is safe to send again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Delivered,
    Refused,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    HousekeepingNoop,
    SuspectShort,
    NoAssistantText,
    Empty,
    Ok,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportSource {
    Child,
    DelegateSynthesized,
    StdoutRecovery,
}

/// The files that a call left.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifacts {
    pub folder: PathBuf,
    pub first_files: Vec<String>,
    pub file_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    CreatingIsolation,
    /// For approval.
    Waiting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    /// Its supervisor died before it ended.
    Stale,
    Unknown,
}

impl Status {
    /// Of a run that has ended.
    pub fn after(failure: Option<&Failure>) -> Self {
        match failure.map(|failure| failure.kind) {
            None => Self::Succeeded,
            Some(FailureKind::Cancelled) => Self::Cancelled,
            Some(FailureKind::Lost) => Self::Stale,
            Some(_) => Self::Failed,
        }
    }
}
