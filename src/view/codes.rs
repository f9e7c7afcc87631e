//! The Python tool's error codes for a wrong option, by the option's key, and input JSON, which gets them.

use crate::error::Result;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Code::{self, *};
use crate::error::Error;
use crate::model::{BadOption, JsonObject, Options, Task};
use crate::plan::Request;
use crate::text::nearest;

/// The codes for a value that is left out, and for one that is wrong. `None` where the key has none of its own.
pub fn codes_for(key: &str) -> (Option<Code>, Option<Code>) {
    let both = |missing, invalid| (Some(missing), Some(invalid));
    match key {
        "agent" => both(MissingAgent, InvalidAgent),
        "args" => both(MissingWorkflowArgs, InvalidWorkflowArgs),
        "completionReport" => both(MissingCompletionReport, InvalidCompletionReport),
        "cwd" => both(MissingCwd, InvalidCwd),
        "group" => both(MissingGroup, InvalidGroup),
        "harness" | "latest" => both(MissingHarness, InvalidHarness),
        "inputJson" => both(InvalidRunArgs, InvalidRunArgs),
        "isolation" => both(MissingIsolationValue, InvalidIsolation),
        "model" => both(MissingModel, InvalidModel),
        "name" => both(MissingWorkflowName, InvalidWorkflowName),
        "outputSchema" => both(MissingOutputSchema, InvalidOutputSchema),
        "reasoningEffort" => both(MissingReasoningEffort, InvalidReasoningEffort),
        "resume" => both(MissingWorkflow, InvalidWorkflowId),
        "authProfile" => (Some(MissingAuthProfile), None),
        "field" => (Some(MissingWorkflowResultField), None),
        "promptFile" => (Some(MissingPromptFile), None),
        "since" => (Some(MissingSince), None),
        "tail" => (Some(MissingTail), None),
        "budget" => (None, Some(InvalidBudget)),
        "engine" => (None, Some(InvalidEngine)),
        "fast" => (None, Some(InvalidFast)),
        "forbidCommit" => (None, Some(InvalidForbidCommit)),
        "includeDirty" => (None, Some(InvalidIncludeDirty)),
        "mode" => (None, Some(InvalidMode)),
        "progress" => (None, Some(InvalidProgress)),
        "prompt" => (None, Some(InvalidPrompt)),
        "pure" => (None, Some(InvalidPure)),
        "readOnly" => (None, Some(InvalidReadOnly)),
        "timeout" | "idleTimeout" => (None, Some(InvalidTimeout)),
        _ => (None, None),
    }
}

fn invalid(origin: &str, key: &str, problem: &dyn Display) -> Error {
    Error::new(codes_for(key).1.unwrap_or(InvalidInputJson), format!("{origin}: {key}{problem}"))
}

/// Takes `input` apart: its `own` keys make a `T`, and the others must be launch options. `origin` names it in errors.
pub fn with_options<T: DeserializeOwned>(mut input: JsonObject, own: &[&str], origin: &str) -> Result<(T, Options)> {
    let wrong = |key: &str, problem: &dyn Display| {
        invalid(origin, key, &format_args!(": {problem}")).hint(format!("Correct {key}, or leave it out."))
    };
    let head: JsonObject = own.iter().filter_map(|key| input.remove_entry(*key)).collect();
    let options = Options::from_json(input).map_err(|bad| match bad {
        BadOption::Invalid { key, problem } => wrong(&key, &problem),
        BadOption::Unknown { key } => {
            let known: Vec<&str> = own.iter().copied().chain(Options::defaults().keys().map(String::as_str)).collect();
            let hint = match nearest(&key, known.iter().copied()) {
                Some(meant) => format!("Did you mean {meant}?"),
                None => format!("The keys are: {}.", known.join(", ")),
            };
            Error::new(UnknownInputKey, format!("{origin}: unknown key {key}")).hint(hint)
        }
    })?;
    let head = serde_path_to_error::deserialize(Value::Object(head));
    Ok((head.map_err(|cause| wrong(&cause.path().to_string(), cause.inner()))?, options))
}

pub fn request_from_json(input: Value, origin: &str) -> Result<Request> {
    const KEYS: [&str; 3] = ["engine", "mode", "prompt"];
    let Value::Object(mut input) = input else {
        return Err(Error::new(InvalidInputJson, format!("{origin} must hold one JSON object"))
            .hint(r#"For example: {"engine": "codex", "mode": "safe", "prompt": "Review my changes"}"#));
    };
    input.remove("$schema");
    let missing = KEYS.into_iter().find(|key| !input.contains_key(*key));
    match (with_options(input, &KEYS, origin), missing) {
        (Err(error), Some(key)) if error.code != UnknownInputKey => {
            Err(invalid(origin, key, &" is missing").hint("Give engine, mode and prompt."))
        }
        (parsed, _) => {
            let (Task { engine, mode, prompt }, options) = parsed?;
            Ok(Request { engine, mode, prompt, options, from_json: true, ..Request::default() })
        }
    }
}
