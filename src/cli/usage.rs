//! Turns the parser's complaints into errors with stable codes.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::Cli;
use crate::error::{Code, Error};
use crate::text::gist;

/// The codes for an option that lacks its value, and for one whose value is wrong.
fn codes_for(option: &str) -> (Code, Code) {
    use Code::*;
    match option {
        "--agent" => (MissingAgent, InvalidAgent),
        "--auth-profile" => (MissingAuthProfile, InvalidOptionValue),
        "--completion-report" => (MissingCompletionReport, InvalidCompletionReport),
        "--cwd" => (MissingCwd, InvalidCwd),
        "--group" => (MissingGroup, InvalidGroup),
        "--harness" | "--latest" => (MissingHarness, InvalidHarness),
        "--input-json" => (InvalidRunArgs, InvalidRunArgs),
        "--isolation" => (MissingIsolationValue, InvalidIsolation),
        "--model" => (MissingModel, InvalidModel),
        "--output-schema" => (MissingOutputSchema, InvalidOutputSchema),
        "--prompt-file" => (MissingPromptFile, InvalidOptionValue),
        "--reasoning-effort" => (MissingReasoningEffort, InvalidReasoningEffort),
        "--tail" => (MissingTail, InvalidOptionValue),
        "--timeout" | "--idle-timeout" => (MissingOptionValue, InvalidTimeout),
        _ => (MissingOptionValue, InvalidOptionValue),
    }
}

pub fn explain(error: &clap::Error, args: &[OsString]) -> Error {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        // Suggestions come with the best last.
        Some(ContextValue::Strings(texts)) => texts.last().map(String::as_str),
        _ => None,
    };
    let argument = context(ContextKind::InvalidArg).unwrap_or_default();
    let option = argument.split(' ').next().unwrap_or_default();
    let value = context(ContextKind::InvalidValue).unwrap_or_default();
    let tree = Cli::command();
    let command = args.iter().skip(1).find_map(|word| tree.find_subcommand(word));
    let name = command.map(clap::Command::get_name);
    let takes_prompt = command.is_some_and(|command| command.get_arguments().any(|arg| arg.get_id() == "literal"));

    let rendered = error.render().to_string();
    let parsers_words = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let (code, message) = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let word = gist(context(ContextKind::InvalidSubcommand).unwrap_or_default(), 80);
            match name {
                Some("config") => (Code::UnknownConfigAction, format!("config has no action {word:?}")),
                _ => (Code::UnknownSubcommand, format!("no command or engine is named {word:?}")),
            }
        }
        ErrorKind::MissingSubcommand => (Code::MissingSubcommand, gist(parsers_words, 300)),
        ErrorKind::UnknownArgument if argument.starts_with('-') => {
            (Code::UnknownOption, format!("unknown option {}", gist(argument, 80)))
        }
        ErrorKind::UnknownArgument | ErrorKind::TooManyValues => (Code::UnexpectedArgument, gist(parsers_words, 300)),
        ErrorKind::InvalidValue if value.is_empty() => (codes_for(option).0, format!("{option} needs a value")),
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
    let suggestion = [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg, ContextKind::SuggestedValue]
        .into_iter()
        .find_map(context);
    if let Some(meant) = suggestion {
        explained = explained.hint(format!("Did you mean {meant}?"));
    } else if explained.code == Code::UnknownOption && takes_prompt {
        explained = explained.hint("If it is part of the prompt, put -- before the prompt.");
    }
    explained.hint(format!("See `delegate help{}`.", name.map(|name| format!(" {name}")).unwrap_or_default()))
}
