//! Messages for an agent that is at work.

use crate::prelude::*;

/// A line of `steers.jsonl`. Its place in the file is its number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Steer {
    pub text: String,
    /// Interrupt the agent, even if it could take the message within its turn.
    pub now: bool,
}

/// What the supervisor has done about one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steered {
    pub method: SteerMethod,
    /// The model has it.
    pub delivered: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SteerMethod {
    /// No agent was at work, so it goes with the prompt of the next turn.
    #[default]
    NextTurn,
    /// The harness takes it between two of the agent's steps.
    InTurn,
    /// The turn is interrupted, and another goes on in its session.
    Session,
    /// The same, for a harness that keeps no session.
    Brief,
}
