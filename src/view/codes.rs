//! The Python tool's error codes for a wrong option, by the option's key, and input JSON, which gets them.

use std::fmt::Display;

use heck::ToSnakeCase;
use serde::de::DeserializeOwned;

use crate::model::{BadOption, JsonObject, Options, Task};
use crate::numbers::{in_plain_words, make_whole};
use crate::plan::Request;
use crate::prelude::*;
use crate::text::nearest;

/// The codes for a value that is left out, and for one that is wrong. `None` where the key has none of its own.
pub fn codes_for(key: &str) -> (Option<Code>, Option<Code>) {
    let (missing, invalid) = match key {
        "agent" | "completionReport" | "cwd" | "group" | "harness" | "model" | "outputSchema" | "reasoningEffort" => {
            (key, key)
        }
        "authProfile" | "promptFile" | "since" | "tail" => (key, ""),
        "budget" | "engine" | "mode" | "prompt" | "timeout" => ("", key),
        "fast" | "forbidCommit" | "includeDirty" | "progress" | "pure" | "readOnly" => ("", key),
        "args" => ("workflowArgs", "workflowArgs"),
        "field" => ("workflowResultField", ""),
        "idleTimeout" => ("", "timeout"),
        "inputJson" => return (Some(Code::InvalidRunArgs), Some(Code::InvalidRunArgs)),
        "isolation" => ("isolationValue", key),
        "latest" => ("harness", "harness"),
        "name" => ("workflowName", "workflowName"),
        "resume" => ("workflow", "workflowId"),
        _ => ("", ""),
    };
    let code = |fault: &str, noun: &str| {
        let name = format!("{fault}_{}", noun.to_snake_case());
        json::convert(&name).ok().filter(|_| !noun.is_empty())
    };
    (code("missing", missing), code("invalid", invalid))
}

fn invalid(origin: &str, key: &str, problem: &dyn Display) -> Error {
    Error::new(codes_for(key).1.unwrap_or(Code::InvalidInputJson), format!("{origin}: {key}{problem}"))
}

/// Takes `input` apart: its `own` keys make a `T`, and the others must be launch options. `origin` names it in errors.
pub fn with_options<T: DeserializeOwned>(mut input: JsonObject, own: &[&str], origin: &str) -> Result<(T, Options)> {
    let wrong = |key: &str, problem: &dyn Display| {
        invalid(origin, key, &format_args!(": {problem}")).hint(format!("Correct {key}, or leave it out."))
    };
    // A schema stays as it is written, since a key and a workflow's call are known by it.
    input.values_mut().filter(|value| value.is_number()).for_each(make_whole);
    let head: JsonObject = own.iter().filter_map(|key| input.remove_entry(*key)).collect();
    let options = Options::from_json(input).map_err(|bad| match bad {
        BadOption::Invalid { key, problem } => wrong(&key, &in_plain_words(&problem)),
        BadOption::Unknown { key } => {
            let known: BTreeSet<&str> =
                own.iter().copied().chain(Options::defaults().keys().map(String::as_str)).collect();
            let hint = match nearest(&key, known.iter().copied()) {
                Some(meant) => format!("Did you mean {meant}?"),
                None => format!("The keys are: {}.", Vec::from_iter(known).join(", ")),
            };
            err!(UnknownInputKey, "{origin}: unknown key {key}").hint(hint)
        }
    })?;
    let head = serde_path_to_error::deserialize(&Value::Object(head));
    Ok((head.map_err(|cause| wrong(&cause.path().to_string(), cause.inner()))?, options))
}

pub fn request_from_json(input: Value, origin: &str) -> Result<Request> {
    const KEYS: [&str; 3] = ["engine", "mode", "prompt"];
    let Value::Object(mut input) = input else {
        return Err(err!(InvalidInputJson, "{origin} must hold one JSON object")
            .hint(r#"For example: {"engine": "codex", "mode": "safe", "prompt": "Review my changes"}"#));
    };
    input.remove("$schema");
    // A program writes null for an option that it has no value for.
    input.retain(|key, value| !(value.is_null() && Options::defaults().contains_key(key)));
    let missing = KEYS.into_iter().find(|key| !input.contains_key(*key));
    match (with_options(input, &KEYS, origin), missing) {
        (Err(error), Some(key)) if error.code != Code::UnknownInputKey => {
            Err(invalid(origin, key, &" is missing").hint("Give engine, mode and prompt."))
        }
        (parsed, _) => {
            let (Task { engine, mode, prompt }, options) = parsed?;
            Ok(Request { engine, mode, prompt, options, from_json: true, ..Request::default() })
        }
    }
}
