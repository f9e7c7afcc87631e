//! `resume`.

use std::io::IsTerminal;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::cli::app::split_handle;
use crate::cli::launch::{LaunchArgs, Leading};
use crate::cli::prelude::*;
use crate::cli::request::{self, stdin_has_bytes};
use crate::core::FollowUp;
use crate::model::Mode;
use crate::text::shell_word;

#[derive(Debug, Args)]
#[command(override_usage = "delegate resume [HANDLE] [OPTIONS] [PROMPT...]")]
#[command(mut_arg("words", |words| words.value_name("HANDLE PROMPT").help("The run, then what to do next. By default, the latest carries on. With no run, quote the prompt")))]
// As for `dry-run`, this one must come last.
#[command(mut_arg("literal", |literal| literal))]
pub struct ResumeArgs {
    /// Hand the task and its workspace to this engine, through a brief
    #[arg(long, value_name = "ENGINE[:MODEL]")]
    pub engine: Option<String>,
    /// Start from a brief, even if the earlier session could be continued
    #[arg(long)]
    pub brief: bool,
    /// work turns a safe run into a work run that remembers it
    #[arg(long)]
    pub mode: Option<Mode>,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

const STDIN_PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

pub fn run(app: &App, leading: Leading, ResumeArgs { engine, brief, mode, launch }: ResumeArgs) -> Result<Reply> {
    let (handle, words) = split_handle(&launch.words);
    let ((project, handle), mut prompt) = (app.locate(handle, Wanted::Ended)?, None);
    if !words.is_empty() || !launch.literal.is_empty() || launch.prompt_file.is_some() || stdin_brings_text() {
        prompt =
            Some(request::prompt(words, &launch.literal, launch.prompt_file.as_deref(), app.global.cwd.as_deref())?);
    }
    let is_stdin_unread = prompt.is_none() && stdin_may_bring_more();
    let (options, pass_through) = launch.flags.resolve(leading, app)?;
    if pass_through {
        return Err(err!(InvalidOptionCombination, "a resumed run is recorded").hint("Drop --pass-through."));
    }
    let mut request = project.resume_request(&handle, FollowUp { prompt, engine, fresh: brief, mode, options })?;
    refuse_mode_as_prompt(&handle, words, request.mode)?;
    if let Some(resume) = request.resume.as_mut().filter(|_| is_stdin_unread) {
        resume
            .warnings
            .push("stdin had no text yet, so the task just carries on; a lone - waits for the text".to_owned());
    }
    super::launch::run(app, &request)
}

/// `resume HANDLE work "..."` reads as a launch does, but would leave the mode as it is.
fn refuse_mode_as_prompt(handle: &str, words: &[String], mode: Mode) -> Result<()> {
    let named = words.first().and_then(|word| <Mode as clap::ValueEnum>::from_str(word, false).ok());
    // An unquoted prompt may well start with "call".
    let Some(named) = named.filter(|named| *named != mode && (*named == Mode::Work || words.len() <= 2)) else {
        return Ok(());
    };
    let hint = match (mode, named) {
        (Mode::Safe, Mode::Work) => {
            format!("To let it edit: delegate resume {} --mode work PROMPT", shell_word(handle))
        }
        _ => format!("Start a new run: delegate ENGINE {named} PROMPT"),
    };
    Err(err!(
        InvalidOptionCombination,
        "this would still be a {mode} run, with {named:?} as the start of its prompt",
        named = named.to_string()
    )
    .hint(hint)
    .hint("If that word is the prompt's, quote the whole prompt."))
}

/// The prompt is optional, so a pipe that nobody writes to must not hold us up. Its writer gets a moment to start.
fn stdin_brings_text() -> bool {
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        let _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&STDIN_PATIENCE));
    }
    stdin_has_bytes()
}

/// At its end, or as `/dev/null`, stdin is always ready.
fn stdin_may_bring_more() -> bool {
    let stdin = io::stdin();
    let is_idle = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) == Ok(0);
    !stdin.is_terminal() && (is_idle() || stdin_has_bytes())
}
