//! Turns the parser's complaints into errors with stable codes.

use std::ffi::{OsStr, OsString};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, CommandFactory};

use super::Cli;
use crate::error::{Code, Error};
use crate::text::gist;

/// The codes for an option that lacks its value, and for one whose value is wrong.
fn codes_for(option: &str) -> (Code, Code) {
    use Code::*;
    match option {
        "--agent" => (MissingAgent, InvalidAgent),
        "--args" => (MissingWorkflowArgs, InvalidWorkflowArgs),
        "--budget" => (MissingOptionValue, InvalidBudget),
        "--field" => (MissingWorkflowResultField, InvalidOptionValue),
        "--name" => (MissingWorkflowName, InvalidWorkflowName),
        "--resume" => (MissingWorkflow, InvalidWorkflowId),
        "--since" => (MissingSince, InvalidOptionValue),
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
    let command =
        args.windows(2).filter(|pair| !takes_value(&tree, &pair[0])).find_map(|pair| tree.find_subcommand(&pair[1]));
    let name = command.map(Command::get_name);
    let takes_prompt = command.is_some_and(|command| command.get_arguments().any(|arg| arg.get_id() == "literal"));

    // The parser takes the negative number in `--limit -1` for an option of its own.
    let before_negative = args.windows(2).find_map(|pair| {
        let is_negative = argument.parse::<i8>().is_ok() && pair[1].to_str()?.starts_with(argument);
        pair[0].to_str().filter(|_| is_negative && takes_value(command.unwrap_or(&tree), &pair[0]))
    });
    if let Some(option) = before_negative {
        return Error::new(codes_for(option).1, format!("{option} takes no negative number")).hint(see_help(name));
    }

    let rendered = error.render().to_string();
    let parsers_words = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let (code, message) = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let word = gist(context(ContextKind::InvalidSubcommand).unwrap_or_default(), 80);
            match name {
                Some("config") => (Code::UnknownConfigAction, format!("config has no action {word:?}")),
                Some("worktree") => (Code::UnknownWorktreeAction, format!("worktree has no action {word:?}")),
                Some("workflow") => (Code::UnknownWorkflowAction, format!("workflow has no action {word:?}")),
                _ => (Code::UnknownSubcommand, format!("no command or engine is named {word:?}")),
            }
        }
        ErrorKind::MissingSubcommand if name == Some("worktree") => {
            (Code::MissingWorktreeAction, gist(parsers_words, 300))
        }
        ErrorKind::MissingSubcommand if name == Some("workflow") => {
            (Code::MissingWorkflowAction, gist(parsers_words, 300))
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
    let is_unknown = explained.code == Code::UnknownOption;
    let is_misplaced = is_unknown && command.is_some_and(|command| option_named(command, option.as_ref()).is_some());
    if is_misplaced {
        explained = explained.hint(format!("Put {option} after {}.", name.unwrap_or_default()));
    } else if let Some(meant) = suggestion {
        explained = explained.hint(format!("Did you mean {meant}?"));
    }
    if is_unknown && takes_prompt && !is_misplaced {
        explained = explained.hint("If it is part of the prompt, put -- before the prompt.");
    }
    explained.hint(see_help(name))
}

fn option_named<'a>(command: &'a Command, word: &OsStr) -> Option<&'a Arg> {
    let long = word.to_str()?.strip_prefix("--")?;
    command.get_arguments().find(|arg| arg.get_long() == Some(long))
}

pub(super) fn takes_value(command: &Command, word: &OsStr) -> bool {
    option_named(command, word).is_some_and(|arg| arg.get_action().takes_values())
}

fn see_help(command: Option<&str>) -> String {
    format!("See `delegate help{}`.", command.map(|name| format!(" {name}")).unwrap_or_default())
}
