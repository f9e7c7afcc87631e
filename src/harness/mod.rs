//! One adapter a harness: what it supports, how it is invoked, and how its output is decoded.
//!
//! Adapters start nothing and write nothing. Shared code asks an adapter what it can do and never
//! compares its name.

mod acp;
mod acp_updates;
mod claude;
mod claude_dialogue;
mod claude_numbers;
mod claude_rules;
mod codex;
mod codex_trace;
mod cursor;
mod custom;
mod decoder;
mod devin;
mod dialogue;
mod droid;
mod droid_dialogue;
mod facts;
mod fault;
mod grok;
mod identity;
mod invocation;
mod kimi;
mod lines;
mod notice;
mod omp;
mod opencode;
mod pi;
mod pi_dialogue;
mod prelude;
mod presets;
mod reader;
mod reset;
mod schemas;
mod session;
#[cfg(test)]
mod tests;
mod tools;
mod wire;
mod wording;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

pub use self::custom::CustomEngine;
pub use self::decoder::Decoder;
pub use self::dialogue::{Dialogue, Opening, Protocol};
pub use self::facts::{Facts, ModelInfo};
pub use self::invocation::{Arg, FirstStart, Invocation, Job, PlannedFile, Transport};
pub use self::lines::{CUT_MARK, WHOLE_LINE_BYTES};
pub use self::presets::PRESETS;
pub use self::reader::EventReader;
pub use self::session::TurnSoFar;
pub use self::tools::{Pattern, Tool, ToolLimits};
use crate::host::Host;
use crate::model::{HarnessPolicy, Profile};
use crate::prelude::*;

pub static ADAPTERS: [&Adapter; 10] = [
    &codex::ADAPTER,
    &claude::ADAPTER,
    &cursor::ADAPTER,
    &droid::ADAPTER,
    &grok::ADAPTER,
    &devin::ADAPTER,
    &opencode::ADAPTER,
    &pi::ADAPTER,
    &omp::ADAPTER,
    &kimi::ADAPTER,
];

pub fn find(name: &str) -> Option<&'static Adapter> {
    ADAPTERS.iter().copied().find(|adapter| adapter.name == name)
}

/// The built-in adapters, and the presets.
pub fn shipped() -> impl Iterator<Item = &'static Adapter> {
    ADAPTERS.into_iter().chain(PRESETS)
}

pub fn names() -> Vec<&'static str> {
    ADAPTERS.iter().map(|adapter| adapter.name).collect()
}

/// Where the built-in harnesses keep their logins.
pub fn logins(host: &Host) -> Vec<PathBuf> {
    let harnesses = shipped().filter_map(|adapter| (adapter.configure)(&json!({})).ok()).map(|it| it.harness);
    harnesses.flat_map(|harness| [harness.state_dirs(host), harness.needs(host).private].concat()).collect()
}

/// The facts about a harness that no config changes.
pub struct Adapter {
    pub name: &'static str,
    pub title: &'static str,
    pub binary: &'static str,
    /// A name under which it is installed, and which other programs have too. A launch asks such a program what it is.
    pub shared_name: Option<&'static str>,
    /// How to get it.
    pub install: &'static str,
    /// The version that the live tests run.
    pub verified: Option<&'static str>,
    pub transport: Transport,
    pub efforts: Efforts,
    pub features: &'static [Feature],
    /// Top-level files that it would load as configuration whatever its flags say. The safe copy leaves them out.
    pub withheld: &'static [&'static str],
    /// Variables that it sets for its own children, and that would make a nested one refuse or misbehave.
    pub nesting_variables: &'static [&'static str],
    pub facts: Facts,
    pub configure: fn(&Value) -> Result<Configured, SettingsError>,
    pub decoder: fn() -> Box<dyn Decoder>,
}

impl Adapter {
    pub fn supports(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Its section of the config, as a path of keys.
    pub fn section(&self) -> String {
        let is_shipped = shipped().any(|adapter| std::ptr::eq(adapter, self));
        format!("{}{}", if is_shipped { "" } else { "engines." }, self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    SafeMode,
    /// Safe mode needs no copy if the user says so: its own sandbox is enough.
    SafeInPlace,
    /// A slash command can be sent unframed in safe mode.
    SafeSlashCommands,
    /// `ENGINE ALIAS MODE`.
    PositionalAlias,
    Fast,
    Agent,
    Pure,
    /// It can continue a session of its own.
    Sessions,
    /// A continued session reports the usage of all its turns together.
    CumulativeUsage,
    /// The same for its cost alone.
    CumulativeCost,
    /// It tells its tokens while it works, so a cap on them can hold.
    LiveTokens,
    /// The same for its cost, where it knows the model's price.
    LiveCost,
    /// It tells them only in its session's files.
    UsageInFiles,
    /// It can be held to a role's tools.
    ToolList,
    /// What keeps the repository's settings from a read-only run keeps its instruction files from it too.
    LosesInstructions,
    /// A session goes on only under the sandbox that it began with.
    FixedSandbox,
}

/// How a harness takes a reasoning effort.
#[derive(Debug, Clone, Copy)]
pub enum Efforts {
    Unsupported,
    /// One of these levels, by the named transport.
    Levels(&'static [&'static str], &'static str),
    /// Each model has names of its own, so any is passed on.
    PerModel(&'static str),
    /// The effort selects a model; see [`Harness::model_for_effort`].
    ByModel,
}

/// How it starts the agent's commands, which decides whether they can have a ring of their own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ShellUse {
    #[default]
    Unknown,
    /// Through SHELL, bash or zsh.
    Plain,
    /// The same, but the model may name another shell.
    Picked,
    /// The same, from a bash script of this name, which must stay its child.
    Watched(&'static str),
}

/// What it needs under our sandbox, besides its folders.
#[derive(Default)]
pub struct Needs {
    pub shell: ShellUse,
    /// Files and folders that hold its keys, and that it only reads.
    pub private: Vec<PathBuf>,
    /// How the names of the variables start that it may log in with.
    pub key_prefixes: &'static [&'static str],
}

/// For a harness that speaks to any of these.
#[rustfmt::skip]
const MODEL_VENDORS: &[&str] = &[
"ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_GENERATIVE_AI_", "XAI_", "GROQ_", "MISTRAL_", "CEREBRAS_",
"DEEPSEEK_", "OPENROUTER_", "MOONSHOT_", "KIMI_", "MINIMAX_", "ZAI_", "OPENCODE_", "KILO_", "AI_GATEWAY_", "AWS_BEARER_TOKEN_BEDROCK",
];

/// A harness's own kernel sandbox. Sandboxes do not stack, so a run has either that or ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnSandbox {
    Unused,
    /// The user has chosen it, or nothing else would do.
    Required,
    /// The rest serve only where ours does not.
    Always,
    /// If the harness, run with these arguments, exits 0.
    IfProbePasses(&'static [&'static str]),
    /// If this program is on PATH.
    IfInstalled(&'static str),
}

/// A harness with its section of the config applied.
pub trait Harness {
    fn invocation(&self, job: &Job) -> Result<Invocation>;

    /// The folders that it must be able to write to under our sandbox: its logins, sessions and caches.
    fn state_dirs(&self, host: &Host) -> Vec<PathBuf>;

    fn needs(&self, _host: &Host) -> Needs {
        Needs::default()
    }

    fn own_sandbox(&self, _read_only: bool, _policy: &HarnessPolicy) -> OwnSandbox {
        OwnSandbox::Unused
    }

    /// A config key and the words that it gives to start the harness, in place of `binary`.
    fn command_prefix(&self, _read_only: bool) -> Option<(&'static str, Vec<String>)> {
        None
    }

    fn model_for_effort(&self, _effort: &str) -> Option<&str> {
        None
    }

    /// `schema` in the form that the harness's own flag takes, if it has one that can take this schema.
    fn native_schema(&self, _schema: &Value) -> Option<Value> {
        None
    }

    /// Whether it can be held to a role's patterns of this kind for `tool`.
    fn enforces(&self, _tool: Tool, _pattern: Pattern) -> bool {
        false
    }

    /// Why, as it is set up, it does not tell its usage while it works.
    fn obstacle_to_metering(&self) -> Option<&'static str> {
        None
    }

    /// The profile to go on with when the first account is spent or logged out.
    fn fallback_profile(&self) -> Option<&str> {
        None
    }

    /// The words that, with a session's id after them, open that session for a person.
    fn interactive_resume(&self, _job: &Job) -> Option<Vec<String>> {
        None
    }

    /// The same in `folder`, once the session's own is gone. Many harnesses would refuse, or run their tools nowhere.
    fn interactive_resume_in(&self, _job: &Job, _folder: &Path) -> Option<Vec<String>> {
        None
    }

    /// Refuses a profile under which the harness would use an account that the user did not mean.
    fn check_profile(&self, _profile: &Profile) -> Result<()> {
        Ok(())
    }
}

pub type SettingsError = serde_path_to_error::Error<serde_json::Error>;

pub struct Configured {
    pub harness: Box<dyn Harness>,
    /// Every key that the harness understands, with the value in force.
    pub settings: Value,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

/// An adapter's type is its settings, so reading its config section builds it.
fn configure<H: Harness + DeserializeOwned + Serialize + JsonSchema + 'static>(
    section: &Value,
) -> Result<Configured, SettingsError> {
    let harness: H = serde_path_to_error::deserialize(section)?;
    Ok(Configured { settings: serde_json::json!(harness), harness: Box::new(harness), schema: H::json_schema })
}

fn decoder<D: Decoder + Default + 'static>() -> Box<dyn Decoder> {
    Box::new(D::default())
}
