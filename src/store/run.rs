//! What a record says. These types are the stored format: change one only with a new format version, or by
//! adding a field that has a default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RunId;
use crate::error::Error;
use crate::git::{Commit, Delta, Divergence};
use crate::harness::{ToolStatus, Usage};
use crate::plan::Spec;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub manifest: Manifest,
    /// `None` if `state.json` is damaged.
    pub state: Option<State>,
}

/// `manifest.json`: written once, at the start.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format_version: u32,
    pub alias: String,
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub spec: Spec,
}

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
    /// The attempts that failed before the latest, oldest first.
    pub attempts: Vec<Attempt>,
    /// How many uncommitted files were carried into a new worktree.
    pub carried_files: usize,
    pub warnings: Vec<String>,
}

impl State {
    pub fn set_activity(&mut self, reported: &Activity) {
        self.activity = Activity { usage: reported.usage.since(self.already_counted), ..reported.clone() };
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
    pub profile: Option<String>,
    pub failure: Option<Failure>,
    pub usage: Usage,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
}

impl Attempt {
    pub fn new(spec: &Spec, activity: &Activity, failure: Option<Failure>) -> Self {
        Self {
            engine: spec.engine.clone(),
            model: spec.model.resolved.clone(),
            profile: spec.profile.clone(),
            failure,
            usage: activity.usage,
            stdout_bytes: activity.stdout_bytes,
            stderr_bytes: activity.stderr_bytes,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    Preparing,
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
    /// The first and the latest events, up to [`EVENTS_KEPT`] in all.
    pub events: Vec<Step>,
    pub events_total: u64,
    pub usage: Usage,
    pub session_id: Option<String>,
    /// The tools that the harness refused to run.
    pub denied_tools: Vec<String>,
}

pub const EVENTS_KEPT: usize = 50;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Step {
    #[serde(rename = "tool.started")]
    ToolStarted { tool: String, target: Option<String> },
    #[serde(rename = "tool.completed")]
    ToolCompleted { tool: String, status: ToolStatus },
    #[serde(rename = "retry")]
    Retry { message: String },
    #[serde(rename = "error")]
    Error { message: String },
    #[serde(rename = "unknown")]
    Unknown { line: String },
}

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
}

/// The commits that a run made.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commits {
    pub count: usize,
    /// The newest few.
    pub latest: Vec<Commit>,
    /// For a worktree.
    pub branch: Option<BranchStanding>,
}

/// A worktree's HEAD against its base, and against the source's HEAD.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BranchStanding {
    pub head: String,
    pub source_head: Option<String>,
    pub from_base: Divergence,
    pub from_source: Divergence,
    pub is_dirty: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub kind: FailureKind,
    pub error: Error,
    pub exit_code: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Auth,
    UsageLimit,
    Timeout,
    Stalled,
    Cancelled,
    Empty,
    Schema,
    Sandbox,
    HarnessError,
    AgentReported,
    CheckFailed,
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

/// Enough of `changes.json` to show without reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeSummary {
    pub file_count: usize,
    pub insertions: u64,
    pub deletions: u64,
    pub first_files: Vec<Delta>,
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
}

impl ChangeSummary {
    const LISTED_FILES: usize = 50;

    pub fn new(
        deltas: &[Delta],
        without_diff: usize,
        base_commit: Option<String>,
        head_commit: Option<String>,
    ) -> Self {
        let (insertions, deletions) = crate::git::line_totals(deltas);
        let first_files = deltas.iter().take(Self::LISTED_FILES).cloned().collect();
        Self { file_count: deltas.len() + without_diff, insertions, deletions, first_files, base_commit, head_commit }
    }
}

/// The files that a call left.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifacts {
    pub folder: PathBuf,
    pub first_files: Vec<String>,
    pub file_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    CreatingIsolation,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    /// Its supervisor died before it ended.
    Stale,
    Unknown,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::CreatingIsolation | Self::Running)
    }
}

impl Run {
    pub fn spec(&self) -> &Spec {
        &self.manifest.spec
    }

    pub fn id(&self) -> &RunId {
        &self.manifest.spec.id
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state.as_ref()?.phase {
            Phase::Ended(outcome) => Some(outcome),
            Phase::Preparing | Phase::Running => None,
        }
    }

    pub fn failed_check(&self) -> Option<&Check> {
        self.outcome()?.verify.as_ref().filter(|check| check.exit_code != Some(0))
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.outcome()?.failure.as_ref()
    }

    pub fn status(&self) -> Status {
        let Some(state) = &self.state else { return Status::Unknown };
        match (&state.phase, self.failure().map(|failure| failure.kind)) {
            (Phase::Preparing, _) => Status::CreatingIsolation,
            (Phase::Running, _) => Status::Running,
            (Phase::Ended(_), None) => Status::Succeeded,
            (Phase::Ended(_), Some(FailureKind::Cancelled)) => Status::Cancelled,
            (Phase::Ended(_), Some(FailureKind::Lost)) => Status::Stale,
            (Phase::Ended(_), Some(_)) => Status::Failed,
        }
    }

    pub fn usage(&self) -> Usage {
        self.state.as_ref().map(State::usage).unwrap_or_default()
    }

    pub fn last_activity(&self) -> Timestamp {
        let last_output = self.state.as_ref().and_then(|state| state.activity.last_at);
        self.outcome().map(|outcome| outcome.finished_at).or(last_output).unwrap_or(self.manifest.started_at)
    }

    /// A command that reaches this run from any folder.
    pub fn command(&self, verb: &str) -> String {
        format!(
            "delegate --cwd {} {verb} {}",
            crate::text::shell_path(&self.spec().store_root),
            crate::text::shell_word(&self.manifest.alias)
        )
    }
}
