//! What a launch prints.

use anstyle::Style;
use serde::Serialize;

use super::ending::{EndingFields, error_of, next_actions};
use super::fields::{AnswerFields, IdentityFields, ReportLink, SettingFields, StatusFields};
use super::steer::SteerFields;
use super::worktree::WorktreeFields;
use super::{BAD, CAUTION, FAINT, GOOD, PLAIN, Page, View};
use crate::model::{Mode, Status, Usage};
use crate::redact::Redactor;
use crate::run::{Finished, Launched};
use crate::store::Run;
use crate::text::{count, last_lines};

/// Of a failed check. JSON and the report have more.
const CHECK_LINES: usize = 15;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a> {
    #[serde(flatten)]
    identity: Option<IdentityFields<'a>>,
    #[serde(flatten)]
    setting: SettingFields<'a>,
    #[serde(flatten)]
    pub status: StatusFields<'a>,
    #[serde(flatten)]
    ending: Option<EndingFields<'a>>,
    #[serde(flatten)]
    pub answer: AnswerFields,
    #[serde(flatten)]
    call: Option<CallFields>,
    #[serde(flatten)]
    worktree: Option<WorktreeFields<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steers: Vec<SteerFields>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reused: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    detached: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report_path: Option<std::path::PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_report_command: Option<String>,
    #[serde(skip)]
    pub run: &'a Run,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallFields {
    /// Never cut: a call may have no record to read the rest from.
    text: String,
    text_chars: usize,
    text_truncated: bool,
    pure: bool,
    structured_output: bool,
}

impl<'a> Envelope<'a> {
    pub fn new(launched: &'a Launched, redactor: &Redactor) -> Self {
        let Finished { run, answer } = &launched.finished;
        let spec = run.spec();
        let answer = AnswerFields::new(run, answer, redactor);
        let (completion_report_path, completion_report_command) =
            ReportLink::new(run).map(|link| (link.path, link.command)).unzip();
        Self {
            identity: spec.recorded.then(|| IdentityFields::new(run)),
            setting: SettingFields::new(spec, run.engine()),
            status: StatusFields::new(run),
            ending: EndingFields::new(run),
            call: (spec.mode == Mode::Call).then(|| CallFields {
                text: answer.whole.clone(),
                text_chars: answer.assistant_text_chars,
                text_truncated: false,
                pure: spec.pure,
                structured_output: spec.structured,
            }),
            worktree: WorktreeFields::new(run),
            steers: SteerFields::of(run),
            reused: launched.reused,
            detached: launched.detached,
            answer,
            completion_report_path,
            completion_report_command,
            run,
        }
    }

    /// What the user should know besides the answer and the summary.
    pub fn notes(&self, page: &mut Page) {
        if self.run.spec().engine_is_chosen {
            page.note(FAINT, "auto chose ", &self.run.engine().name);
        }
        page.warnings(&self.status.warnings);
        for attempt in self.run.state.iter().flat_map(|state| &state.attempts) {
            attempt.failure.iter().for_each(|failure| _ = page.note(CAUTION, "tried first: ", &failure.error.message));
        }
        let outcome = self.run.outcome();
        if let Some(check) = self.run.failed_check() {
            page.note(PLAIN, "", last_lines(&check.output_tail, CHECK_LINES));
        }
        if let Some(error) = error_of(self.run) {
            page.error(&error);
        }
        if let Some(kept) = outcome.and_then(|outcome| outcome.artifacts.as_ref()) {
            page.note(PLAIN, "", format!("kept {} in {}", count(kept.file_count, "file"), kept.folder.display()));
        }
    }
}

impl View for Envelope<'_> {
    fn text(&self, page: &mut Page) {
        if self.detached {
            page.block(self.run.alias()).warnings(&self.status.warnings);
            error_of(self.run).filter(|_| self.reused).inspect(|error| _ = page.error(error));
            return;
        }
        self.notes(page.block(&self.answer.whole));
        if !self.run.spec().pass_through {
            let reused = if self.reused { " · from an earlier launch with this key" } else { "" };
            page.note(status_style(self.run.status()), headline(self.run), figures(self.run) + reused);
        }
        if self.run.failure().is_none() {
            next_actions(self.run).iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
        }
    }

    fn exit_code(&self) -> u8 {
        match &self.ending {
            Some(ending) if self.reused || !self.detached => ending.exit_code,
            _ => u8::from(!self.detached),
        }
    }
}

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Succeeded => GOOD,
        Status::Failed | Status::Stale | Status::Unknown => BAD,
        Status::CreatingIsolation | Status::Waiting | Status::Running | Status::Cancelled => CAUTION,
    }
}

/// "codex-3 succeeded".
pub fn headline(run: &Run) -> String {
    format!("{} {}", if run.spec().recorded { run.alias() } else { &run.engine().name }, run.status())
}

/// " in 12.3s · gpt-5 · 4.2k tokens · $0.05 · 2 files changed", with whatever of that is known.
pub fn figures(run: &Run) -> String {
    let usage = run.usage();

    let parts = [
        EndingFields::new(run).map(|ending| format!(" in {}", duration(ending.duration_ms))),
        run.state.as_ref().and_then(|state| state.activity.model.as_ref()).map(|model| format!(" · {model}")),
        usage.tokens().filter(|&used| used > 0).map(|used| format!(" · {}", tokens(used))),
        usage.cost_usd.filter(|&cost| cost > 0.0).and(cost(usage)).map(|cost| format!(" · {cost}")),
        run.changes().map(|changes| format!(" · {} changed", count(changes.file_count, "file"))),
        run.check().filter(|check| check.exit_code == Some(0)).map(|_| format!(" · {}", check_passed(run))),
    ];
    parts.into_iter().flatten().collect()
}

/// With whatever it saw that will not land.
pub fn check_passed(run: &Run) -> String {
    match run.changes().map_or(&[][..], |changes| &changes.edited_dependencies) {
        [] => "check passed".to_owned(),
        edited => format!("check passed, but with edits that do not land: {}", crate::text::some_of(edited, 2)),
    }
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        ..60 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn tokens(used: u64) -> String {
    match used {
        ..1000 => format!("{used} tokens"),
        1000..1_000_000 => format!("{:.1}k tokens", used as f64 / 1e3),
        _ => format!("{:.1}M tokens", used as f64 / 1e6),
    }
}

/// With a tilde if it comes from the user's prices.
pub fn cost(usage: Usage) -> Option<String> {
    usage.cost_usd.map(|cost| format!("{}{}", if usage.cost_from_prices { "~" } else { "" }, dollars(cost)))
}

pub fn dollars(cost: f64) -> String {
    format!("${cost:.*}", if cost < 0.01 { 4 } else { 2 })
}

/// "4.2k tokens, $0.05", or a dash if neither is known.
pub fn spending(usage: Usage) -> String {
    let known: Vec<String> = [usage.tokens().map(tokens), cost(usage)].into_iter().flatten().collect();
    if known.is_empty() { "-".to_owned() } else { known.join(", ") }
}
