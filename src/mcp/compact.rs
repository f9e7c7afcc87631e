//! The CLI's wide JSON, cut down to what is worth a lead agent's context: the answer, and then one line of facts.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Map, Value};

use crate::text::abridge;

const PATCH_BYTES: usize = 60_000;
const FACTS: [&str; 28] = [
    "alias",
    "available",
    "check",
    "complete",
    "conflicts",
    "current",
    "defaultModel",
    "deleted",
    "engine",
    "error",
    "failureKind",
    "files",
    "group",
    "message",
    "mode",
    "noop",
    "preservedArtifacts",
    "provider",
    "redactedCount",
    "resumable",
    "resumedBy",
    "reused",
    "runId",
    "safeSupported",
    "stat",
    "status",
    "warnings",
    "written",
];

pub fn result(reply: &Value) -> CallToolResult {
    let items = items(reply);
    let texts: Vec<String> = items.iter().map(describe).collect();
    let content = vec![ContentBlock::text(if texts.is_empty() { "none".to_owned() } else { texts.join("\n") })];
    // A listing, or a cancel, does not fail because a run in it did. Nor does a wait because its run goes on.
    let run_failed = reply["schema"] == "delegate.snapshot.v1" && !reply["failureKind"].is_null();
    if (reply["ok"] != true && reply["timedOut"] != true) || run_failed {
        CallToolResult::error(content)
    } else {
        CallToolResult::success(content)
    }
}

/// What each live run is doing.
pub fn doings(waited: &Value) -> String {
    let doing = |run: &Value| {
        let doing = run["current"].as_str().filter(|current| !current.is_empty()).or(run["status"].as_str());
        format!("{}: {}", run["alias"].as_str().unwrap_or_default(), doing.unwrap_or_default())
    };
    items(waited).iter().filter(|run| is_live(run)).map(doing).collect::<Vec<_>>().join("; ")
}

fn items(reply: &Value) -> &[Value] {
    reply["runs"].as_array().or(reply["aliases"].as_array()).map_or(std::slice::from_ref(reply), Vec::as_slice)
}

fn is_live(run: &Value) -> bool {
    run["status"] == "running" || run["status"] == "creating_isolation"
}

fn describe(item: &Value) -> String {
    let is_worth_saying =
        |value: &Value| !value.is_null() && *value != "" && value.as_array().is_none_or(|list| !list.is_empty());
    let mut facts: Map<String, Value> = FACTS
        .iter()
        .filter(|key| is_worth_saying(&item[**key]))
        .map(|&key| (key.to_owned(), item[key].clone()))
        .collect();
    // The validated value, without the prose or fences that the agent put around it.
    let structured = item.get("structured").map(Value::to_string);
    let answer =
        structured.as_deref().or(item["assistantText"].as_str()).or(item["patch"].as_str()).unwrap_or_default();
    let only_if = |is_wanted: bool, value| if is_wanted { value } else { &Value::Null };
    let details = [
        ("changes", &item["workSummary"]["diffStat"]["raw"]),
        ("verify", if item["verify"]["exitCode"] == 0 { &item["verify"]["exitCode"] } else { &item["verify"] }),
        ("nextActions", only_if(item["error"].is_string(), &item["nextActions"])),
        ("wholeAnswerAt", only_if(item["assistantTextTruncated"] == true, &item["completionReport"]["path"])),
        ("costUsd", &item["usage"]["costUsd"]),
    ];
    facts.extend(
        details
            .into_iter()
            .filter(|(_, value)| is_worth_saying(value))
            .map(|(key, value)| (key.to_owned(), value.clone())),
    );
    if facts.get("verify").is_some_and(Value::is_number) {
        facts.insert("verify".to_owned(), "passed".into());
    }
    if is_live(item) {
        facts.insert("next".to_owned(), "still running: call wait with this alias as handle".into());
    } else if !answer.is_empty() {
        facts.retain(|key, _| key != "current" && key != "files");
    }
    let answer = abridge(answer, PATCH_BYTES);
    format!("{answer}{}{}", if answer.is_empty() { "" } else { "\n\n" }, Value::Object(facts))
}
