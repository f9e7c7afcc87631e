//! One `agent()` call: what it asks for, what it is known by, and whether the budget has room for it.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Budget, Settings};
use crate::config::{AUTO, Config, engine_and_model};
use crate::error::{Code, Error, Result};
use crate::plan::{InstructionMode, Isolation, Mode, Request, SchemaSource};
use crate::text::{count, sha256_hex};

const MOST_CALLS: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub prompt: String,
    /// Tried in turn until one succeeds.
    pub engine: Vec<String>,
    pub mode: Mode,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub schema: Option<Map<String, Value>>,
    pub isolation: Option<Isolation>,
    passthrough: bool,
    timeout: Option<f64>,
    retries: Option<u32>,
    pub fast: Option<bool>,
    /// These two only describe it, so they are no part of what it is known by.
    #[serde(skip_serializing)]
    pub label: Option<String>,
    #[serde(skip_serializing)]
    pub phase: Option<String>,
}

impl Call {
    pub fn parse(call: &Value, config: &Config) -> Result<Self> {
        let invalid = |problem: String| Error::new(Code::InvalidWorkflowScript, format!("agent(): {problem}"));
        let call: Self = serde_path_to_error::deserialize(call)
            .map_err(|cause| invalid(format!("{}: {}", cause.path(), cause.inner())))?;
        if call.timeout.is_some_and(|seconds| seconds <= 0.0) {
            return Err(invalid("timeout must be positive".to_owned()));
        }
        // An unknown engine among known ones is passed over, like one that is not installed.
        let is_known = |engine: &str| engine == AUTO || config.adapter(engine, Code::InvalidEngine).is_ok();
        if !call.engines().any(|(engine, _)| is_known(engine)) {
            config.adapter(call.engines().next().map_or("", |(engine, _)| engine), Code::InvalidEngine)?;
        }
        Ok(call)
    }

    fn engines(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.engine.iter().map(|entry| engine_and_model(entry))
    }

    /// One request for each engine. The model is the first one's.
    pub fn requests(&self, settings: &Settings) -> impl Iterator<Item = Request> {
        self.engines().enumerate().map(move |(index, (engine, model))| Request {
            engine: engine.to_owned(),
            model: model.or(self.model.as_deref().filter(|_| index == 0)).map(str::to_owned),
            mode: self.mode,
            prompt: self.prompt.clone(),
            cwd: Some(settings.workspace.clone()),
            isolation: self.isolation.filter(|_| self.mode != Mode::Call),
            reasoning_effort: self.effort.clone(),
            // As a default it stands for every call, so it goes only to the engines that have it.
            fast: self.fast.filter(|_| {
                crate::harness::find(engine).is_some_and(|adapter| adapter.supports(crate::harness::Feature::Fast))
            }),
            output_schema: self.schema.clone().map(SchemaSource::Inline),
            timeout: self.timeout.and_then(|seconds| NonZeroU64::new(seconds.ceil() as u64)),
            read_only: self.mode == Mode::Call,
            prompt_instruction_mode: Some(if self.passthrough {
                InstructionMode::SlashPassthrough
            } else {
                InstructionMode::Wrapped
            }),
            corrections: self.retries,
            auth_profile: settings.auth_profile.clone(),
            group: Some(settings.wf_id.to_string()),
            detach: true,
            ..Request::default()
        })
    }
}

/// Whether a refusal is a mistake in the script, to be raised there, as against an engine that cannot do the call.
pub fn is_mistake(error: &Error) -> bool {
    // An empty prompt is not one: it is what is left of an earlier call that failed.
    use Code::{InvalidModel, InvalidOptionCombination, InvalidOutputSchema, InvalidReasoningEffort};
    matches!(error.code, InvalidModel | InvalidOptionCombination | InvalidOutputSchema | InvalidReasoningEffort)
}

/// Names each thing that a script does, alike on every run of it, and counts its calls.
pub struct Tally {
    total: Option<usize>,
    occurrences: HashMap<String, usize>,
    /// On any run of this workflow.
    ever_started: HashSet<String>,
    /// On this run, replayed ones too, so that the script sees the same figures as it did before.
    spent: usize,
}

impl Tally {
    pub fn new(total: Option<usize>, ever_started: HashSet<String>) -> Self {
        Self { total, occurrences: HashMap::new(), ever_started, spent: 0 }
    }

    pub fn key(&mut self, scope: &str, what: &impl Serialize) -> String {
        let digest = sha256_hex(json!([scope, what]).to_string().as_bytes())[..24].to_owned();
        let occurrence = self.occurrences.entry(digest.clone()).and_modify(|count| *count += 1).or_insert(1);
        format!("{digest}-{occurrence}")
    }

    /// A scope has at most one gate.
    pub fn gate_key(scope: &str) -> String {
        format!("gate-{}", &sha256_hex(scope.as_bytes())[..24])
    }

    /// Counts calls that this run of the script does not even replay.
    pub fn pass_over(&mut self, calls: usize) {
        self.spent += calls;
    }

    pub fn spend(&mut self, key: &str) -> Result<()> {
        let limit = self.total.unwrap_or(MOST_CALLS).min(MOST_CALLS);
        if !self.ever_started.contains(key) && self.ever_started.len() >= limit {
            let (whose, hint) = if limit < MOST_CALLS {
                ("its budget", "To go on, resume it with a larger --budget.")
            } else {
                ("the limit for any workflow", "Split the work among several.")
            };
            let message = format!("the workflow has made {}, which is {whose}", count(limit, "call"));
            return Err(Error::new(Code::BudgetExceeded, message).hint(hint));
        }
        self.ever_started.insert(key.to_owned());
        self.spent += 1;
        Ok(())
    }

    pub fn budget(&self) -> Budget {
        Budget::new(self.total, self.spent)
    }
}
