//! What stderr shows while a run goes on: one live line on a terminal, or heartbeats if they were asked for.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Instant;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::envelope::{duration, figures, headline, tokens};
use super::{Format, Presenter, write_stderr};
use crate::prelude::*;
use crate::redact::Redactor;
use crate::run::Progress;
use crate::store::Run;
use crate::text::neutralise;

/// Keeps the lines of several runs apart.
static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

const WITH_BAR: &str = "{spinner} {msg} {wide_bar} {human_pos}/{human_len}";
pub const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy)]
pub struct Heartbeats {
    pub first: Duration,
    pub interval: Duration,
}

#[derive(Debug, Clone, Copy)]
pub enum Wanted {
    /// `--no-progress`, or the harness has the terminal to itself.
    Nothing,
    /// The live line, if a person is watching.
    Default,
    Heartbeats(Heartbeats),
}

pub struct Live<'a> {
    name: String,
    started: Instant,
    progress: Progress,
    redactor: &'a Redactor,
    display: Display,
    is_over: bool,
}

enum Display {
    Silent,
    Line(ProgressBar),
    Heartbeats { due: Duration, interval: Duration },
}

impl<'a> Live<'a> {
    pub fn new(engine: &str, wanted: Wanted, presenter: &'a Presenter) -> Self {
        let line =
            io::stderr().is_terminal().then(|| SCREEN.add(ProgressBar::new_spinner())).filter(|line| !line.is_hidden());
        let display = match (wanted, line) {
            (Wanted::Default, Some(line)) if presenter.format == Format::Text => Display::Line(line),
            (Wanted::Heartbeats(_), Some(line)) => Display::Line(line),
            (Wanted::Heartbeats(Heartbeats { first, interval }), None) => Display::Heartbeats { due: first, interval },
            (Wanted::Default | Wanted::Nothing, _) => Display::Silent,
        };
        let (name, redactor) = (engine.to_owned(), &presenter.redactor);
        Self { name, started: Instant::now(), progress: Progress::default(), redactor, display, is_over: false }
    }

    pub fn is_silent(&self) -> bool {
        matches!(self.display, Display::Silent)
    }

    pub fn update(&mut self, progress: Progress) {
        self.progress = progress;
    }

    /// Shows how the run ended, for as long as others go on.
    pub fn finish(&mut self, run: Option<&Run>) {
        self.is_over = true;
        if let Display::Line(line) = &self.display {
            line.set_style(style("  {wide_msg}"));
            let refused = || format!("{} was refused", self.name);
            line.set_message(run.map_or_else(refused, |run| headline(run) + &figures(run)));
        }
    }

    pub fn redraw(&mut self) {
        if self.is_over {
            return;
        }
        let elapsed = self.started.elapsed();
        let Progress { alias, copying, current, tokens: used, .. } = &self.progress;
        let head = format!("{} {}", alias.as_ref().unwrap_or(&self.name), duration(elapsed.as_millis() as u64));
        let detail = || {
            let doing = if copying.is_some() { Some("copying the tree") } else { current.as_deref() };
            let doing = doing.map(|doing| self.redactor.redact(&neutralise(doing)).into_owned());
            [used.map(tokens), doing].into_iter().flatten().map(|part| format!(" · {part}")).collect::<String>()
        };
        match &mut self.display {
            Display::Silent => {}
            Display::Heartbeats { due, interval } => {
                if elapsed >= *due {
                    *due = elapsed.saturating_add(*interval);
                    write_stderr(&format!("delegate: still running: {head}{}\n", detail()));
                }
            }
            Display::Line(line) => {
                let counts = copying.filter(|&(_, total)| total > 0);
                line.set_style(style(if counts.is_some() { WITH_BAR } else { "{spinner} {wide_msg}" }));
                line.update(|state| {
                    let (done, total) = counts.unwrap_or((0, 1));
                    state.set_len(total as u64);
                    state.set_pos(done as u64);
                });
                line.set_message(head + &detail());
            }
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        if let Display::Line(line) = &self.display {
            line.finish_and_clear();
        }
    }
}
