//! What the user asked for, whether on the command line or in JSON.

use std::fmt;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Resume;
use crate::config::engine_and_model;
use crate::error::{Code, Error, Result};
use crate::text::nearest;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Safe,
    Work,
    Call,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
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

/// Its fields are the keys of input JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// An engine's name, `auto`, `ENGINE:MODEL`, or several with commas.
    pub engine: String,
    pub mode: Mode,
    pub prompt: String,
    /// A folder in the workspace to use.
    pub cwd: Option<PathBuf>,
    /// For work, `worktree` keeps its edits apart until they are applied.
    pub isolation: Option<Isolation>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub fast: Option<bool>,
    pub agent: Option<String>,
    /// The answer must meet this JSON Schema, given whole or as a file's path.
    pub output_schema: Option<SchemaSource>,
    /// A role's name or path.
    pub role: Option<String>,
    /// Seconds after which the run is ended.
    pub timeout: Option<NonZeroU64>,
    /// Seconds of silence after which it is ended. Zero for never.
    pub idle_timeout: Option<u64>,
    pub progress: Option<bool>,
    /// For call: confine it as safe mode is confined.
    pub read_only: bool,
    pub pure: bool,
    /// For work and call: have the kernel refuse writes outside the workspace and `writable`.
    pub confine: bool,
    pub writable: Vec<PathBuf>,
    pub forbid_commit: bool,
    pub include_dirty: bool,
    /// The commit that a worktree starts from.
    pub base: Option<String>,
    /// For work: a shell command to run first.
    pub setup: Option<String>,
    /// For work: a shell command that must pass afterwards.
    pub verify: Option<String>,
    /// Who takes over on a usage limit or a rejected login. Each is `ENGINE` or `ENGINE:MODEL`.
    pub fallback: Vec<String>,
    /// Return at once, and let the run go on.
    pub detach: bool,
    /// Repeating a request with the same key gives the same run.
    pub key: Option<String>,
    pub completion_report: Option<ReportMode>,
    pub prompt_instruction_mode: Option<InstructionMode>,
    pub auth_profile: Option<String>,
    pub group: Option<String>,
    pub workflow_agent_key: Option<String>,
    #[serde(skip)]
    pub pass_through: bool,
    /// `model` was given as `ENGINE ALIAS MODE`, so it must be an alias.
    #[serde(skip)]
    pub model_is_alias: bool,
    #[serde(skip)]
    pub from_json: bool,
    /// The user asked for `auto`.
    #[serde(skip)]
    pub engine_is_chosen: bool,
    /// How often a missed schema is corrected, if not as the config says.
    #[serde(skip)]
    pub corrections: Option<u32>,
    #[serde(skip)]
    pub resume: Option<Box<Resume>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file's path, or a schema object")]
pub enum SchemaSource {
    File(PathBuf),
    Inline(serde_json::Map<String, Value>),
}

impl Request {
    pub const REQUIRED_KEYS: [&str; 3] = ["engine", "mode", "prompt"];

    pub fn from_json(input: &Value, file: &Path) -> Result<Self> {
        let file = file.display();
        let Value::Object(given) = input else {
            return Err(Error::new(Code::InvalidInputJson, format!("{file} must hold one JSON object"))
                .hint(r#"For example: {"engine": "codex", "mode": "safe", "prompt": "Review my changes"}"#));
        };
        let blank = serde_json::json!(Self::default());
        let known: Vec<&str> = blank.as_object().into_iter().flat_map(|keys| keys.keys()).map(String::as_str).collect();
        if let Some(key) = given.keys().find(|key| *key != "$schema" && !known.contains(&key.as_str())) {
            let hint = nearest(key, known.iter().copied()).map_or_else(
                || format!("The keys are: {}.", known.join(", ")),
                |meant| format!("Did you mean {meant}?"),
            );
            return Err(Error::new(Code::UnknownInputKey, format!("{file}: unknown key {key}")).hint(hint));
        }
        if let Some(key) = Self::REQUIRED_KEYS.into_iter().find(|key| !given.contains_key(*key)) {
            return Err(Error::new(code_for_key(key), format!("{file}: {key} is missing"))
                .hint("Give engine, mode and prompt."));
        }
        let request: Self = serde_path_to_error::deserialize(input).map_err(|cause| {
            let key = cause.path().to_string();
            Error::new(code_for_key(&key), format!("{file}: {key}: {}", cause.inner()))
                .hint(format!("Correct {key}, or leave it out."))
        })?;
        Ok(Self { from_json: true, ..request })
    }

    /// The same task for `entry`, which is `ENGINE` or `ENGINE:MODEL`. What was chosen for another engine is dropped.
    pub fn for_engine(&self, entry: &str) -> Self {
        let (engine, model) = engine_and_model(entry);
        let model = model.map(str::to_owned);
        let request = Self { engine: engine.to_owned(), ..self.clone() };
        if engine == self.engine {
            return Self {
                model_is_alias: self.model_is_alias && model.is_none(),
                model: model.or(request.model),
                ..request
            };
        }
        Self { model, model_is_alias: false, reasoning_effort: None, fast: None, agent: None, ..request }
    }

    /// A call is recorded only if something will need to find it again.
    pub fn asks_for_record(&self) -> bool {
        self.mode != Mode::Call || self.group.is_some() || self.detach || self.key.is_some() || self.resume.is_some()
    }

    /// Whether the harness gets its read-only policy.
    pub fn is_read_only(&self) -> bool {
        self.mode == Mode::Safe || self.read_only || self.pure
    }
}

fn code_for_key(key: &str) -> Code {
    match key {
        "engine" => Code::InvalidEngine,
        "mode" => Code::InvalidMode,
        "prompt" => Code::InvalidPrompt,
        "cwd" => Code::InvalidCwd,
        "isolation" => Code::InvalidIsolation,
        "model" => Code::InvalidModel,
        "reasoningEffort" => Code::InvalidReasoningEffort,
        "fast" => Code::InvalidFast,
        "agent" => Code::InvalidAgent,
        "outputSchema" => Code::InvalidOutputSchema,
        "timeout" | "idleTimeout" => Code::InvalidTimeout,
        "progress" => Code::InvalidProgress,
        "readOnly" => Code::InvalidReadOnly,
        "pure" => Code::InvalidPure,
        "forbidCommit" => Code::InvalidForbidCommit,
        "includeDirty" => Code::InvalidIncludeDirty,
        "completionReport" => Code::InvalidCompletionReport,
        "group" => Code::InvalidGroup,
        _ => Code::InvalidInputJson,
    }
}
