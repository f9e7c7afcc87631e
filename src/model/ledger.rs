//! A line of `ledger.jsonl`.

use super::{Limits, Mode, RunId, Sandbox};
use crate::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Format 1 had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format_version: Option<u32>,
    pub at: Timestamp,
    pub engine: String,
    pub mode: Mode,
    pub parent_run_id: Option<RunId>,
    /// SHA-256. The prompt itself is never here.
    pub prompt_digest: String,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Decision {
    Launch {
        run_id: RunId,
        alias: String,
        root_run_id: RunId,
        granted: Grant,
    },
    Refusal {
        error: Code,
        message: String,
    },
    Approval(Gated),
    Denial(Gated),
    /// Nobody decided before the run's deadline, or its cancel.
    Expiry(Gated),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub depth: u32,
    pub read_only: bool,
    pub sandbox: Sandbox,
    pub workspace: PathBuf,
    pub writable: Vec<PathBuf>,
    pub deadline: Option<Timestamp>,
    #[serde(flatten)]
    pub limits: Limits,
}

/// A run that waited for approval.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gated {
    pub run_id: RunId,
    pub alias: String,
    pub gates: Vec<String>,
}
