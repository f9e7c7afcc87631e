//! What is worth a lead agent's context: for each item, its answer and then one line of facts.

use std::num::NonZeroUsize;

use super::bounds::{self, Item};
use crate::core::Sent;
use crate::core::{Applied, Diff, Outcome, decision_of, is_undecided};
use crate::discovery::Alias;
use crate::model::review::{Claim, Finding, ReviewPlan, Scope};
use crate::numbers::unquote_long;
use crate::prelude::*;
use crate::redact::Redactor;
use crate::run::{Finished, Launched};
use crate::store::Run;
use crate::text::last_lines;
use crate::view::View;
use crate::view::changes::{ChangedFile, Stat};
use crate::view::ending::{ArtifactFields, error_of, is_resumable};
use crate::view::review::{ReviewView, ScopeLines};
use crate::view::steer::SentView;
use crate::view::{AnswerFields, ReportLink, resumed_by};

/// Of prose. A patch or a structured answer is of little use in part, and so may fill the reply.
const ANSWER_BYTES: usize = 30_000;

pub enum ToolReply {
    /// The call fails if one of these did.
    Runs(Vec<Result<Launched>>),
    Cancelled(Vec<Launched>),
    Listed(Vec<Run>),
    Steered(Box<Sent>),
    Diff(Box<Diff>),
    Applied(Box<Applied>),
    Engines(Vec<Alias>),
    Review(Box<ReviewPlan>, Outcome),
    /// A review whose scope is empty.
    NoChange(Box<Scope>),
}

pub fn render(reply: Result<ToolReply>, redactor: &Redactor) -> Value {
    let line = |facts: Value| item(String::new(), facts, redactor);
    let outcome = |launched: &Launched| run_with_answer(launched, redactor);
    let (items, has_failed): (Vec<Item>, bool) = match reply {
        Err(error) => (vec![line(problem(&error))], true),
        Ok(ToolReply::Runs(runs)) => {
            let has_failed =
                runs.iter().any(|run| !run.as_ref().is_ok_and(|launched| launched.finished.run.failure().is_none()));
            let items = runs.iter().map(|run| run.as_ref().map_or_else(|error| line(problem(error)), outcome));
            let ran = Vec::from_iter(runs.iter().flatten().map(|launched| &launched.finished.run));
            match (decision_of(&ran), is_undecided(&ran)) {
                (Some(decision), _) => {
                    ([line(json!(decision))].into_iter().chain(items).collect(), decision.winner.is_none())
                }
                (None, true) => (
                    [line(json!({"next": "no winner yet: call wait with their group"}))]
                        .into_iter()
                        .chain(items)
                        .collect(),
                    false,
                ),
                (None, false) => (items.collect(), has_failed),
            }
        }
        Ok(ToolReply::Review(plan, outcome)) => review_items(ReviewView::new(&plan, outcome), redactor),
        Ok(ToolReply::NoChange(scope)) => review_items(ReviewView::empty(&scope, None), redactor),
        Ok(ToolReply::Cancelled(runs)) => (runs.iter().map(outcome).collect(), false),
        Ok(ToolReply::Steered(sent)) => (vec![line(json!(SentView::new(&sent)))], false),
        Ok(ToolReply::Listed(runs)) => (runs.iter().map(|run| line(listed(run))).collect(), false),
        Ok(ToolReply::Diff(diff)) => {
            let (last, patch) =
                (diff.chain.author(), String::from_utf8_lossy(diff.patch.as_deref().unwrap_or_default()));
            let files: Vec<ChangedFile> =
                diff.deltas.iter().filter(|_| patch.is_empty()).map(ChangedFile::from).collect();
            let facts = json!({"alias": last.alias(), "runId": last.id(), "files": files, "stat": Stat::of(&diff.deltas), "warnings": diff.warnings});
            // A patch is never redacted: it must apply as it is.
            let whole = item(patch.into_owned(), facts, &Redactor::new(false));
            let next = format!("this patch is cut: call diff with stat, or run {}", last.command("diff"));
            (vec![Item { if_cut: Some(("next", next.into())), ..whole }], false)
        }
        Ok(ToolReply::Applied(applied)) => {
            let mut facts = json!(applied);
            // The others are commands of ours, for which a client has tools.
            facts["nextActions"] = json!(
                applied.next_actions.iter().filter(|action| !action.contains("delegate --cwd")).collect::<Vec<_>>()
            );
            (vec![line(facts)], applied.error.is_some())
        }
        Ok(ToolReply::Engines(aliases)) => {
            let facts = |Alias { alias, provider, available, safe_supported, default_model, .. }| json!({"alias": alias, "provider": provider, "available": available, "safeSupported": safe_supported, "defaultModel": default_model});
            (aliases.into_iter().map(facts).map(line).collect(), false)
        }
    };
    let text = if items.is_empty() { "none".to_owned() } else { bounds::fit(items) };
    json!({"content": [{"type": "text", "text": text}], "isError": has_failed})
}

/// The verdict first, as the last items are the ones that a long reply leaves out.
fn review_items(view: ReviewView, redactor: &Redactor) -> (Vec<Item>, bool) {
    let ReviewView { alias, verdict, scope, report, .. } = &view;
    let facts = json!({
        "alias": alias, "verdict": verdict, "scope": ScopeLines(scope).lines().join("; "),
        "problems": report.problems, "warnings": report.warnings, "costUsd": report.usage().cost_usd,
        "next": verdict.is_none().then_some("still running: call wait with this alias as handle"),
    });
    let briefly = |finding: &Finding| {
        let claim = Claim { trial: None, ..finding.claim.clone() };
        let mut facts = json!(Finding { claim, also_reported: Vec::new(), ..finding.clone() });
        facts["output"] = finding.claim.trial.as_ref().map(|trial| last_lines(&trial.change.output, 5)).into();
        facts
    };
    let all = [facts].into_iter().chain(report.findings.iter().map(briefly));
    (all.map(|facts| item(String::new(), facts, redactor)).collect(), !view.is_ok())
}

/// What each live run is doing.
pub fn progress(runs: impl Iterator<Item = Run>, redactor: &Redactor) -> String {
    let doing = |run: Run| {
        format!("{}: {}", run.alias(), current(&run).map_or_else(|| run.status().to_string(), str::to_owned))
    };
    redactor.redact(&runs.filter(|run| run.is_live).map(doing).collect::<Vec<_>>().join("; ")).into_owned()
}

fn current(run: &Run) -> Option<&str> {
    run.state.as_ref()?.activity.current.as_deref()
}

fn problem(error: &Error) -> Value {
    json!({"error": error.code, "message": error.message, "nextActions": error.next_actions, "conflicts": error.diagnostics.get("conflicts")})
}

fn facts_of(run: &Run) -> Value {
    let (spec, warnings) = (run.spec(), run.state.iter().flat_map(|state| &state.warnings));
    json!({
        "alias": spec.recorded.then(|| run.alias()),
        "runId": spec.recorded.then(|| run.id()),
        "mode": spec.mode,
        "group": spec.group,
        "status": run.status(),
        "current": current(run),
        "failureKind": run.failure().map(|failure| failure.kind),
        "costUsd": run.usage().cost_usd, "costFromPrices": run.usage().cost_from_prices.then_some(true),
        "warnings": run.engine().warnings.iter().chain(warnings).collect::<Vec<_>>(),
        "next": run.is_live.then_some("still running: call wait with this alias as handle"),
    })
}

fn listed(run: &Run) -> Value {
    let mut facts = facts_of(run);
    facts["task"] = run.task().into();
    facts
}

fn run_with_answer(launched: &Launched, redactor: &Redactor) -> Item {
    let Launched { finished: Finished { run, answer }, reused, .. } = launched;
    let (answer, outcome) = (AnswerFields::new(run, answer, redactor), run.outcome());

    let mut facts = facts_of(run);
    let (setup, check) = run.spec().project_commands();
    let details = json!({
        "engine": run.engine().name,
        "reused": reused.then_some(true),
        "projectSetup": setup,
        "projectCheck": check,
        "resumedBy": resumed_by(run.spec(), run.engine()),
        "resumable": outcome.map(|_| is_resumable(run)),
        "changes": run.changes().map(|changes| Stat::new(changes.file_count, changes.insertions, changes.deletions).raw),
        "verify": run.check().map(|check| if check.exit_code == Some(0) { json!("passed") } else { json!(check) }),
        "preservedArtifacts": ArtifactFields::new(run).map(|kept| kept.preserved_artifacts),
    });
    for more in [Some(details), error_of(run).as_ref().map(problem)].into_iter().flatten() {
        more.as_object().into_iter().flatten().for_each(|(key, value)| facts[key] = value.clone());
    }
    // The validated value, without the prose or fences that the agent put around it.
    let (text, answer_bytes) = match answer.structured {
        Some(value) => (unquote_long(&value.to_string()).into_owned(), None),
        None => (answer.whole, Some(ANSWER_BYTES)),
    };
    if !run.is_live && !text.is_empty() {
        facts["current"].take();
    }
    let if_cut = ReportLink::new(run).map(|report| ("wholeAnswerAt", json!(report.path.to_string_lossy())));
    Item { answer_bytes, if_cut, ..item(text, facts, redactor) }
}

/// Facts that say nothing are left out.
fn item(answer: String, mut facts: Value, redactor: &Redactor) -> Item {
    redactor.redact_json(&mut facts);
    facts["redactedCount"] = json!(NonZeroUsize::new(redactor.hidden()));
    let mut facts = facts.as_object_mut().map(std::mem::take).unwrap_or_default();
    facts.retain(|_, value| !value.is_null() && *value != "" && value.as_array().is_none_or(|list| !list.is_empty()));
    Item { answer, facts, ..Item::default() }
}
