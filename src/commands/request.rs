//! From a command line or an input file to a [`Request`].

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::ValueEnum;

use super::Session;
use crate::cli::{DryRunArgs, LaunchArgs, Leading, RunArgs};
use crate::error::{Code, Error, Result};
use crate::harness::{self, Feature};
use crate::input;
use crate::output::Format;
use crate::plan::{Mode, ReportMode, Request, SchemaSource};
use crate::text::{gist, nearest};
use crate::workspace::Source;

pub fn from_words(session: &Session, leading: Leading, engine: &str, mut args: LaunchArgs) -> Result<Request> {
    if engine.ends_with(',') {
        return Err(Error::new(Code::InvalidEngine, "the list of engines ends in a comma")
            .hint("Write it with no spaces, as in codex,claude."));
    }
    let adapter = crate::harness::find(engine);
    let supports = |feature| adapter.is_some_and(|adapter| adapter.supports(feature));
    let mut request = Request { engine: engine.to_owned(), ..Request::default() };
    let parse_mode = |word: &String| Mode::from_str(word, false).ok();
    let starts_with_alias = matches!(args.words.as_slice(), [first, second, ..] if parse_mode(first).is_none() && parse_mode(second).is_some());
    if starts_with_alias && supports(Feature::PositionalAlias) {
        if args.model.is_some() {
            return Err(
                Error::new(Code::ModelConflict, "both an alias and --model are given").hint("Give one of them.")
            );
        }
        (request.model, request.model_is_alias) = (Some(args.words.remove(0)), true);
    }
    let example = format!(
        "For example: delegate {engine} {} \"Your task\"",
        if adapter.is_none() || supports(Feature::SafeMode) { "safe" } else { "work" }
    );
    let Some(word) = args.words.first() else {
        let code = if supports(Feature::PositionalAlias) { Code::MissingDroidArgs } else { Code::MissingMode };
        return Err(Error::new(code, format!("{engine} needs a mode: safe, work or call")).hint(example));
    };
    request.mode = parse_mode(word).ok_or_else(|| {
        let hint = nearest(word, ["safe", "work", "call"]).map_or(example, |meant| format!("Did you mean {meant}?"));
        Error::new(Code::InvalidMode, format!("the mode must be safe, work or call, not {:?}", gist(word, 60)))
            .hint(hint)
    })?;
    request.prompt =
        prompt(&args.words[1..], &args.literal, args.prompt_file.as_deref(), session.global.cwd.as_deref())?;
    let own_leading = std::mem::take(&mut args.leading);
    finish(session, with_options(request, args), [leading, own_leading])
}

pub fn from_run(session: &Session, leading: Leading, args: RunArgs) -> Result<Request> {
    let file = args.input_json.ok_or_else(|| {
        Error::new(Code::InvalidRunArgs, "run needs --input-json FILE").hint("See `delegate help run`.")
    })?;
    let request = from_file(session, &file)?;
    let request = Request { detach: args.detach || request.detach, key: args.key.or(request.key), ..request };
    finish(session, request, [leading, args.leading])
}

pub fn from_dry_run(session: &Session, leading: Leading, args: DryRunArgs) -> Result<Request> {
    let DryRunArgs { input_json, mut launch } = args;
    let has_words = !launch.words.is_empty();
    match input_json {
        Some(_) if has_words || !launch.literal.is_empty() || launch.prompt_file.is_some() => {
            Err(Error::new(Code::InvalidOptionCombination, "--input-json gives the engine, mode and prompt")
                .hint("Give the file alone."))
        }
        Some(file) => {
            let own_leading = std::mem::take(&mut launch.leading);
            finish(session, with_options(from_file(session, &file)?, launch), [leading, own_leading])
        }
        None if has_words => from_words(session, leading, &launch.words.remove(0), launch),
        None => Err(Error::new(Code::MissingEngine, "dry-run needs an engine, or --input-json")
            .hint(format!("The engines are: {}.", harness::names().join(", ")))),
    }
}

fn from_file(session: &Session, file: &Path) -> Result<Request> {
    let name = if input::is_stdin(file) { Path::new("the input") } else { file };
    let request = Request::from_json(&input::INPUT_JSON.read_json(file)?, name)?;
    if let (Some(flag), Some(key)) = (&session.global.cwd, &request.cwd)
        && Source::locate(Some(flag))?.root != Source::locate(Some(key))?.root
    {
        return Err(Error::new(
            Code::AmbiguousCwd,
            format!("--cwd and the cwd in {} name different workspaces", file.display()),
        )
        .hint("Give one of them."));
    }
    Ok(request)
}

/// A flag beats what the request already has.
pub(super) fn with_options(request: Request, args: LaunchArgs) -> Request {
    let either = |yes: bool, no: bool| (yes || no).then_some(yes);
    Request {
        model: args.model.or(request.model),
        reasoning_effort: args.reasoning_effort.or(request.reasoning_effort),
        timeout: args.timeout.or(request.timeout),
        idle_timeout: args.idle_timeout.or(request.idle_timeout),
        output_schema: args.output_schema.map(SchemaSource::File).or(request.output_schema),
        role: args.role.or(request.role),
        detach: args.detach || request.detach,
        key: args.key.or(request.key),
        fallback: if args.fallback.is_empty() { request.fallback } else { args.fallback },
        verify: args.verify.or(request.verify),
        setup: args.setup.or(request.setup),
        base: args.base.or(request.base),
        fast: either(args.fast, args.no_fast).or(request.fast),
        agent: args.agent.or(request.agent),
        progress: either(args.progress, args.no_progress).or(request.progress),
        read_only: args.read_only || request.read_only,
        pure: args.pure || request.pure,
        confine: args.confine || request.confine,
        writable: [request.writable, args.writable].concat(),
        forbid_commit: args.forbid_commit || request.forbid_commit,
        include_dirty: args.include_dirty || request.include_dirty,
        ..request
    }
}

/// Adds the options that can stand before the command or after it. The later wins.
pub(super) fn finish(session: &Session, mut request: Request, leading: [Leading; 2]) -> Result<Request> {
    for options in leading {
        request.isolation = options.isolation.or(request.isolation);
        request.pass_through |= options.pass_through;
        let report = options.no_completion_report.then_some(ReportMode::None).or(options.completion_report);
        request.completion_report = report.or(request.completion_report);
    }
    if request.pass_through && session.presenter.format == Format::Json {
        return Err(Error::new(
            Code::InvalidOptionCombination,
            "--pass-through lets the harness print, so stdout cannot be one JSON object",
        )
        .hint("Drop --pass-through or --json."));
    }
    let global = &session.global;
    Ok(Request {
        cwd: global.cwd.clone().or(request.cwd),
        group: global.group.clone().or(request.group),
        auth_profile: global.auth_profile.clone().or(request.auth_profile),
        ..request
    })
}

pub(super) fn prompt(words: &[String], literal: &[String], file: Option<&Path>, cwd: Option<&Path>) -> Result<String> {
    let ambiguous = |message: &str, hint: &str| Err(Error::new(Code::AmbiguousPromptSource, message).hint(hint));
    let has_words = !words.is_empty() || !literal.is_empty();
    let dashes = words.iter().filter(|word| *word == "-").count();
    let reads_stdin = dashes > 0 || file.map_or(!has_words, input::is_stdin);
    if has_words && file.is_some() {
        return ambiguous("both a prompt and --prompt-file are given", "Give one of them.");
    }
    if dashes > 1 {
        return ambiguous(
            "the prompt has more than one lone -, which stands for stdin",
            "Quote the whole prompt, or put -- before it.",
        );
    }
    if !reads_stdin && stdin_has_bytes() {
        return ambiguous(
            "there is text on stdin as well as a prompt, and it would be ignored",
            "Put a lone - among the prompt's words where that text belongs, or add </dev/null.",
        );
    }
    let missing = || {
        Error::new(Code::MissingPrompt, "no prompt is given")
            .hint("Give the task as an argument, with --prompt-file, or on stdin.")
    };
    if let Some(file) = file {
        let under_cwd =
            cwd.map(|cwd| cwd.join(file)).filter(|path| !input::is_stdin(file) && !file.exists() && path.exists());
        return input::PROMPT.read(under_cwd.as_deref().unwrap_or(file));
    }
    if !has_words {
        let piped = if io::stdin().is_terminal() { String::new() } else { input::PROMPT.read_stdin()? };
        return if piped.is_empty() { Err(missing()) } else { Ok(piped) };
    }
    // Piped text keeps its lines to itself.
    let (before, after) = words.split_at(words.iter().position(|word| word == "-").unwrap_or(words.len()));
    let piped = after.first().map(|_| input::PROMPT.read_stdin()).transpose()?;
    Ok(match piped {
        None => [before, literal].concat().join(" "),
        Some(piped) => {
            let parts = [before.join(" "), piped.trim_end().to_owned(), [&after[1..], literal].concat().join(" ")];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
    })
}

/// Looks without reading, so an open pipe that nobody writes to cannot hold us up.
pub(super) fn stdin_has_bytes() -> bool {
    let stdin = io::stdin();
    !stdin.is_terminal() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|waiting| waiting > 0)
}
