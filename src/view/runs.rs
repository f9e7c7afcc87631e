//! Views of recorded runs: a row in a list, and a snapshot.

use super::changes::Stat;
use super::ending::{EndingFields, next_actions};
use super::envelope::{figures, headline, status_style};
use super::fields::{
    self, AnswerFields, IdentityFields, Located, ReportLink, SettingFields, StatusFields, Time, UsageFields,
};
use super::listing;
use super::steer::SteerFields;
use super::worktree::WorktreeFields;
use super::{FAINT, PLAIN, Page, View};
use crate::model::{EVENTS_KEPT, Event, Mode, Presence, Status, ToolStatus, Usage};
use crate::prelude::*;
use crate::redact::Redactor;
use crate::store::Part;
use crate::store::{Resolved, Run, SEALED, seal_warning};
use crate::text::{gist, shell_word};

/// What a listing and a snapshot both say.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    #[serde(flatten)]
    identity: IdentityFields<'a>,
    #[serde(flatten)]
    status_fields: StatusFields<'a>,
    harness: &'a str,
    /// What the supervisor last wrote.
    raw_status: Status,
    effective_status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_reason: Option<&'static str>,
    started_at: Time,
    current: &'a str,
    /// The start of it.
    task: String,
    elapsed_ms: u128,
}

impl<'a> Summary<'a> {
    fn new(run: &'a Run) -> Self {
        let (status, state) = (run.status(), run.state.as_ref());

        let stale_reason = if run.has_started() { "dead_pid" } else { "missing_pid" };
        Self {
            identity: IdentityFields::new(run),
            status_fields: StatusFields::new(run),
            harness: &run.engine().name,
            raw_status: if status == Status::Stale { Status::Running } else { status },
            effective_status: status,
            stale_reason: (status == Status::Stale).then_some(stale_reason),
            started_at: Time(run.manifest.started_at),
            task: run.task(),
            elapsed_ms: run.elapsed().as_millis(),
            current: state.and_then(|state| state.activity.current.as_deref()).unwrap_or_default(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    mode: Mode,
    model: Option<&'a str>,
    group: Option<&'a str>,
    execution_cwd: &'a Path,
    source_git_root: Option<&'a Path>,
    isolation_lifecycle: fields::Lifecycle,
    repo: &'a Path,
    diff_stat: Option<Stat>,
    check_passed: Option<bool>,
    activity_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree_status: Option<Presence>,
    /// For `--tree`: its own and all its descendants'.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree_usage: Option<UsageFields>,
    /// For `--tree`: the lines that lead to it.
    #[serde(skip)]
    branches: String,
    #[serde(skip)]
    run: &'a Run,
}

impl<'a> Row<'a> {
    pub fn new(run: &'a Run) -> Self {
        let spec = run.spec();
        Self {
            summary: Summary::new(run),
            mode: spec.mode,
            model: run.engine().model.resolved.as_deref(),
            group: spec.group.as_deref(),
            execution_cwd: &spec.workspace,
            source_git_root: fields::git_root(spec),
            isolation_lifecycle: fields::lifecycle(spec),
            repo: &spec.checkout.project_root,
            diff_stat: run.changes().map(|it| Stat::new(it.file_count, it.insertions, it.deletions)),
            check_passed: run.check().map(|check| check.exit_code == Some(0)),
            activity_at: Time(run.last_activity()),
            worktree_status: run.worktree_presence(),
            tree_usage: None,
            branches: String::new(),
            run,
        }
    }

    pub fn nested(self, branches: String, usage: Usage) -> Self {
        Self { branches, tree_usage: Some(UsageFields::new(usage)), ..self }
    }

    pub fn table(rows: &[Self], shows_repo: bool, page: &mut Page) {
        let cells = |row: &Self| {
            let usage = row.tree_usage.as_ref().map_or(row.run.usage(), |usage| usage.figures);
            listing::cells(row.run, &row.summary.task, &row.branches, usage, shows_repo)
        };
        let room = super::terminal::size_of(std::io::stdout()).map_or(80, |(columns, _)| columns);
        for line in
            listing::lay_out(&Vec::from_iter(rows.iter().map(cells)), room).into_iter().filter(|_| !rows.is_empty())
        {
            line.into_iter().fold(&mut *page, |page, (style, text)| page.span(style, text)).span(PLAIN, "\n");
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.snapshot.v1", rename_all = "camelCase")]
pub struct Snapshot<'a> {
    /// In a list, each snapshot has its own: that it could be read.
    ok: bool,
    #[serde(flatten)]
    summary: Summary<'a>,
    #[serde(flatten)]
    setting: SettingFields<'a>,
    #[serde(flatten)]
    ending: Option<EndingFields<'a>>,
    #[serde(flatten)]
    answer: AnswerFields,
    #[serde(flatten)]
    located: Option<Located<'a>>,
    #[serde(flatten)]
    worktree: Option<WorktreeFields<'a>>,
    resume_command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steers: Vec<SteerFields>,
    /// The files that no longer match the digests in the outcome.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    seal_mismatch: Vec<&'static str>,
    last_activity_at: Time,
    recent_events: Vec<RecentEvent<'a>>,
    events_total: u64,
    events_limit: usize,
    events_omitted_middle: u64,
    events_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report: Option<ReportLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_report_content: Option<String>,
    #[serde(skip)]
    pub run: &'a Run,
}

impl<'a> Snapshot<'a> {
    pub fn new(resolved: &'a Resolved, redactor: &Redactor) -> Self {
        let run = &resolved.run;
        let (events, total) =
            run.state.as_ref().map_or((&[][..], 0), |state| (&state.activity.recent, state.activity.events_total));
        let omitted = total.saturating_sub(events.len() as u64);
        let (mut summary, seal_mismatch) = (Summary::new(run), run.altered(&SEALED));
        summary.status_fields.warnings.extend(seal_warning(&seal_mismatch));
        let session = run.state.as_ref().and_then(|state| state.activity.session_id.as_deref());
        let opening = run.engine().interactive_resume.as_ref().zip(session);
        Self {
            ok: true,
            summary,
            steers: SteerFields::of(run),
            seal_mismatch,
            worktree: WorktreeFields::new(run),
            resume_command: opening.map(|(command, id)| format!("{command} {}", shell_word(id))),
            setting: SettingFields::new(run.spec(), run.engine()),
            ending: EndingFields::new(run),
            answer: AnswerFields::new(run, &run.answer(), redactor),
            located: Located::new(resolved),
            last_activity_at: Time(run.last_activity()),
            recent_events: events.iter().filter_map(RecentEvent::of).collect(),
            events_total: total,
            events_limit: EVENTS_KEPT,
            events_omitted_middle: omitted,
            events_truncated: omitted > 0,
            completion_report: ReportLink::new(run),
            completion_report_content: None,
            run,
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.summary.status_fields.warnings
    }

    pub fn next_steps(&self, page: &mut Page) {
        next_actions(self.run).iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
    }

    /// One line, and the cause if it failed.
    pub fn brief(&self, page: &mut Page) {
        page.span(status_style(self.run.status()), headline(self.run)).span(PLAIN, figures(self.run) + "\n");
        if let Some(failure) = self.run.failure() {
            page.block(&format!("  {}: {}", failure.error.code, failure.error.message));
        }
        self.run.failed_check().inspect(|check| _ = page.block(&check.output_tail));
        page.warnings(&self.summary.status_fields.warnings);
    }
}

impl View for Snapshot<'_> {
    fn text(&self, page: &mut Page) {
        let (spec, engine) = (self.run.spec(), self.run.engine());
        self.brief(page);
        let ran = format!("{} {} {}", engine.name, spec.mode, engine.model.resolved.as_deref().unwrap_or_default());
        page.field("task", &self.summary.task)
            .field("id", &spec.id)
            .field("ran", ran.trim_end())
            .field("in", spec.workspace.display());
        page.field("sandbox", super::sandbox_text(engine.sandbox, engine.guarantees))
            .field("started", self.summary.started_at.ago());
        if self.run.is_live {
            page.field("active", self.last_activity_at.ago());
        }
        if self.run.status() == Status::Waiting {
            page.field("needs", spec.gates.join(", "));
            for (label, command) in [("setup", &spec.setup), ("verify", &spec.verify)] {
                command.iter().for_each(|command| _ = page.field(label, command));
            }
            page.span(PLAIN, "\n").block(&self.run.record.read_text(Part::Prompt).unwrap_or_default());
        }
        for SteerFields { text, steered } in &self.steers {
            page.field(if steered.delivered { "told" } else { "to tell" }, gist(text, 100));
        }
        let lines: Vec<String> = self.recent_events.iter().filter_map(RecentEvent::describe).collect();
        for (index, line) in lines[lines.len().saturating_sub(8)..].iter().enumerate() {
            page.span(FAINT, if index == 0 { "recently:   " } else { "            " }).block(line);
        }
        if !self.answer.assistant_text.is_empty() {
            page.span(PLAIN, "\n").block(&self.answer.assistant_text);
        }
        if let Some(command) = &self.resume_command {
            page.note(FAINT, "to open its session: ", command);
        }
        self.next_steps(page);
    }
}

/// An event under the Python tool's names.
#[derive(Serialize)]
#[serde(tag = "kind")]
enum RecentEvent<'a> {
    #[serde(rename = "tool.started")]
    ToolStarted { tool: &'a str, target: Option<&'a str> },
    #[serde(rename = "tool.completed")]
    ToolCompleted { tool: &'a str, status: ToolStatus },
    #[serde(rename = "retry")]
    Retry { message: &'a str },
    #[serde(rename = "error")]
    Error { message: &'a str },
    #[serde(rename = "unknown")]
    Unknown { line: &'a str },
}

impl<'a> RecentEvent<'a> {
    fn of(event: &'a Event) -> Option<Self> {
        Some(match event {
            Event::ToolCall(call) => Self::ToolStarted { tool: &call.tool, target: call.target.as_deref() },
            Event::ToolResult(result) => Self::ToolCompleted { tool: &result.tool, status: result.status },
            Event::Retry(fault) => Self::Retry { message: &fault.message },
            Event::Error(fault) => Self::Error { message: &fault.message },
            Event::Unknown { line } => Self::Unknown { line },
            _ => return None,
        })
    }

    fn describe(&self) -> Option<String> {
        Some(match self {
            Self::ToolStarted { tool, target } => format!("{tool} {}", gist(target.unwrap_or_default(), 100)),
            Self::Retry { message } => format!("retry: {}", gist(message, 100)),
            Self::Error { message } => format!("error: {}", gist(message, 100)),
            Self::ToolCompleted { .. } | Self::Unknown { .. } => return None,
        })
    }
}
