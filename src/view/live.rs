//! What stderr shows while runs go on: a live line for each on a terminal, or heartbeats if they were asked for.
//!
//! The cursor rests where the lines begin, and each frame first erases all below it. So neither a resize, nor an
//! echoed `^C`, nor a notice from another process leaves a fragment.

use std::io::{IsTerminal, Write};
use std::time::Instant;

use super::envelope::{duration, figures, headline, tokens};
use super::{Format, Presenter, fit, terminal, write_stderr};
use crate::log::ERASE_BELOW;
use crate::prelude::*;
use crate::run::Progress;
use crate::store::Run;

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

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

enum Display {
    Silent,
    Lines { is_drawn: bool },
    Heartbeats(Heartbeats),
}

pub struct Live<'a> {
    presenter: &'a Presenter,
    display: Display,
    runs: BTreeMap<usize, Followed>,
}

struct Followed {
    engine: String,
    started: Instant,
    progress: Progress,
    last_heartbeat: Option<Duration>,
    /// How it ended, which stays for as long as others go on.
    ending: Option<String>,
}

impl<'a> Live<'a> {
    pub fn new(wanted: Wanted, presenter: &'a Presenter) -> Self {
        let can_draw = io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
        let display = match wanted {
            Wanted::Default if can_draw && presenter.format == Format::Text => Display::Lines { is_drawn: false },
            Wanted::Heartbeats(_) if can_draw => Display::Lines { is_drawn: false },
            Wanted::Heartbeats(heartbeats) => Display::Heartbeats(heartbeats),
            Wanted::Default | Wanted::Nothing => Display::Silent,
        };
        Self { presenter, display, runs: BTreeMap::new() }
    }

    pub fn is_silent(&self) -> bool {
        matches!(self.display, Display::Silent)
    }

    pub fn start(&mut self, index: usize, engine: &str) {
        let (engine, started) = (engine.to_owned(), Instant::now());
        self.runs.insert(
            index,
            Followed { engine, started, progress: Progress::default(), last_heartbeat: None, ending: None },
        );
    }

    pub fn update(&mut self, index: usize, progress: Progress) {
        self.runs.entry(index).and_modify(|followed| followed.progress = progress);
    }

    /// `None` if it was refused.
    pub fn finish(&mut self, index: usize, run: Option<&Run>) {
        self.runs.entry(index).and_modify(|followed| {
            let refused = || format!("{} was refused", followed.engine);
            followed.ending = Some(run.map_or_else(refused, |run| headline(run) + &figures(run)));
        });
    }

    pub fn redraw(&mut self) {
        let shown = |text: &str| self.presenter.shown(text).replace(['\n', '\t'], " ");
        match &mut self.display {
            Display::Silent => {}
            Display::Heartbeats(Heartbeats { first, interval }) => {
                for run in self.runs.values_mut().filter(|run| run.ending.is_none()) {
                    let elapsed = run.started.elapsed();
                    if elapsed >= run.last_heartbeat.map_or(*first, |last| last.saturating_add(*interval)) {
                        run.last_heartbeat = Some(elapsed);
                        write_stderr(&format!("delegate: still running: {}\n", shown(&run.doing())));
                    }
                }
            }
            Display::Lines { is_drawn } => {
                let (columns, rows) = terminal::size_of(io::stderr()).unwrap_or((80, 24));
                let line = |run: &Followed| {
                    let spinner = SPINNER[(run.started.elapsed().as_millis() / 100) as usize % SPINNER.len()];
                    let text = run
                        .ending
                        .as_ref()
                        .map_or_else(|| format!("{spinner} {}", run.doing()), |it| format!("  {it}"));
                    fit(&shown(&text), columns - 1)
                };
                let lines = Vec::from_iter(self.runs.values().take((rows - 1).max(1)).map(line));
                let up = "\x1b[A".repeat(lines.len().saturating_sub(1));
                *is_drawn = true;
                draw(&format!("{ERASE_BELOW}{}\r{up}", lines.join("\n")));
            }
        }
    }

    pub fn clear(&mut self) {
        if let Display::Lines { is_drawn } = &mut self.display
            && std::mem::take(is_drawn)
        {
            draw(ERASE_BELOW);
        }
    }
}

impl Followed {
    fn doing(&self) -> String {
        let Progress { alias, copying, current, tokens: used, .. } = &self.progress;
        let head = format!(
            "{} {}",
            alias.as_ref().unwrap_or(&self.engine),
            duration(self.started.elapsed().as_millis() as u64)
        );
        let step = match copying {
            Some((done, total @ 1..)) => Some(format!("copying the tree: {done} of {total} files")),
            Some(_) => Some("copying the tree".to_owned()),
            None => current.clone(),
        };
        Vec::from_iter([Some(head), used.map(tokens), step].into_iter().flatten()).join(" · ")
    }
}

/// Not through the filter for colours, which under `NO_COLOR` would drop the cursor's moves too.
fn draw(frame: &str) {
    let _ = io::stderr().write_all(frame.as_bytes());
}
