//! What a run may do: its sandbox, its limits, and the switches of its harness.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;

use super::{Caps, Dollars};
use crate::prelude::*;

/// The kernel layer of a run. They do not stack, so there is exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    Landlock,
    Seatbelt,
    /// The harness's own.
    Native,
    None,
}

impl Sandbox {
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Landlock | Self::Seatbelt)
    }
}

/// A misspelt limit would be no limit, so here an unknown key is an error.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Limits {
    /// The root counts as 1.
    pub max_depth: NonZeroU32,
    pub max_descendants: u32,
    /// `None` allows all.
    pub engines: Option<Vec<String>>,
    /// What a nested run may have only with approval: modes, engines, tools, and `unconfined`.
    pub gated: Vec<String>,
    /// The default of `--max-cost`.
    pub max_cost: Option<Dollars>,
    /// The default of `--max-tokens`.
    pub max_tokens: Option<NonZeroU64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_depth: const { NonZeroU32::new(3).unwrap() },
            max_descendants: 64,
            engines: None,
            gated: Vec::new(),
            max_cost: None,
            max_tokens: None,
        }
    }
}

impl Limits {
    /// In `gated`: running without a sandbox.
    pub const UNCONFINED: &str = "unconfined";

    pub fn caps(&self) -> Caps {
        Caps { max_cost: self.max_cost, max_tokens: self.max_tokens }
    }
}

/// The switches that a run's harness gets.
#[derive(Debug, Clone, Copy)]
pub struct HarnessPolicy {
    pub network_access: bool,
    pub web_search: bool,
    pub bypass: Bypass,
    pub bypass_hook_trust: bool,
}

/// Whether a harness's approvals and sandbox are turned off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bypass {
    Off,
    /// For work in general. Only a harness with a switch made for external sandboxes acts on this.
    General,
    /// Under `policy.harness`, by name.
    ForThisHarness,
}

/// The profile in force, with its values expanded.
#[derive(Debug, Clone)]
pub struct Profile {
    pub name: String,
    /// `flag`, `default`, or the name of the variable that chose it.
    pub source: String,
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Retention {
    pub enabled: bool,
    pub raw_log_days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { enabled: true, raw_log_days: 7 }
    }
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CopyLimits {
    pub max_files: usize,
    pub max_bytes: u64,
    /// A source with at least this many files has its copy kept for the next run.
    pub keep_from_files: usize,
}

impl Default for CopyLimits {
    fn default() -> Self {
        Self { max_files: 1_000_000, max_bytes: 20 << 30, keep_from_files: 1000 }
    }
}

/// What a run's sandbox holds it to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guarantees {
    /// It changes nothing outside its own folders.
    pub writes: bool,
    /// It reads no credential.
    pub reads: bool,
    /// Its commands are off the network.
    pub network: bool,
    /// It cannot change the harness's settings.
    pub settings: bool,
}

impl Guarantees {
    /// The names of those that are given.
    pub fn names(self) -> Vec<&'static str> {
        let all =
            [(self.writes, "writes"), (self.reads, "reads"), (self.network, "network"), (self.settings, "settings")];
        all.into_iter().filter_map(|(is_given, name)| is_given.then_some(name)).collect()
    }
}

/// How the user's config and flags change a run's sandbox, beyond `--writable`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grants {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub is_offline: bool,
}
