//! From a command line or an input file to a [`Request`].

use std::io::IsTerminal;

use clap::ValueEnum;

use super::launch::{LaunchArgs, LaunchFlags, Leading};
use super::prelude::*;
use crate::harness::Feature;
use crate::model::Mode;
use crate::plan::Request;
use crate::text::nearest;
use crate::view::codes::request_from_json;
use crate::{input, workspace};

pub fn from_words(app: &App, leading: Leading, engine: &str, mut args: LaunchArgs) -> Result<Request> {
    if engine.ends_with(',') {
        return Err(err!(InvalidEngine, "the list of engines ends in a comma")
            .hint("Write it with no spaces, as in codex,claude."));
    }
    let adapter = crate::harness::find(engine);
    let supports = |feature| adapter.is_some_and(|adapter| adapter.supports(feature));
    let (options, pass_through) = args.flags.resolve(leading, app)?;
    let mut request = Request { engine: engine.to_owned(), options, pass_through, ..Request::default() };
    let parse_mode = |word: &String| Mode::from_str(word, false).ok();
    let starts_with_alias = matches!(args.words.as_slice(), [first, second, ..] if parse_mode(first).is_none() && parse_mode(second).is_some());
    if starts_with_alias && supports(Feature::PositionalAlias) {
        if request.options.model.is_some() {
            return Err(err!(ModelConflict, "both an alias and --model are given").hint("Give one of them."));
        }
        (request.options.model, request.model_is_alias) = (Some(args.words.remove(0)), true);
    }
    let mode = if adapter.is_none() || supports(Feature::SafeMode) { "safe" } else { "work" };
    let example = format!("For example: delegate {engine} {mode} \"Your task\"");
    let Some(word) = args.words.first() else {
        let code = if supports(Feature::PositionalAlias) { Code::MissingDroidArgs } else { Code::MissingMode };
        return Err(Error::new(code, format!("{engine} needs a mode: safe, work or call")).hint(example));
    };
    request.mode = parse_mode(word).ok_or_else(|| {
        let hint = nearest(word, ["safe", "work", "call"]).map_or(example, |meant| format!("Did you mean {meant}?"));
        err!(InvalidMode, "the mode must be safe, work or call, not {:?}", gist(word, 60)).hint(hint)
    })?;
    request.prompt = prompt(&args.words[1..], &args.literal, args.prompt_file.as_deref(), app.global.cwd.as_deref())?;
    Ok(request)
}

/// A flag beats what the file has.
pub fn from_file(app: &App, leading: Leading, file: &Path, flags: LaunchFlags) -> Result<Request> {
    let name = if input::is_stdin(file) { Path::new("the input") } else { file };
    let request =
        request_from_json(input::INPUT_JSON.read_with_schema_at(file, &["outputSchema"])?, &name.to_string_lossy())?;
    if let (Some(flag), Some(key)) = (&app.global.cwd, &request.options.cwd)
        && workspace::locate(Some(flag))?.root != workspace::locate(Some(key))?.root
    {
        return Err(err!(AmbiguousCwd, "--cwd and the cwd in {} name different checkouts", file.display())
            .hint("Give one of them."));
    }
    let (options, pass_through) = flags.resolve(leading, app)?;
    Ok(Request { options: options.over(request.options.clone())?, pass_through, ..request })
}

pub fn prompt(words: &[String], literal: &[String], file: Option<&Path>, cwd: Option<&Path>) -> Result<String> {
    let ambiguous = |message: &str, hint: &str| Err(Error::new(Code::AmbiguousPromptSource, message).hint(hint));
    let has_words = !words.is_empty() || !literal.is_empty();
    let dashes = words.iter().filter(|word| *word == "-").count();
    let reads_stdin = dashes > 0 || file.map_or(!has_words, input::is_stdin);
    if has_words && file.is_some() {
        return ambiguous("both a prompt and --prompt-file are given", "Give one of them.");
    }
    if dashes > 1 {
        let message = "the prompt has more than one lone -, which stands for stdin";
        return ambiguous(message, "Quote the whole prompt, or put -- before it.");
    }
    if !reads_stdin && stdin_has_bytes() {
        let hint = "Put a lone - among the prompt's words where that text belongs, or add </dev/null.";
        return ambiguous("there is text on stdin as well as a prompt, and it would be ignored", hint);
    }
    let missing = || {
        err!(MissingPrompt, "no prompt is given").hint("Give the task as an argument, with --prompt-file, or on stdin.")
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
    if after.is_empty() {
        return Ok([before, literal].concat().join(" "));
    }
    let piped = input::PROMPT.read_stdin()?;
    let parts = [before.join(" "), piped.trim_end().to_owned(), [&after[1..], literal].concat().join(" ")];
    Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

/// Looks without reading, so an open pipe that nobody writes to cannot hold us up.
pub fn stdin_has_bytes() -> bool {
    let stdin = io::stdin();
    !stdin.is_terminal() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|waiting| waiting > 0)
}
