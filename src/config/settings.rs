//! The sections of the config that belong to no one engine.

use std::num::NonZeroU32;

use schemars::JsonSchema;

use super::defaults::Section;
use super::policy::Policies;
use super::profiles::Profiles;
use super::sandbox::SandboxSettings;
use crate::harness::{self, CustomEngine};
use crate::model::Prices;
use crate::model::{CopyLimits, Isolation, Limits, ReportMode, Retention};
use crate::prelude::*;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub auto: AutoOrder,
    /// Engines of your own, by name.
    pub engines: BTreeMap<String, CustomEngine>,
    pub isolation: IsolationDefaults,
    pub limits: Limits,
    /// A shell command, run when a run ends or waits for approval.
    pub notify: Option<String>,
    pub policy: Policies,
    /// For harnesses that give tokens and no cost: by ENGINE:MODEL, model or engine.
    pub prices: Prices,
    pub profiles: Profiles,
    pub progress: Progress,
    pub reasoning: Reasoning,
    /// Defaults for `review`.
    pub review: Section<true>,
    pub safe_copy: CopyLimits,
    pub sandbox: SandboxSettings,
    pub tracking: Tracking,
    /// Defaults for work runs.
    pub work: Section<false>,
    pub workflows: Workflows,
    pub worktrees: Worktrees,
}

/// The engines that `auto` tries, in order.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct AutoOrder(pub Vec<String>);

impl Default for AutoOrder {
    fn default() -> Self {
        let presets = harness::PRESETS.iter().filter(|preset| preset.verified.is_some()).map(|preset| preset.name);
        Self(harness::names().into_iter().chain(presets).map(str::to_owned).collect())
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Workflows {
    /// How many of an engine's runs a workflow has going at once.
    pub engine_caps: BTreeMap<String, NonZeroU32>,
    pub item_threads: NonZeroU32,
    pub structured_output_retries: u32,
}

impl Default for Workflows {
    fn default() -> Self {
        Self {
            engine_caps: BTreeMap::new(),
            item_threads: const { NonZeroU32::new(64).unwrap() },
            structured_output_retries: 2,
        }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Worktrees {
    pub data_home: Option<String>,
    pub pool_warn_count: usize,
    pub auto_prune: AutoPrune,
}

impl Default for Worktrees {
    fn default() -> Self {
        Self { data_home: None, pool_warn_count: 20, auto_prune: AutoPrune::default() }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AutoPrune {
    pub enabled: bool,
    pub merged_older_than_days: u32,
}

impl Default for AutoPrune {
    fn default() -> Self {
        Self { enabled: false, merged_older_than_days: 7 }
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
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

#[derive(Deserialize, Serialize, JsonSchema)]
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

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Reasoning {
    /// By engine, then by model.
    pub capabilities: BTreeMap<String, BTreeMap<String, Capability>>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(expecting = "an object with `supported`")]
pub struct Capability {
    pub supported: Vec<String>,
    /// What the harness picks by itself. It is never sent.
    pub default: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Tracking {
    pub completion_report: CompletionReport,
    /// Zero turns the limit off.
    pub idle_timeout_sec: u64,
    pub retention: Retention,
}

impl Default for Tracking {
    fn default() -> Self {
        Self { completion_report: CompletionReport::default(), idle_timeout_sec: 3600, retention: Retention::default() }
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CompletionReport {
    pub default_mode: ReportMode,
}
