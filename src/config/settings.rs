//! The sections of the config that belong to no one engine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::policy::Policies;
use super::profiles::Profiles;
use crate::plan::{Isolation, ReportMode};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub isolation: IsolationDefaults,
    pub policy: Policies,
    pub profiles: Profiles,
    pub progress: Progress,
    pub reasoning: Reasoning,
    pub safe_copy: SafeCopy,
    pub tracking: Tracking,
}

#[derive(Deserialize, Serialize)]
#[serde(default, expecting = "an object")]
pub struct IsolationDefaults {
    pub safe: Isolation,
    pub work: Isolation,
}

impl Default for IsolationDefaults {
    fn default() -> Self {
        Self { safe: Isolation::Auto, work: Isolation::None }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Progress {
    pub enabled: bool,
    pub initial_delay_sec: f64,
    pub interval_sec: f64,
}

impl Default for Progress {
    fn default() -> Self {
        Self { enabled: false, initial_delay_sec: 30.0, interval_sec: 60.0 }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object")]
pub struct Reasoning {
    /// By engine, then by model.
    pub capabilities: BTreeMap<String, BTreeMap<String, Capability>>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with `supported`")]
pub struct Capability {
    pub supported: Vec<String>,
    /// What the harness picks by itself. It is never sent.
    pub default: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SafeCopy {
    pub max_files: usize,
    pub max_bytes: u64,
    /// A tree with at least this many files has its copy kept for the next run.
    pub keep_from_files: usize,
}

impl Default for SafeCopy {
    fn default() -> Self {
        Self { max_files: 1_000_000, max_bytes: 20 << 30, keep_from_files: 1000 }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Tracking {
    pub completion_report: CompletionReport,
    /// Zero turns the limit off.
    pub idle_timeout_sec: u64,
}

impl Default for Tracking {
    fn default() -> Self {
        Self { completion_report: CompletionReport::default(), idle_timeout_sec: 3600 }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CompletionReport {
    pub default_mode: ReportMode,
}
