//! What several runs of one task print.

use serde::Serialize;

use super::dry_run::DryRun;
use super::ending::EndingFields;
use super::envelope::{Envelope, duration, spending, status_style};
use super::fields::UsageFields;
use super::{BAD, FAINT, GOOD, PLAIN, Page, Refusal, STRONG, View, table};
use crate::core::decision_of;
use crate::model::{ChangeSummary, Decision, Status, Usage};
use crate::store::Run;
use crate::text::count;

#[derive(Serialize)]
pub struct FanOutView<'a> {
    group: &'a str,
    runs: Vec<Member<'a>>,
    usage: UsageFields,
    #[serde(flatten)]
    decision: Option<Decision>,
    #[serde(skip)]
    detached: bool,
}

#[derive(Serialize)]
pub struct Member<'a> {
    ok: bool,
    #[serde(flatten)]
    result: MemberResult<'a>,
    /// As the user wrote it.
    #[serde(skip)]
    entry: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum MemberResult<'a> {
    Ran(Box<Envelope<'a>>),
    Refused(Refusal<'a>),
    Planned(Box<DryRun<'a>>),
}

impl<'a> FanOutView<'a> {
    pub fn new(group: &'a str, members: impl Iterator<Item = (&'a str, MemberResult<'a>)>, detached: bool) -> Self {
        let member = |(entry, result): (&'a str, MemberResult<'a>)| {
            let ok = match &result {
                MemberResult::Ran(envelope) => envelope.exit_code() == 0,
                MemberResult::Refused(_) => false,
                MemberResult::Planned(_) => true,
            };
            Member { ok, result, entry }
        };
        let runs: Vec<Member> = members.map(member).collect();
        let usage = runs.iter().filter_map(Member::run).fold(Usage::default(), |sum, run| sum.plus(run.usage()));
        let ran = Vec::from_iter(runs.iter().filter_map(Member::run));
        let decision = decision_of(&ran).filter(|_| !detached);
        let judge = decision
            .iter()
            .flat_map(|it| &it.judge)
            .filter_map(|alias| ran[0].record.store.resolve(alias, |_| true).ok());
        let usage = judge.fold(usage, |sum, judge| sum.plus(judge.run.usage()));
        Self { group, runs, usage: UsageFields::new(usage), decision, detached }
    }

    /// Those that every run has, which are given once.
    fn shared_warnings(&self) -> Vec<String> {
        let mut lists = self.runs.iter().filter_map(|member| match &member.result {
            MemberResult::Ran(envelope) => Some(&envelope.status.warnings[..]),
            MemberResult::Planned(plan) => Some(plan.warnings),
            MemberResult::Refused(_) => None,
        });
        let mut shared = lists.next().unwrap_or_default().to_vec();
        lists.for_each(|list| shared.retain(|warning| list.contains(warning)));
        shared
    }

    fn closing_table(&self, page: &mut Page) {
        let row = |member: &Member| {
            let Some(run) = member.run() else {
                let blank = || (PLAIN, String::new());
                return [(STRONG, member.entry.to_owned()), (BAD, "refused".to_owned()), blank(), blank(), blank()];
            };

            let verdict = match (run.failure(), run.check()) {
                (Some(_), _) if run.status() == Status::Cancelled => run.status().to_string(),
                (Some(failure), _) => failure.error.code.to_string(),
                (None, Some(_)) => super::envelope::check_passed(run),
                (None, None) => run.status().to_string(),
            };
            let size = |ChangeSummary { file_count, insertions, deletions, .. }: &ChangeSummary| {
                format!("{} +{insertions} -{deletions}", count(*file_count, "file"))
            };
            [
                (STRONG, marked(run.alias(), self.decision.as_ref())),
                (status_style(run.status()), verdict),
                (PLAIN, run.changes().map_or_else(|| "-".to_owned(), size)),
                (PLAIN, EndingFields::new(run).map(|ending| duration(ending.duration_ms)).unwrap_or_default()),
                (PLAIN, spending(run.usage())),
            ]
        };
        page.note(FAINT, "group ", self.group).aside(|aside| {
            table(aside, ["RUN", "VERDICT", "CHANGES", "TIME", "USAGE"], self.runs.iter().map(row).collect())
        });
        let can_be_applied = |run: &&Run| run.spec().worktree().is_some() && run.status() == Status::Succeeded;
        if let Some(decision) = &self.decision {
            decision_notes(decision, self.group, page);
        } else if let Some(run) = self.runs.iter().filter_map(Member::run).find(can_be_applied) {
            page.note(
                FAINT,
                "next: ",
                format!("delegate diff --group {}, and delegate apply {} or another", self.group, run.alias()),
            );
        }
    }
}

impl Member<'_> {
    fn run(&self) -> Option<&Run> {
        if let MemberResult::Ran(envelope) = &self.result { Some(envelope.run) } else { None }
    }
}

impl View for FanOutView<'_> {
    fn text(&self, page: &mut Page) {
        let shared = self.shared_warnings();
        page.warnings(&shared);
        for Member { result, entry, .. } in &self.runs {
            page.warned = shared.iter().cloned().collect();
            match result {
                MemberResult::Ran(envelope) if self.detached => envelope.text(page),
                // The closing table says all that there is to say.
                MemberResult::Ran(envelope)
                    if envelope.run.status() == Status::Cancelled && envelope.answer.whole.is_empty() => {}
                MemberResult::Ran(envelope) => {
                    let label = format!("== {} ({entry}) ==\n", envelope.run.alias());
                    let before = page.notes.len();
                    envelope.notes(page.span(STRONG, label).block(&envelope.answer.whole).span(PLAIN, "\n"));
                    // Notes come after all the answers, so they must say whose they are.
                    if page.notes.len() > before {
                        page.notes.insert(before, (STRONG, format!("{}:\n", envelope.run.alias())));
                    }
                }
                MemberResult::Refused(refusal) => refusal.text(page),
                MemberResult::Planned(plan) => plan.text(page.span(STRONG, format!("== {entry} ==\n"))),
            }
        }
        if self.detached {
            page.note(FAINT, "next: ", format!("delegate wait --group {}", self.group));
        } else if self.runs.iter().any(|member| member.run().is_some()) {
            self.closing_table(page);
        }
    }

    fn exit_code(&self) -> u8 {
        u8::from(self.decision.as_ref().map_or(!self.runs.iter().all(|member| member.ok), |it| it.winner.is_none()))
    }
}

pub fn marked(alias: &str, decision: Option<&Decision>) -> String {
    let has_won = decision.is_some_and(|decision| decision.winner.as_deref() == Some(alias));
    if has_won { format!("{alias} (winner)") } else { alias.to_owned() }
}

pub fn decision_notes(Decision { winner, reason, judge }: &Decision, group: &str, page: &mut Page) {
    let reason =
        judge.as_ref().filter(|_| winner.is_some()).map_or(reason.clone(), |judge| format!("{judge} says: {reason}"));
    match winner {
        Some(winner) => page.note(GOOD, format!("{winner} wins: "), reason).note(
            FAINT,
            "next: ",
            format!("delegate apply {winner} --discard-others"),
        ),
        None => page.note(BAD, "no winner: ", reason).note(FAINT, "next: ", format!("delegate diff --group {group}")),
    };
}
