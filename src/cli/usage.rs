//! Turns the parser's complaints into errors with stable codes.

use std::ffi::OsString;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use heck::ToLowerCamelCase;

use super::help::is_launch;
use super::line::{Route, option_named};
use super::prelude::*;
use crate::view;

/// Each command, and what other tools call it.
const USUAL_NAMES: [(&str, &str); 13] = [
    ("cancel", "kill stop abort"),
    ("runs", "ls list history"),
    ("ps", "status jobs"),
    ("snapshot", "show info view inspect result"),
    ("logs", "log tail attach"),
    ("apply", "merge land accept commit"),
    ("undo", "revert rollback"),
    ("resume", "continue retry"),
    ("steer", "tell say send"),
    ("usage", "cost costs stats"),
    ("watch", "top ui tui dashboard"),
    ("path", "cd pwd open"),
    ("worktree remove", "rm remove delete"),
];

/// The codes for an option that lacks its value, and for one whose value is wrong.
fn codes_for(option: &str) -> (Code, Code) {
    let (missing, invalid) = view::codes::codes_for(&option.to_lower_camel_case());
    (missing.unwrap_or(Code::MissingOptionValue), invalid.unwrap_or(Code::InvalidOptionValue))
}

pub fn explain(error: &clap::Error, args: &[OsString]) -> Error {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        // Suggestions come with the best last.
        Some(ContextValue::Strings(texts)) => texts.last().map(String::as_str),
        _ => None,
    };
    let argument = context(ContextKind::InvalidArg).unwrap_or_default();
    let option = argument.split([' ', '[']).next().unwrap_or_default();
    let value = context(ContextKind::InvalidValue).unwrap_or_default();
    let parser = super::parser_for(args);
    let route = Route::of(&parser, args);
    let (path, takes_prompt) = (route.path.join(" "), route.takes_prompt());
    let see_help = format!("See `{}`.", format!("delegate help {path}").trim_end());

    // The parser takes the negative number in `--limit -1` for an option of its own.
    let before_negative = args.windows(2).find_map(|pair| {
        let is_negative = argument.parse::<i8>().is_ok() && pair[1].to_str()?.starts_with(argument);
        pair[0].to_str().filter(|_| is_negative && route.takes_value(&parser, &pair[0]))
    });
    if let Some(option) = before_negative {
        return Error::new(codes_for(option).1, format!("{option} takes no negative number")).hint(see_help);
    }

    let rendered = error.render().to_string();
    let parsers_words = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let (code, message) = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let word = context(ContextKind::InvalidSubcommand).unwrap_or_default();
            return unknown_word(word, route.command, &path).hint(see_help);
        }
        ErrorKind::MissingSubcommand => {
            let code = match path.as_str() {
                "worktree" => Code::MissingWorktreeAction,
                "workflow" => Code::MissingWorkflowAction,
                _ => Code::MissingSubcommand,
            };
            (code, format!("{path} needs an action: {}", actions(route.command).join(", ")))
        }
        ErrorKind::MissingRequiredArgument => {
            let code = if argument.contains("ENGINE") { Code::MissingEngine } else { Code::MissingOptionValue };
            (code, format!("{path} needs {argument}"))
        }
        ErrorKind::UnknownArgument if argument.starts_with('-') => {
            (Code::UnknownOption, format!("unknown option {}", gist(argument, 80)))
        }
        ErrorKind::UnknownArgument | ErrorKind::TooManyValues => (Code::UnexpectedArgument, gist(parsers_words, 300)),
        ErrorKind::InvalidValue if value.is_empty() => (codes_for(option).0, format!("{option} needs a value")),
        ErrorKind::ValueValidation
            if argument.ends_with("<TIME>") || ["--wait-for-reset", "--max-cost"].contains(&option) =>
        {
            (codes_for(option).1, gist(parsers_words, 300))
        }
        ErrorKind::ValueValidation => (
            codes_for(option).1,
            format!("{option} takes a positive whole number, and {:?} is not one", gist(value, 80)),
        ),
        ErrorKind::InvalidValue => (codes_for(option).1, gist(parsers_words, 300)),
        ErrorKind::ArgumentConflict => (Code::InvalidOptionCombination, gist(parsers_words, 300)),
        ErrorKind::InvalidUtf8 if takes_prompt => (Code::InvalidPrompt, "an argument is not UTF-8 text".to_owned()),
        _ => (Code::InvalidOptionValue, gist(parsers_words, 300)),
    };

    let mut explained = Error::new(code, message);
    let suggestion = [ContextKind::SuggestedArg, ContextKind::SuggestedValue].into_iter().find_map(context);
    let is_unknown = explained.code == Code::UnknownOption;
    let is_misplaced = is_unknown && option_named(route.command, option.as_ref()).is_some();
    if is_misplaced {
        explained =
            explained.hint(format!("Put {option} after {}.", if is_launch(&path) { "the engine" } else { &path }));
    } else if let Some(meant) = suggestion {
        explained = explained.hint(format!("Did you mean {meant}?"));
    }
    if is_unknown && takes_prompt && !is_misplaced {
        explained = explained.hint("If it is part of the prompt, put -- before the prompt.");
    }
    explained.hint(see_help)
}

fn actions(command: &Command) -> Vec<&str> {
    command.get_subcommands().map(Command::get_name).collect()
}

/// `word` stands where one of the subcommands of `command` should.
fn unknown_word(word: &str, command: &Command, path: &str) -> Error {
    let (word, mut known) = (gist(word, 80), actions(command));
    let config = path.is_empty().then(|| Config::load(&Host::current().ok()?).ok()).flatten();
    known.extend(config.iter().flat_map(Config::engine_names));
    known.extend(["safe", "work", "call"].into_iter().filter(|_| path.is_empty()));
    let usual_name = USUAL_NAMES.iter().find(|(_, others)| others.split(' ').any(|other| other == word));
    let meant = usual_name.map(|(ours, _)| *ours).filter(|_| path.is_empty()).or_else(|| slip_for(&word, &known));
    let meant = meant.map(|meant| {
        let found = meant.split(' ').try_fold(command, |parent, name| parent.find_subcommand(name));
        let purpose = found.and_then(Command::get_about).map(|about| format!(" {about}.")).unwrap_or_default();
        format!("Did you mean {meant}?{purpose}")
    });
    if path.is_empty() {
        let launch = "A task starts with a mode, which is safe, work or call: delegate safe \"Your task\"".to_owned();
        return err!(UnknownSubcommand, "no command or engine is named {word:?}").hint(meant.unwrap_or(launch));
    }
    let code = match path {
        "config" => Code::UnknownConfigAction,
        "worktree" => Code::UnknownWorktreeAction,
        "workflow" => Code::UnknownWorkflowAction,
        _ => Code::UnknownSubcommand,
    };
    Error::new(code, format!("{path} has no action {word:?}"))
        .hint(meant.unwrap_or_else(|| format!("Its actions are: {}.", known.join(", "))))
}

/// Stricter than [`crate::text::nearest`]: among so many names, almost any word is somewhat like one.
fn slip_for<'a>(word: &str, names: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distance = |name: &&str| strsim::damerau_levenshtein(&word, name);
    let is_close =
        |name: &&str| distance(name) <= name.len().div_ceil(5) || (word.len() > 2 && name.starts_with(&word));
    names.iter().copied().filter(is_close).min_by_key(distance)
}
