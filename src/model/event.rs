//! What goes into a run, and what comes out: control messages, and the one event type.

use schemars::JsonSchema;

use super::{Failure, FailureKind, Status, Usage};
use crate::prelude::*;

/// Sent to a supervisor, as a line of JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Control {
    Cancel,
    /// There is a new message in the run's inbox.
    Steer,
    Approve,
    Deny,
    /// A run below this one waits for approval. Whoever watches this one is the likeliest to give it.
    Awaits {
        alias: String,
    },
}

/// A line of a run's event log.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TimedEvent {
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// Each harness's output is decoded to these, and the supervisor adds its own. `logs` prints those in the schema.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    /// An attempt begins.
    Start {
        engine: String,
        attempt: usize,
    },
    /// The harness's own name for the conversation.
    Session {
        id: String,
    },
    /// The model that answers, as the harness names it.
    #[schemars(skip)]
    Model {
        name: String,
    },
    /// A whole message from the agent.
    Text {
        text: String,
    },
    /// What the user told the agent while it worked.
    Steer {
        text: String,
    },
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    Usage(UsageReport),
    /// A request failed, and the harness will try again.
    Retry(Fault),
    /// Something failed. If the agent goes on afterwards, it was not fatal.
    Error(Fault),
    Warning {
        message: String,
    },
    /// The start of a line that could not be decoded.
    Unknown {
        line: String,
    },
    End {
        status: Status,
        failure_kind: Option<FailureKind>,
        message: Option<String>,
    },
    /// A piece of a message, which lasts until the next tool call.
    #[schemars(skip)]
    TextDelta {
        text: String,
    },
    /// The harness's process exists, with the session that we chose or continue.
    #[schemars(skip)]
    Spawned {
        pid: u32,
        session: Option<String>,
    },
    /// The harness starts, or starts again, to work. An earlier end of its turn no longer holds.
    #[schemars(skip)]
    TurnStart,
    #[schemars(skip)]
    TurnEnd {
        fault: Option<Fault>,
    },
    /// The harness has put the steer with this number before the model.
    #[schemars(skip)]
    SteerTaken {
        number: usize,
    },
    /// We have told the harness to stop.
    #[schemars(skip)]
    Stopping,
    /// We run the set-up or the check, or we wait.
    #[schemars(skip)]
    Step {
        description: String,
    },
}

impl Event {
    pub const TURN_COMPLETED: Self = Self::TurnEnd { fault: None };

    pub fn turn_failed(fault: Fault) -> Self {
        Self::TurnEnd { fault: Some(fault) }
    }

    pub fn end(failure: Option<&Failure>) -> Self {
        let (failure_kind, message) = failure.map(|failure| (failure.kind, failure.error.message.clone())).unzip();
        Self::End { status: Status::after(failure), failure_kind, message }
    }

    pub fn session(id: String) -> Self {
        Self::Session { id }
    }

    pub fn model(name: String) -> Self {
        Self::Model { name }
    }

    pub fn text(text: String) -> Self {
        Self::Text { text }
    }

    pub fn step_usage(usage: Usage) -> Self {
        Self::Usage(UsageReport { scope: UsageScope::Step, usage })
    }

    pub fn total_usage(usage: Usage) -> Self {
        Self::Usage(UsageReport { scope: UsageScope::Total, usage })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// The harness's own, or else one of ours. The call's result has the same.
    pub id: String,
    pub tool: String,
    pub target: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    pub id: String,
    pub tool: String,
    pub status: ToolStatus,
    /// The end of what the tool printed, redacted.
    pub output: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolStatus {
    Succeeded,
    Failed,
    Denied,
}

impl ToolStatus {
    pub fn from_error_flag(is_error: Option<bool>) -> Self {
        if is_error == Some(true) { Self::Failed } else { Self::Succeeded }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub scope: UsageScope,
    #[serde(flatten)]
    pub usage: Usage,
}

/// One model request, or the whole attempt so far.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UsageScope {
    Step,
    Total,
}

/// What a harness reports as having gone wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub class: FaultClass,
    pub message: String,
    /// When a usage limit ends, if the vendor says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub resets_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultClass {
    Auth,
    UsageLimit,
    /// The harness's own sandbox did not start.
    Sandbox,
    /// The harness gave up the turn by itself.
    Cancelled,
    Other,
}
