//! What `watch` shows, and what each key does.

use std::thread::JoinHandle;

use anstyle::Style;
use ratatui::termion::event::Key;
use tokio::sync::mpsc::UnboundedSender;

use super::Input;
use crate::cli::prelude::*;
use crate::core::{self, ApplyOptions, Filter, Selection, Target};
use crate::model::{Mode, RunId, Status};
use crate::process::block_on;
use crate::run::recover;
use crate::store::{Part, Run};
use crate::view::changes::coloured_patch;
use crate::view::steer::SentView;
use crate::view::{Presenter, transcript};

const RECENT_RUNS: usize = 50;
const TRANSCRIPT_BYTES: u64 = 128 << 10;
const PATCH_BYTES: usize = 512 << 10;
const PAGE_LINES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Transcript,
    Diff,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    /// With the message so far.
    Steer(String),
    Approve,
    Deny,
    Cancel,
    Apply,
}

pub struct Listed {
    pub run: Run,
    pub task: String,
}

/// From a thread that has finished.
pub enum Done {
    Acted(Result<String>),
    Patch(RunId, Result<String>),
}

pub struct Board<'a> {
    project: Project,
    pub presenter: &'a Presenter,
    /// Live ones first, and then the newest.
    pub runs: Vec<Listed>,
    pub selected: usize,
    pub pane: Pane,
    pub text: Vec<(Style, String)>,
    /// What `text` was made from: a run, whether it is live, and the size of its log.
    shown: Option<(RunId, Pane, Status, u64)>,
    /// Lines from the end of a transcript, or from the start of a diff.
    pub scroll: usize,
    /// What waits for its message, or for a yes. It stays with its run, wherever that moves in the list.
    pub asking: Option<(Action, Run)>,
    pub notice: Option<(Style, String)>,
    sender: UnboundedSender<Input>,
    applies: Vec<JoinHandle<()>>,
}

impl Action {
    /// With their keys.
    pub fn for_run(run: &Run) -> Vec<(char, Self)> {
        let has_work = run.spec().worktree().is_some() && run.changes().is_some_and(|changes| changes.file_count > 0);
        match run.status() {
            Status::Waiting => vec![('a', Self::Approve), ('d', Self::Deny), ('c', Self::Cancel)],
            _ if run.is_live => vec![('s', Self::Steer(String::new())), ('c', Self::Cancel)],
            _ if has_work => vec![('a', Self::Apply)],
            _ => Vec::new(),
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Steer(_) => "steer",
            Self::Approve => "approve",
            Self::Deny => "deny",
            Self::Cancel => "cancel",
            Self::Apply => "apply",
        }
    }

    /// Gives what to tell the user.
    fn perform(self, run: Run) -> Result<String> {
        let (project, alias) = (Project::of_run(&run)?, run.alias().to_owned());
        let resolved = project.find(Target::Handle(run.id().as_str()), |_| true)?;
        Ok(match self {
            Self::Steer(text) => SentView::new(&project.steer(&resolved, &text, false)?).message,
            Self::Approve => project.open_gate(&resolved.run, true).map(|_| format!("approved {alias}"))?,
            Self::Deny => project.open_gate(&resolved.run, false).map(|_| format!("denied {alias}"))?,
            Self::Cancel => block_on(project.cancel(vec![resolved])).map(|_| format!("cancelled {alias}"))?,
            Self::Apply => {
                let applied = project.apply(Target::Handle(run.id().as_str()), &ApplyOptions::default())?;
                [vec![applied.message], applied.warnings].concat().join("; ")
            }
        })
    }
}

impl<'a> Board<'a> {
    pub(super) fn new(project: Project, presenter: &'a Presenter, sender: UnboundedSender<Input>) -> Result<Self> {
        let (runs, text, applies, asking, notice) = Default::default();
        let mut board = Self {
            project,
            presenter,
            runs,
            selected: 0,
            pane: Pane::Transcript,
            text,
            shown: None,
            scroll: 0,
            asking,
            notice,
            sender,
            applies,
        };
        board.add(Selection::Recent)?;
        Ok(board)
    }

    pub fn run(&self) -> Option<&Run> {
        self.runs.get(self.selected).map(|listed| &listed.run)
    }

    pub fn has_live_run(&self) -> bool {
        self.runs.iter().any(|listed| listed.run.is_live)
    }

    pub fn list_again(&mut self) {
        self.add(Selection::Recent).unwrap_or_else(|error| self.notice = Some((BAD, error.to_string())));
    }

    /// After the first frame, as this may have every record to read.
    pub fn add_older_open_runs(&mut self) {
        self.add(Selection::Running).unwrap_or_else(|error| self.notice = Some((BAD, error.to_string())));
    }

    fn add(&mut self, selection: Selection) -> Result<()> {
        let limit = if selection == Selection::Recent { RECENT_RUNS } else { usize::MAX };
        let found = self
            .project
            .list_in(&self.project.every_store()?, &Filter { selection, engine: None, group: None, limit })?;
        self.rearrange(|runs| {
            for run in found.runs {
                if runs.iter().all(|listed| listed.run.id() != run.id()) {
                    runs.push(Listed { task: run.task(), run });
                }
            }
        });
        Ok(())
    }

    pub fn read_live_runs(&mut self) {
        self.rearrange(|runs| {
            runs.retain_mut(|Listed { run, .. }| {
                let is_open = run.is_live || run.status() == Status::Stale;
                !is_open || run.record.read().map(|read| *run = recover(read)).is_ok()
            });
        });
    }

    /// The selection stays with its run.
    fn rearrange(&mut self, change: impl FnOnce(&mut Vec<Listed>)) {
        let selected = self.run().map(|run| run.id().clone());
        change(&mut self.runs);
        self.runs.sort_by_key(|Listed { run, .. }| std::cmp::Reverse((run.is_live, run.manifest.started_at)));
        self.runs.truncate(RECENT_RUNS + self.runs.iter().filter(|listed| listed.run.is_live).count());
        self.selected = self.runs.iter().position(|listed| Some(listed.run.id()) == selected.as_ref()).unwrap_or(0);
        self.fill_pane();
    }

    fn fill_pane(&mut self) {
        let Some(run) = self.run().cloned() else { return };
        let size = run.record.path(Part::Events).metadata().map_or(0, |log| log.len());
        let now = Some((run.id().clone(), self.pane, run.status(), size));
        if std::mem::replace(&mut self.shown, now.clone()) == now {
            return;
        }
        self.text = self.presenter.spans(|page| match self.pane {
            Pane::Transcript => {
                let task = run.record.read_text(Part::Prompt).filter(|_| run.status() == Status::Waiting);
                page.span(
                    STRONG,
                    task.map_or_else(|| run.task(), |task| crate::text::abridge(&task, 8000).into_owned()) + "\n",
                );
                core::latest_events(&run, TRANSCRIPT_BYTES)
                    .iter()
                    .for_each(|event| transcript::Line { event, run: &run }.text(page));
                if run.status() == Status::Waiting {
                    [&run.spec().setup, &run.spec().verify]
                        .into_iter()
                        .flatten()
                        .for_each(|command| _ = page.field("runs", command));
                    page.span(CAUTION, format!("It needs your approval for: {}", run.spec().gates.join(", ")));
                }
            }
            Pane::Diff if run.spec().mode != Mode::Work => _ = page.span(FAINT, "Only a work run changes files."),
            Pane::Diff if run.is_live => _ = page.span(FAINT, "Its diff is here once it has ended."),
            Pane::Diff => {
                let (sender, run) = (self.sender.clone(), run.clone());
                std::thread::spawn(move || {
                    let diff =
                        Project::of_run(&run).and_then(|project| project.diff(Target::Handle(run.id().as_str()), true));
                    let patch = diff.map(|diff| String::from_utf8_lossy(&diff.patch.unwrap_or_default()).into_owned());
                    sender.send(Input::Done(Done::Patch(run.id().clone(), patch))).is_ok()
                });
            }
        });
    }

    pub fn take(&mut self, done: Done) {
        match done {
            Done::Acted(result) => {
                self.notice = Some(result.map_or_else(|error| (BAD, error.to_string()), |message| (GOOD, message)));
                self.read_live_runs();
            }
            Done::Patch(id, patch) if self.pane == Pane::Diff && self.run().is_some_and(|run| *run.id() == id) => {
                self.text = self.presenter.spans(|page| match patch {
                    Ok(patch) if patch.is_empty() => _ = page.span(FAINT, "It changed nothing."),
                    Ok(patch) => coloured_patch(&crate::text::abridge(&patch, PATCH_BYTES), page),
                    Err(error) => _ = page.span(BAD, error.to_string()),
                });
            }
            Done::Patch(..) => {}
        }
    }

    /// False to quit.
    pub fn press(&mut self, key: Key) -> bool {
        self.notice = None;
        match (self.asking.take(), key) {
            (_, Key::Ctrl('c')) | (None, Key::Char('q')) => return false,
            (Some((action @ Action::Steer(_), run)), Key::Char('\n')) => self.begin(action, run),
            (Some((Action::Steer(_), _)), Key::Esc) => {}
            (Some((Action::Steer(mut text), run)), key) => {
                match key {
                    Key::Char(typed) => text.push(typed),
                    Key::Backspace | Key::Ctrl('h') => _ = text.pop(),
                    Key::Ctrl('u') => text.clear(),
                    _ => {}
                }
                self.asking = Some((Action::Steer(text), run));
            }
            (Some((action, run)), Key::Char('y')) => self.begin(action, run),
            (Some(_), _) => {}
            (None, key) => self.navigate(key),
        }
        true
    }

    fn navigate(&mut self, key: Key) {
        let before = (self.selected, self.pane);
        match (key, self.pane) {
            (Key::Down | Key::Char('j'), _) => {
                self.selected = (self.selected + 1).min(self.runs.len().saturating_sub(1))
            }
            (Key::Up | Key::Char('k'), _) => self.selected = self.selected.saturating_sub(1),
            (Key::Char('\t'), Pane::Transcript) => self.pane = Pane::Diff,
            (Key::Char('\t'), Pane::Diff) => self.pane = Pane::Transcript,
            (Key::PageUp | Key::Char('b'), Pane::Transcript) | (Key::PageDown | Key::Char(' '), Pane::Diff) => {
                self.scroll += PAGE_LINES
            }
            (Key::PageUp | Key::PageDown | Key::Char('b' | ' '), _) => {
                self.scroll = self.scroll.saturating_sub(PAGE_LINES)
            }
            (Key::Char(typed), _) => {
                let action =
                    |run: &Run| Some((Action::for_run(run).into_iter().find(|(key, _)| *key == typed)?.1, run.clone()));
                self.asking = self.run().and_then(action);
            }
            _ => {}
        }
        if before != (self.selected, self.pane) {
            self.scroll = 0;
            self.fill_pane();
        }
    }

    fn begin(&mut self, action: Action, run: Run) {
        self.notice = Some((FAINT, format!("{} {}…", action.verb(), run.alias())));
        let (sender, must_finish) = (self.sender.clone(), action == Action::Apply);
        let thread = std::thread::spawn(move || _ = sender.send(Input::Done(Done::Acted(action.perform(run)))));
        self.applies.extend(must_finish.then_some(thread));
    }

    /// Quitting must not leave an apply half done.
    pub fn finish_actions(self) {
        self.applies.into_iter().for_each(|thread| _ = thread.join());
    }
}
