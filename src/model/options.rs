//! The launch options, each defined once.
//!
//! A field of [`Options`] is a flag, a key of input JSON and of the MCP tools, an argument of a workflow's `agent()`
//! and a key of its `meta["defaults"]`. Its comment is its help. A resume inherits it, and `--key` compares it. To add
//! one, add a field whose default means "as before", and read it in `plan`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::sync::LazyLock;

use clap::{Args, ValueEnum};
use schemars::JsonSchema;

use super::{Caps, Dollars};
use crate::prelude::*;

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[command(about = None, long_about = None)]
pub struct Options {
    /// A model's name, or an alias from the config. By default, the harness chooses
    #[arg(long, short)]
    pub model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long, visible_alias = "effort", value_name = "LEVEL")]
    pub reasoning_effort: Option<String>,
    /// End the run after this long: seconds, or as 90s, 10m or 2h
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = crate::numbers::seconds::<NonZeroU64>)]
    #[serde(deserialize_with = "written_time")]
    #[schemars(with = "Option<WrittenTime<NonZeroU64>>")]
    pub timeout: Option<NonZeroU64>,
    /// End the run after this long a silence; 0 for never
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = crate::numbers::seconds::<u64>)]
    #[serde(deserialize_with = "written_time")]
    #[schemars(with = "Option<WrittenTime<u64>>")]
    pub idle_timeout: Option<u64>,
    /// Stop once the run, with all that it starts, has cost this many US dollars. For several engines, in all
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub max_cost: Option<Dollars>,
    /// The same for tokens, in and out
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = crate::numbers::whole::<NonZeroU64>)]
    pub max_tokens: Option<NonZeroU64>,
    /// Return at once with the run's alias, and let it go on
    #[arg(long)]
    pub detach: bool,
    /// A handle of your own for the run, and the name of its branch
    #[arg(long)]
    pub name: Option<String>,
    /// Run this shell command when the run ends or waits for approval, with its JSON on stdin
    #[arg(long, value_name = "COMMAND")]
    pub notify: Option<String>,
    /// Start nothing if this key has already started the same request, and give that run
    #[arg(long)]
    pub key: Option<String>,
    /// On a usage limit or a rejected login, hand the task to these engines in turn
    #[arg(long, value_name = "ENGINE,...", value_delimiter = ',')]
    pub fallback: Vec<String>,
    /// Wait for a usage limit to reset, and go on. MAX is the longest wait, in seconds or as 90m or 2h; by default 6h
    #[arg(long, value_name = "MAX", num_args = 0..=1, require_equals = true, default_missing_value = "6h")]
    pub wait_for_reset: Option<ResetWait>,
    /// Lead the prompt with this role, and hold the run to its tools
    #[arg(long, value_name = "NAME|PATH")]
    pub role: Option<String>,
    /// Require an answer that meets this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<SchemaSource>,
    /// Use the fast service tier (codex)
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub fast: Option<bool>,
    /// Run as this agent (opencode)
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Print heartbeats on stderr when it is not a terminal
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub progress: Option<bool>,
    /// call: confine it as safe mode is confined
    #[arg(long)]
    pub read_only: bool,
    /// call: no tools, no hooks or memory, and a bare environment (claude)
    #[arg(long)]
    pub pure: bool,
    /// work, call: refuse to run without the sandbox, whatever the config says
    #[arg(long, conflicts_with = "no_confine")]
    pub confine: bool,
    /// work, call: run without the sandbox, with all your permissions
    #[arg(long)]
    pub no_confine: bool,
    /// work, call: let the run write here too. May be repeated
    #[arg(long, value_name = "PATH")]
    pub writable: Vec<PathBuf>,
    /// Let the run read this, though the sandbox hides it. May be repeated
    #[arg(long, value_name = "PATH")]
    pub readable: Vec<PathBuf>,
    /// work: run this shell command afterwards, and fail the run if it fails
    #[arg(long, value_name = "COMMAND")]
    pub verify: Option<String>,
    /// work: send a failed check back to the agent, up to this many times
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = crate::numbers::whole::<u32>)]
    pub retries: Option<u32>,
    /// work, with several engines: choose a winner. RULE is first, smallest, or an engine to judge
    #[arg(long, value_name = "RULE")]
    pub pick: Option<String>,
    /// work: run this shell command first, and start no agent if it fails
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// work: use a worktree that starts from this commit
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// work: use a worktree, and fail the run if the agent commits
    #[arg(long)]
    pub forbid_commit: bool,
    /// work: carry uncommitted changes into the worktree, as is the default
    #[arg(long)]
    pub include_dirty: bool,
    /// Where the run works. By default, safe gets a copy and work edits in place
    #[arg(long, value_name = "KIND")]
    pub isolation: Option<Isolation>,
    /// Whether to ask the agent to end with a report
    #[arg(long, value_name = "KIND")]
    pub completion_report: Option<ReportMode>,

    // On the command line, these three are global options.
    /// A folder in the checkout to use
    #[arg(skip)]
    pub cwd: Option<PathBuf>,
    #[arg(skip)]
    pub group: Option<String>,
    #[arg(skip)]
    pub auth_profile: Option<String>,

    #[arg(skip)]
    pub prompt_instruction_mode: Option<InstructionMode>,
    #[arg(skip)]
    pub workflow_agent_key: Option<String>,
}

pub type JsonObject = serde_json::Map<String, Value>;

#[derive(Debug)]
pub enum BadOption {
    Unknown { key: String },
    Invalid { key: String, problem: String },
}

impl Options {
    /// Every option, by its key in JSON, with its default.
    pub fn defaults() -> &'static JsonObject {
        static DEFAULTS: LazyLock<JsonObject> = LazyLock::new(|| Options::default().to_json().unwrap_or_default());
        &DEFAULTS
    }

    pub fn from_json(mut given: JsonObject) -> Result<Self, BadOption> {
        if let Some(key) = given.keys().find(|key| !Self::defaults().contains_key(*key)) {
            return Err(BadOption::Unknown { key: key.clone() });
        }
        if given.get("confine") == Some(&Value::Bool(false)) {
            given.entry("noConfine").or_insert(true.into());
        }
        serde_path_to_error::deserialize(&Value::Object(given))
            .map_err(|cause| BadOption::Invalid { key: cause.path().to_string(), problem: cause.inner().to_string() })
    }

    pub fn caps(&self) -> Caps {
        Caps { max_cost: self.max_cost, max_tokens: self.max_tokens }
    }

    /// Fails on a path that is not UTF-8.
    fn to_json(&self) -> serde_json::Result<JsonObject> {
        json::convert(self)
    }

    /// Only the options that are not at their defaults, so it stays the same when another is added.
    pub fn given(&self) -> Result<JsonObject> {
        let mut given = self.to_json().context(Code::InvalidOptionValue, "cannot take these options")?;
        given.retain(|key, value| Self::defaults().get(key) != Some(value));
        Ok(given)
    }

    /// These options, and those of `lower` that they do not set. Readable and writable paths add up.
    pub fn over(self, lower: Self) -> Result<Self> {
        if lower == Self::default() {
            return Ok(self);
        }
        let mut merged = lower.given()?;
        merged.extend(self.given()?);
        let merged: Self = json::convert(&merged).context(Code::InvalidOptionValue, "cannot take these options")?;
        Ok(Self {
            writable: [lower.writable, self.writable].concat(),
            readable: [lower.readable, self.readable].concat(),
            confine: merged.confine && !self.no_confine,
            no_confine: merged.no_confine && !self.confine,
            ..merged
        })
    }
}

/// The keys of input JSON that are no options.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Task {
    /// An engine's name, `auto`, `ENGINE:MODEL`, or several with commas
    pub engine: String,
    pub mode: Mode,
    pub prompt: String,
}

/// `request.json`: what was asked for, with nothing that depends on the current folder. The prompt has its own file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedRequest {
    pub engine: String,
    pub mode: Mode,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file's path, or a schema object")]
pub enum SchemaSource {
    File(PathBuf),
    Inline(JsonObject),
}

impl SchemaSource {
    /// For an answer that we ask for ourselves.
    pub fn of(properties: Value) -> Self {
        Self::Inline(strict_object(properties))
    }
}

/// The schema of an object with all of these properties and no other, as some vendors demand.
pub fn strict_object(properties: Value) -> JsonObject {
    let keys = json!(Vec::from_iter(properties.as_object().into_iter().flat_map(JsonObject::keys)));
    let schema = [
        ("type", "object".into()),
        ("required", keys),
        ("additionalProperties", false.into()),
        ("properties", properties),
    ];
    schema.into_iter().map(|(keyword, value)| (keyword.to_owned(), value)).collect()
}

impl From<OsString> for SchemaSource {
    fn from(path: OsString) -> Self {
        Self::File(path.into())
    }
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes what `written_time` takes")]
enum WrittenTime<T> {
    Seconds(T),
    WithUnits(#[schemars(pattern("[a-zA-Z]$"))] String),
}

fn written_time<'de, D: serde::Deserializer<'de>, T: serde::de::DeserializeOwned + TryFrom<u64>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    use serde::de::Error;
    match Value::deserialize(field)? {
        Value::String(text) if text.ends_with(char::is_alphabetic) => {
            crate::numbers::seconds(&text).map(Some).map_err(D::Error::custom)
        }
        other => Option::deserialize(&other).map_err(D::Error::custom),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, try_from = "WrittenWait")]
pub enum ResetWait {
    Wanted(bool),
    Seconds(u64),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, or the longest wait, in seconds or as \"90m\" or \"2h\"")]
enum WrittenWait {
    Wanted(bool),
    Seconds(u64),
    Time(String),
}

impl TryFrom<WrittenWait> for ResetWait {
    type Error = &'static str;

    fn try_from(written: WrittenWait) -> Result<Self, Self::Error> {
        match written {
            WrittenWait::Wanted(is_wanted) => Ok(Self::Wanted(is_wanted)),
            WrittenWait::Seconds(seconds) => Ok(Self::Seconds(seconds)),
            WrittenWait::Time(text) => text.parse(),
        }
    }
}

impl ResetWait {
    /// In all, over a run. The default outlasts the five hours that most subscriptions count by.
    pub fn most(self) -> Option<Duration> {
        match self {
            Self::Wanted(false) | Self::Seconds(0) => None,
            Self::Wanted(true) => Some(Duration::from_hours(6)),
            Self::Seconds(seconds) => Some(Duration::from_secs(seconds)),
        }
    }
}

impl std::str::FromStr for ResetWait {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        crate::numbers::seconds(text).map(Self::Seconds)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Safe,
    Work,
    Call,
}

impl Mode {
    pub fn is_named(word: &str) -> bool {
        Self::from_str(word, false).is_ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    Auto,
    None,
    Worktree,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReportMode {
    #[default]
    Markdown,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InstructionMode {
    Wrapped,
    SlashPassthrough,
}

/// Stands for the first installed engine that can do what is asked.
pub const AUTO: &str = "auto";

/// Takes `ENGINE` or `ENGINE:MODEL` apart. A model's name may have colons of its own.
pub fn engine_and_model(entry: &str) -> (&str, Option<&str>) {
    entry.split_once(':').map_or((entry, None), |(engine, model)| (engine, Some(model)))
}
