//! One `agent()` call: what it asks for, what it is known by, and whether the budget has room for it.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;

use heck::ToLowerCamelCase;
use serde_json::Map;

use crate::config::Config;
use crate::git::Repo;
use crate::harness::{self, Feature};
use crate::host::resolve_existing;
use crate::model::PoolScope;
use crate::model::{AUTO, InstructionMode, Isolation, JsonObject, Mode, Options, SchemaSource, engine_and_model};
use crate::plan::Request;
use crate::plan::Whole;
use crate::prelude::*;
use crate::sandbox::enclosure;
use crate::store::WorkflowSettings;
use crate::text::{count, sha256_hex};
use crate::view::codes::with_options;

const MOST_CALLS: usize = 1000;
/// The fields of [`Call`]. Any other argument of `agent()` is a launch option.
const OWN_KEYS: [&str; 13] = [
    "prompt", "engine", "mode", "model", "effort", "schema", "isolation", "passthrough", "timeout", "retries", "fast",
    "label", "phase",
];
/// Fields of [`Call`] that a launch option has another name for.
const SYNONYMS: [[&str; 2]; 2] = [["effort", "reasoningEffort"], ["schema", "outputSchema"]];
/// The launch options by which a workflow keeps track of its runs, or that would leave a run with no record.
const RESERVED_OPTIONS: [&str; 6] = ["detach", "name", "key", "group", "workflowAgentKey", "pure"];
/// As defaults these stand for every call, so they go only to the calls that can have them.
const WORK_OPTIONS: [&str; 8] =
    ["verify", "setup", "base", "forbidCommit", "includeDirty", "confine", "noConfine", "writable"];

/// The keys that `meta["defaults"]` may have.
pub fn default_keys() -> Vec<&'static str> {
    let options = Options::defaults().keys().map(String::as_str).filter(|key| !RESERVED_OPTIONS.contains(key));
    OWN_KEYS.into_iter().filter(|key| !["prompt", "phase", "passthrough"].contains(key)).chain(options).collect()
}

/// Its JSON is what it is known by, and a change to that would have a resumed workflow repeat paid calls. So these
/// fields stay as they are, and any other option counts only where it is given.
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
    #[serde(skip)]
    options: Options,
    #[serde(skip_deserializing, skip_serializing_if = "JsonObject::is_empty")]
    given_options: JsonObject,
    /// These two only describe it, so they are no part of what it is known by.
    #[serde(skip_serializing)]
    pub label: Option<String>,
    #[serde(skip_serializing)]
    pub phase: Option<String>,
}

impl Call {
    /// `inherited` are the keys that come from `meta["defaults"]`.
    pub fn parse(args: JsonObject, inherited: &[String], settings: &WorkflowSettings, config: &Config) -> Result<Self> {
        let invalid = |problem: String| err!(InvalidWorkflowScript, "agent(): {problem}");
        let is_work = args.get("mode").is_some_and(|mode| mode == "work");
        let mut input = JsonObject::new();
        // The defaults first, so that an argument wins however it is spelt.
        let (defaults, given): (Vec<_>, Vec<_>) = args.into_iter().partition(|(name, _)| inherited.contains(name));
        for (name, value) in defaults {
            let key = name.to_lower_camel_case();
            // The script has been checked, unless it is one of format 1, which could have keys of its own there.
            if default_keys().contains(&&*key) && (is_work || !WORK_OPTIONS.contains(&&*key)) && !value.is_null() {
                input.insert(key, value);
            }
        }
        for (name, value) in given {
            let key = name.to_lower_camel_case();
            if RESERVED_OPTIONS.contains(&&*key) {
                return Err(invalid(format!("{name} cannot be given, as the workflow keeps track of its runs itself")));
            }
            input.retain(|other, _| !SYNONYMS.iter().any(|pair| pair.contains(&&*key) && pair.contains(&&**other)));
            input.insert(key, value);
        }
        let (mut call, mut options): (Self, _) = with_options(input, &OWN_KEYS, "agent()")?;
        // Format 1 ignored these, so its calls are not known by them.
        if settings.format_version > 1 {
            call.given_options = options.given()?;
            // `confine=False` implies it, and once changed nothing.
            call.given_options.remove("noConfine");
        }
        let cwd = resolve_existing(&settings.workspace.join(options.cwd.take().unwrap_or_default()));
        // A repository inside it has another store, in which the workflow would not find the run.
        let is_foreign = Repo::discover(&cwd).is_some_and(|repo| repo.root != settings.workspace);
        if !cwd.starts_with(&settings.workspace) || (is_foreign && cwd != settings.workspace) {
            return Err(invalid(format!("cwd must be a folder of the checkout {}", settings.workspace.display())));
        }
        call.options = Options { cwd: Some(cwd), ..options };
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
    pub fn requests(&self, settings: &WorkflowSettings) -> Vec<Request> {
        let (given, is_call) = (&self.options, self.mode == Mode::Call);
        let framing = if self.passthrough { InstructionMode::SlashPassthrough } else { InstructionMode::Wrapped };
        let request = |(index, (engine, model)): (usize, (&str, Option<&str>))| {
            let has_fast = harness::find(engine).is_some_and(|adapter| adapter.supports(Feature::Fast));
            let options = Options {
                model: model.or(self.model.as_deref().filter(|_| index == 0)).map(str::to_owned),
                isolation: self.isolation.filter(|_| !is_call),
                completion_report: given.completion_report.filter(|_| !is_call),
                reasoning_effort: self.effort.clone().or(given.reasoning_effort.clone()),
                // As a default it stands for every call, so it goes only to the engines that have it.
                fast: self.fast.filter(|_| has_fast),
                output_schema: self.schema.clone().map(SchemaSource::Inline).or(given.output_schema.clone()),
                timeout: self.timeout.and_then(|seconds| NonZeroU64::new(seconds.ceil() as u64)),
                read_only: is_call || given.read_only,
                no_confine: given.no_confine && self.mode == Mode::Work && enclosure().is_none(),
                prompt_instruction_mode: given.prompt_instruction_mode.or(Some(framing)),
                auth_profile: given.auth_profile.clone().or(settings.auth_profile.clone()),
                group: Some(settings.wf_id.to_string()),
                retries: self.retries.filter(|_| given.verify.is_some()),
                detach: true,
                ..given.clone()
            };
            let whole = Whole { scope: PoolScope::Workflow, name: settings.wf_id.to_string(), caps: settings.caps };
            Request {
                corrections: self.retries,
                whole: Some(whole),
                ..Request::new(engine, self.mode, &self.prompt, options)
            }
        };
        self.engines().enumerate().map(request).collect()
    }
}

/// Whether a refusal is a mistake in the script, to be raised there, as against an engine that cannot do the call.
pub fn is_mistake(error: &Error) -> bool {
    // An empty prompt is not one: it is what is left of an earlier call that failed.
    use Code::{InvalidModel, InvalidOptionCombination, InvalidOutputSchema, InvalidReasoningEffort};
    matches!(error.code, InvalidModel | InvalidOptionCombination | InvalidOutputSchema | InvalidReasoningEffort)
}

/// Names each thing that a script does, alike on every run of it, and counts its calls.
pub struct CallCounter {
    total: Option<usize>,
    occurrences: HashMap<String, usize>,
    /// On any run of this workflow.
    ever_started: HashSet<String>,
    /// On this run, replayed ones too, so that the script sees the same figures as it did before.
    spent: usize,
}

impl CallCounter {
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

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Budget {
    pub total: Option<usize>,
    pub spent: usize,
    pub remaining: Option<usize>,
}

impl Budget {
    pub fn new(total: Option<usize>, spent: usize) -> Self {
        Self { total, spent, remaining: total.map(|total| total.saturating_sub(spent)) }
    }
}
