//! What must be settled about a command line before clap reads it, or after clap has refused it.

use std::ffi::{OsStr, OsString};

use clap::{Arg, Command};

use super::prelude::*;
use crate::config::check_engine_name;
use crate::model::AUTO;
use crate::model::Mode;

/// Keeps clap from taking a word for an option. No real argument can hold it.
const SHIELD: &str = "\0";

/// How far the words of a command line lead down the parser.
pub(super) struct Route<'a> {
    pub command: &'a Command,
    pub path: Vec<String>,
    /// The place of the first word after those that is no option.
    pub next_word: Option<usize>,
}

impl<'a> Route<'a> {
    pub fn of(parser: &'a Command, args: &[OsString]) -> Self {
        let mut route = Self { command: parser, path: Vec::new(), next_word: None };
        for (place, word) in args.iter().enumerate().skip(1).take_while(|(_, word)| *word != "--") {
            let before = &args[place - 1];
            let option = option_named(route.command, before).or_else(|| option_named(parser, before));
            if is_dashed(word) || option.is_some_and(takes_value) {
                continue;
            }
            // It may be the value of an option that belongs further on.
            let may_be_value = option.is_none()
                && before.to_str().is_some_and(|before| before.starts_with("--") && !before.contains('='))
                && before != "--help";
            if let Some(found) = route.command.find_subcommand(word) {
                route.path.push(found.get_name().to_owned());
                route.command = found;
            } else if !may_be_value {
                route.next_word = Some(place);
                break;
            }
        }
        route
    }

    pub fn takes_prompt(&self) -> bool {
        self.command.get_arguments().any(|arg| arg.get_id() == "literal")
    }

    pub fn takes_value(&self, parser: &Command, word: &OsStr) -> bool {
        let option = option_named(self.command, word).or_else(|| option_named(parser, word));
        option.is_some_and(takes_value)
    }
}

pub(super) fn option_named<'a>(command: &'a Command, word: &OsStr) -> Option<&'a Arg> {
    let word = word.to_str()?;
    let is_named = |arg: &&Arg| match word.strip_prefix("--") {
        Some(long) => arg.get_long_and_visible_aliases().is_some_and(|names| names.contains(&long)),
        None => arg.get_short().is_some_and(|short| word == format!("-{short}")),
    };
    command.get_arguments().find(is_named)
}

/// Whether the next word must be its value. `--fast` sets a value, and takes none.
pub(super) fn takes_value(option: &Arg) -> bool {
    option.get_action().takes_values() && option.get_num_args().is_none_or(|count| count.min_values() > 0)
}

fn is_dashed(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

/// Whether a word has the form of `codex,pi` or `pi:model`, and not that of a sentence.
pub(super) fn is_engine_list(word: &str) -> bool {
    let Some((first, _)) = word.split_once([',', ':']) else { return false };
    !word.contains(char::is_whitespace) || first == AUTO || check_engine_name(first.trim(), Code::InvalidEngine).is_ok()
}

/// The parser has no command for an engine from the config, or for a list. `auto` takes its place, and it is given back.
pub(super) fn take_engines_word(parser: &Command, args: &mut [OsString]) -> Option<String> {
    let route = Route::of(parser, args);
    let place = route.next_word.filter(|_| route.path.is_empty())?;
    let word = args[place].to_str()?.to_owned();
    let is_configured = || match check_engine_name(&word, Code::InvalidEngine) {
        Ok(()) => true,
        // If the config is broken, the word may well be one of its engines, and the launch says what is wrong.
        Err(error) => error.code != Code::InvalidEngine && args.len() > place + 2,
    };
    (is_engine_list(&word) || is_configured()).then(|| {
        args[place] = AUTO.into();
        word
    })
}

/// `delegate work ...` is `delegate auto work ...`. Call it after [`take_engines_word`], so that a user's engine wins.
pub(super) fn imply_auto(parser: &Command, args: &mut Vec<OsString>) {
    let route = Route::of(parser, args);
    let is_mode = |place: &usize| args[*place].to_str().is_some_and(Mode::is_named);
    if let Some(place) = route.next_word.filter(|_| route.path.is_empty()).filter(is_mode) {
        args.insert(place, AUTO.into());
    }
}

/// No option's name has a space in it, so `"- fix this"` is prompt text, or the value of the option before it.
pub(super) fn shield_prose(parser: &Command, args: Vec<OsString>) -> Vec<OsString> {
    let route = Route::of(parser, &args);
    let options_end = args.iter().position(|word| word == "--").unwrap_or(args.len());
    let mut shielded: Vec<OsString> = Vec::with_capacity(args.len());
    for (place, word) in args.into_iter().enumerate() {
        let name = word.to_str().and_then(|word| word.split('=').next()).unwrap_or_default();
        let is_prose = place < options_end && name.starts_with('-') && name.contains(char::is_whitespace);
        match shielded.last_mut().filter(|_| is_prose) {
            Some(option) if route.takes_value(parser, option) => option.extend(["=".into(), word]),
            Some(_) if route.takes_prompt() => shielded.push(OsString::from_iter([SHIELD.into(), word])),
            _ => shielded.push(word),
        }
    }
    shielded
}

/// An option whose value may be left out takes the next word only if that reads as an amount, and not as a prompt.
pub(super) fn join_amounts(parser: &Command, mut args: Vec<OsString>) -> Vec<OsString> {
    let command = Route::of(parser, &args).command;
    let is_amount = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains(char::is_whitespace);
    let mut is_literal = false;
    args.dedup_by(|word, before| {
        is_literal |= before == "--";
        let is_value = !is_literal
            && option_named(command, before).is_some_and(Arg::is_require_equals_set)
            && word.to_str().is_some_and(is_amount);
        if is_value {
            before.extend([OsStr::new("="), word]);
        }
        is_value
    });
    args
}

/// The value parser of a prompt's words.
pub(super) fn unshielded(word: &str) -> Result<String, std::convert::Infallible> {
    Ok(word.strip_prefix(SHIELD).unwrap_or(word).to_owned())
}
