//! What every command gets: the global options, and how to show its result.

use clap::Args;

use crate::core::Wanted;
use crate::core::{Project, Target};
use crate::log;
use crate::model::Source;
use crate::prelude::*;
use crate::store::Resolved;
use crate::text::gist;
use crate::view::Format;
use crate::view::Presenter;
use crate::workspace;

pub struct App {
    pub global: Global,
    pub presenter: Presenter,
}

impl App {
    /// Shows a command that the user did not type, before it runs.
    pub fn announce(&self, purpose: &str, origin: &str, command: Option<&str>) {
        if let Some(command) = command {
            crate::log::notice(&self.presenter.redactor.redact(&format!("the {purpose}, from {origin}: {command}")));
        }
    }

    pub fn source(&self) -> Result<Source> {
        workspace::locate(self.global.cwd.as_deref())
    }

    pub fn project(&self) -> Result<Project> {
        Project::open(self.global.cwd.as_deref())
    }

    /// The project that a command is about, and the handle of its run. With none given, the reader is told which it is.
    pub fn locate(&self, handle: Option<&str>, wanted: Wanted) -> Result<(Project, String)> {
        let project = self.project()?;
        let Some(handle) = handle else {
            let run = project.implied(wanted)?.run;
            if self.presenter.format == Format::Text {
                let task = gist(&self.presenter.redactor.redact(&run.task()), 50);
                log::notice(&format!("taking {}: {task}", run.alias()));
            }
            return Ok((project, run.id().to_string()));
        };
        Ok((project.home_of(handle)?.unwrap_or(project), handle.to_owned()))
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print exactly one JSON object, for errors too
    #[arg(long, global = true)]
    pub json: bool,
    /// Use the workspace around PATH instead of the current folder's
    #[arg(long, global = true, value_name = "PATH")]
    pub cwd: Option<PathBuf>,
    /// Put a new run in this group, or select that group's runs
    #[arg(long, global = true, value_name = "NAME")]
    pub group: Option<String>,
    /// Use this profile from the config
    #[arg(long, global = true, value_name = "NAME")]
    pub auth_profile: Option<String>,
    /// Show values that look like credentials
    #[arg(long, global = true)]
    pub no_redact: bool,
}

#[derive(Debug, Args)]
pub struct TargetArgs {
    /// An alias such as codex-3, a name, a run id, or ENGINE[:MODEL] for its latest. By default, the latest that fits
    pub handle: Option<String>,
    /// This engine's latest run
    #[arg(long, value_name = "ENGINE")]
    pub latest: Option<String>,
}

/// The run that a command is about.
pub struct Chosen {
    pub project: Project,
    word: String,
    is_engine: bool,
}

impl Chosen {
    pub fn target(&self) -> Target<'_> {
        if self.is_engine { Target::Latest(&self.word) } else { Target::Handle(&self.word) }
    }

    pub fn find(&self) -> Result<Resolved> {
        self.project.find(self.target(), |_| true)
    }
}

impl TargetArgs {
    pub fn choose(&self, app: &App, wanted: Wanted) -> Result<Chosen> {
        self.choose_or(app, wanted, Code::InvalidOptionCombination)
    }

    /// `ambiguous` is the command's code for being given two.
    pub fn choose_or(&self, app: &App, wanted: Wanted, ambiguous: Code) -> Result<Chosen> {
        match (&self.handle, &self.latest) {
            (Some(_), Some(_)) => {
                Err(Error::new(ambiguous, "both a handle and --latest are given").hint("Give one of them."))
            }
            (None, Some(engine)) => Ok(Chosen { project: app.project()?, word: engine.clone(), is_engine: true }),
            (None, None) if let Some(group) = &app.global.group => {
                Err(Project::missing_handle().hint(format!("This takes one run: delegate runs --group {group}")))
            }
            (handle, None) => {
                app.locate(handle.as_deref(), wanted).map(|(project, word)| Chosen { project, word, is_engine: false })
            }
        }
    }
}

/// Takes a handle off the front of `words`. A quoted sentence is none, so a mistyped handle never becomes a prompt.
pub fn split_handle(words: &[String]) -> (Option<&str>, &[String]) {
    match words.split_first() {
        Some((handle, rest)) if !handle.contains(char::is_whitespace) && handle != "-" => (Some(handle), rest),
        _ => (None, words),
    }
}
