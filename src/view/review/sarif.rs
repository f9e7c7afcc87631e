//! SARIF 2.1.0, for code scanning.

use super::{ReviewView, ScopeLines, provenance};
use crate::model::review::{Claim, Finding, Severity};
use crate::prelude::*;

const LEVELS: [(Severity, &str); 4] =
    [(Severity::Critical, "error"), (Severity::High, "error"), (Severity::Medium, "warning"), (Severity::Low, "note")];

/// A finding that is not anchored is only a notification, as GitHub refuses a whole file for one result with no place.
pub fn render(view: &ReviewView) -> Value {
    let rule = |(severity, level): (Severity, &str)| {
        let description = json!({"text": format!("A fault of {severity} severity, as an agent's review reports it")});
        json!({"id": severity, "shortDescription": description, "defaultConfiguration": {"level": level}})
    };
    let notification = |level: &str, text: &str| json!({"level": level, "message": message(text)});
    let unanchored = view.findings(false).map(|Finding { claim, .. }| {
        notification(
            "warning",
            &format!("Not anchored: {}:{}: {}\n\n{}", claim.file, claim.line, claim.title, claim.body),
        )
    });
    let notifications = view
        .report
        .problems
        .iter()
        .map(|problem| notification("error", problem))
        .chain(unanchored)
        .chain(ScopeLines(view.scope).omitted().map(|text| notification("note", &text)));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "delegate", "version": env!("CARGO_PKG_VERSION"), "rules": LEVELS.map(rule)}},
            "invocations": [{
                "executionSuccessful": view.report.problems.is_empty(),
                "toolExecutionNotifications": Vec::from_iter(notifications),
            }],
            "results": Vec::from_iter(view.findings(true).map(result)),
        }],
    })
}

fn result(finding: &Finding) -> Value {
    let Claim { severity, file, line, quote, title, body, repro, .. } = &finding.claim;
    let region = json!({"startLine": line, "snippet": {"text": quote}});
    json!({
        "ruleId": severity,
        "level": LEVELS.iter().find(|(known, _)| known == severity).map(|(_, level)| level),
        "message": message(&format!("{title}\n\n{body}\n\n{}", provenance(finding))),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": crate::text::url_path(file.as_bytes())}, "region": region}}],
        "properties": {"engines": finding.engines, "evidence": finding.evidence, "repro": repro},
    })
}

/// In a message, braces mark a placeholder, and square brackets a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
