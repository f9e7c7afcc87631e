//! What a review prints: text for people, JSON, or one of the formats for CI.

mod github;
mod markdown;
mod sarif;

use anstyle::Style;

use super::envelope::spending;
use super::fields::UsageFields;
use super::{BAD, CAUTION, FAINT, Format, GOOD, PLAIN, Page, Presenter, Reply, STRONG, View, terminal};
use crate::core::Outcome;
use crate::model::review::{
    Evidence, Finding, Omission, Omitted, Report, ReviewFormat, ReviewPlan, ReviewRun, ReviewVerdict, Scope, ScopeKind,
    Severity, Trial,
};
use crate::prelude::*;
use crate::text::{count, gist, last_lines, some_of};

const TIMED_OUT: u8 = 124;
const OUTPUT_LINES: usize = 5;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.review.v1", rename_all = "camelCase")]
pub struct ReviewView<'a> {
    /// An empty scope has no record, and so no name.
    pub alias: Option<&'a str>,
    group: Option<&'a str>,
    /// `None` while it is running.
    pub verdict: Option<ReviewVerdict>,
    pub scope: &'a Scope,
    #[serde(flatten)]
    pub report: Report,
    usage: UsageFields,
    exit_code: u8,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    timed_out: bool,
    #[serde(skip)]
    format: Option<ReviewFormat>,
    /// The command has printed the scope already.
    #[serde(skip)]
    pub is_scope_shown: bool,
}

impl<'a> ReviewView<'a> {
    pub fn empty(scope: &'a Scope, format: Option<ReviewFormat>) -> Self {
        let is_unread = |file: &&Omitted| matches!(file.reason, Omission::TooLarge | Omission::Unreadable);
        let unread = scope.omitted.iter().filter(is_unread).map(|file| format!("no reviewer could be given {file}"));
        let report = Report { problems: unread.collect(), ..Report::default() };
        Self {
            alias: None,
            group: None,
            verdict: Some(report.verdict()),
            scope,
            usage: UsageFields::new(report.usage()),
            exit_code: (!report.problems.is_empty()).into(),
            report,
            timed_out: false,
            format,
            is_scope_shown: false,
        }
    }

    pub fn new(plan: &'a ReviewPlan, outcome: Outcome) -> Self {
        let (verdict, report) = match outcome {
            Outcome::Running(runs) => (None, Report { runs, ..Report::default() }),
            Outcome::Ended(report) => (Some(report.verdict()), report),
        };
        let is_grave = |finding: &Finding| plan.fail_on.is_some_and(|limit| finding.claim.severity <= limit);
        let has_failed = !report.problems.is_empty() || report.findings.iter().any(|it| it.stands() && is_grave(it));
        Self {
            alias: Some(&plan.alias),
            group: plan.options.group.as_deref(),
            usage: UsageFields::new(report.usage()),
            exit_code: has_failed.into(),
            verdict,
            report,
            ..Self::empty(&plan.scope, plan.format)
        }
    }

    /// For a command that was to stay until the end.
    pub fn awaited(self) -> Self {
        if self.verdict.is_none() { Self { timed_out: true, exit_code: TIMED_OUT, ..self } } else { self }
    }

    pub fn reply(self, presenter: &Presenter) -> Reply {
        let Some(format) = self.format.filter(|_| presenter.format == Format::Text && self.verdict.is_some()) else {
            return presenter.reply(&self);
        };
        // Before any escaping, after which a credential would no longer have its shape.
        let report = json::convert(&presenter.redacted(&self.report)).unwrap_or_else(|cause| Report {
            problems: vec![format!("the report could not be redacted: {cause}")],
            ..Report::default()
        });
        let view = Self { report, ..self };
        let document = match format {
            ReviewFormat::Markdown => markdown::render(&view),
            ReviewFormat::Sarif => terminal::json_line(&sarif::render(&view)),
            ReviewFormat::Github => github::render(&view),
        };
        let document = crate::text::neutralise(&document).replace("##[", "## [");
        presenter.reply(&Closing(&view)).with_exact(document.into_bytes())
    }

    /// Those that no judge rejected.
    fn findings(&self, anchored: bool) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(move |finding| finding.anchored == anchored && !finding.is_rejected())
    }

    /// "2 findings (1 high, 1 low), and 1 that is not anchored".
    fn tally(&self) -> String {
        let mut by_severity: BTreeMap<Severity, usize> = BTreeMap::new();
        self.findings(true).for_each(|finding| *by_severity.entry(finding.claim.severity).or_default() += 1);
        let each = Vec::from_iter(by_severity.iter().map(|(severity, number)| format!("{number} {severity}")));
        let rejected = self.report.findings.iter().filter(|finding| finding.is_rejected()).count();
        let others = [(self.findings(false).count(), "not anchored"), (rejected, "rejected by the judge")];
        let others =
            others.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}"));
        let main = match by_severity.values().sum() {
            0 if self.report.verdict() == ReviewVerdict::Clean => Some("no findings".to_owned()),
            0 => None,
            all => Some(format!("{} ({})", count(all, "finding"), each.join(", "))),
        };
        let incomplete = (!self.report.problems.is_empty()).then(|| "incomplete".to_owned());
        Vec::from_iter(incomplete.into_iter().chain(main).chain(others)).join(", ")
    }

    fn closing(&self, page: &mut Page) {
        self.report.warnings.iter().for_each(|warning| _ = page.note(CAUTION, "warning: ", one_line(warning)));
        self.report.problems.iter().for_each(|problem| _ = page.note(BAD, "incomplete: ", one_line(problem)));
        let Some(alias) = self.alias else {
            if self.report.problems.is_empty() {
                page.note(GOOD, "nothing to review", "");
            }
            return;
        };
        let style = match self.verdict {
            None => {
                let lead = if self.timed_out { "stopped waiting; it goes on: " } else { "next: " };
                page.note(FAINT, lead, format!("delegate wait {alias}"));
                return;
            }
            Some(ReviewVerdict::Clean) => GOOD,
            Some(ReviewVerdict::Findings) if self.exit_code == 0 => CAUTION,
            Some(_) => BAD,
        };
        let runs = some_of(&Vec::from_iter(self.report.runs.iter().map(|run| &run.alias)), 4);
        let figures = [runs, spending(self.usage.figures)].into_iter().filter(|it| !matches!(it.as_str(), "" | "-"));
        page.note(
            style,
            format!("{alias}: {}", self.tally()),
            figures.map(|it| format!(" · {it}")).collect::<String>(),
        );
        if self.findings(true).next().is_some() {
            page.note(FAINT, "next: ", format!("delegate fix {alias}"));
        }
    }
}

impl View for ReviewView<'_> {
    fn text(&self, page: &mut Page) {
        if self.verdict.is_none() {
            page.block(self.alias.filter(|_| !self.timed_out).unwrap_or_default());
        } else if !self.is_scope_shown {
            ScopeLines(self.scope).text(page);
        }
        self.findings(true).for_each(|finding| finding_text(finding, page));
        if self.findings(false).next().is_some() {
            page.span(CAUTION, "\nNot anchored: the code that these quote is not in the reviewed files\n");
            self.findings(false).for_each(|finding| finding_text(finding, page));
        }
        for (index, (engine, summary)) in summaries(&self.report.runs).enumerate() {
            page.span(FAINT, format!("{}{engine}: ", if index == 0 { "\n" } else { "" })).block(&one_line(summary));
        }
        self.closing(page);
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

/// What stderr gets, when stdout is a document.
#[derive(Serialize)]
struct Closing<'a>(&'a ReviewView<'a>);

impl View for Closing<'_> {
    fn text(&self, page: &mut Page) {
        if !self.0.is_scope_shown {
            page.aside(|aside| ScopeLines(self.0.scope).text(aside));
        }
        self.0.closing(page);
    }

    fn exit_code(&self) -> u8 {
        self.0.exit_code
    }
}

#[derive(Serialize)]
pub struct ScopeLines<'a>(pub &'a Scope);

impl ScopeLines<'_> {
    fn omitted(&self) -> Option<String> {
        (!self.0.omitted.is_empty()).then(|| format!("Left out of the patch: {}", some_of(&self.0.omitted, 10)))
    }

    pub fn lines(&self) -> Vec<String> {
        let Scope { head_name, base_name, insertions, deletions, .. } = self.0;
        let subject = match self.0.kind {
            ScopeKind::WorkingTree => format!("{head_name} and the working tree"),
            ScopeKind::Staged => "the staged changes".to_owned(),
            ScopeKind::Commit => format!("the commit {head_name}"),
            ScopeKind::Head | ScopeKind::PullRequest => head_name.clone(),
        };
        let base = self.0.base.as_ref().map(|base| format!(" ({base:.7})")).unwrap_or_default();
        let within =
            if self.0.paths.is_empty() { String::new() } else { format!(", in {}", some_of(&self.0.paths, 5)) };
        let size = [
            (self.0.commits > 0).then(|| count(self.0.commits, "commit")),
            Some(format!("{} +{insertions} -{deletions}", count(self.0.files.len(), "file"))),
            (self.0.parts > 1).then(|| format!("in {} parts", self.0.parts)),
        ];
        let size = Vec::from_iter(size.into_iter().flatten()).join(", ");
        let omitted = self.omitted();
        let lines = [format!("Scope: {subject} against {base_name}{base}{within}: {size}")].into_iter().chain(omitted);
        lines.map(|line| one_line(&line)).collect()
    }
}

impl View for ScopeLines<'_> {
    fn text(&self, page: &mut Page) {
        self.lines().iter().for_each(|line| _ = page.span(FAINT, format!("{line}\n")));
    }
}

fn summaries(runs: &[ReviewRun]) -> impl Iterator<Item = (&str, &str)> {
    runs.iter().filter_map(|run| Some((&*run.engine, run.summary.as_deref().filter(|text| !text.trim().is_empty())?)))
}

fn finding_text(finding: &Finding, page: &mut Page) {
    let claim = &finding.claim;
    let style: Style = match claim.severity {
        Severity::Critical | Severity::High => BAD,
        Severity::Medium => CAUTION,
        Severity::Low => PLAIN,
    };
    page.span(STRONG, format!("\n{}. ", finding.id)).span(style, format!("{} ", claim.severity));
    page.span(PLAIN, format!("{}:{} ", one_line(&claim.file), claim.line)).span(STRONG, one_line(&claim.title) + "\n");
    page.span(FAINT, indented("   │ ", claim.quote.trim())).span(PLAIN, indented("   ", claim.body.trim()));
    for other in finding.also_reported.iter().filter(|other| other.title != claim.title) {
        page.span(PLAIN, indented("   also: ", &one_line(&other.title)));
    }
    let style = if finding.evidence == Evidence::Reproduced { CAUTION } else { FAINT };
    page.span(style, indented("   ", &provenance(finding)));
    if let Some(repro) = &claim.repro {
        page.span(FAINT, indented("   $ ", repro));
    }
    if let Some(trial) = claim.trial.as_ref().filter(|_| finding.evidence == Evidence::Reproduced) {
        page.span(FAINT, indented("   │ ", last_lines(trial.change.output.trim_end(), OUTPUT_LINES)));
    }
}

/// "found by codex, claude · reproduced".
fn provenance(finding: &Finding) -> String {
    let evidence = match (finding.evidence, &finding.claim.trial) {
        (Evidence::Reproduced, _) => "reproduced: it fails on the change, and passes on the base",
        (_, Some(Trial { change, .. })) if change.exit_code == Some(0) => "not reproduced: it passes on the change",
        (_, Some(Trial { base: Some(base), .. })) if base.has_failed() => "not reproduced: it fails on the base too",
        (_, Some(_)) => "not reproduced: it did not finish",
        (_, None) if finding.claim.repro.is_some() => "its repro was not run",
        (_, None) => "no repro",
    };
    let judged = if finding.judgement.is_some() { " · confirmed by the judge" } else { "" };
    format!("found by {} · {evidence}{judged}", finding.engines.join(", "))
}

/// A CI runner reads a log line that starts with `::`, or has `##[` in it, as a command.
fn indented(margin: &str, text: &str) -> String {
    let line = |line: &str| {
        let guard = if margin.trim().is_empty() && line.trim_start().starts_with("::") { "> " } else { "" };
        format!("{margin}{guard}{}\n", line.replace("##[", "## ["))
    };
    text.lines().map(line).collect()
}

fn one_line(text: &str) -> String {
    gist(text, 2000).replace("##[", "## [")
}
