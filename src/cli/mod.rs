//! The command line. Help, `describe`, completions and the man page all come from its one clap definition.

mod app;
mod commands;
mod help;
mod launch;
mod line;
pub mod notifier;
mod prelude;
mod request;
mod screen;
mod usage;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::app::Global;
use self::commands::Command;
use self::launch::{EngineCommand, Leading};
use crate::error::Result;
use crate::model::AUTO;
use crate::view::{self, Format};

pub use self::commands::completions::{COMPLETE_WORD, print_completions};

const RESUME_ALIAS: &str = "followup";

/// Hand a task to a coding-agent CLI, and get back a result that can be trusted
#[derive(Debug, Parser)]
#[command(name = "delegate", bin_name = "delegate", version, max_term_width = 110)]
#[command(disable_help_subcommand = true, args_override_self = true)]
#[command(override_usage = "delegate [ENGINE] safe|work|call [OPTIONS] PROMPT...\n       delegate COMMAND [OPTIONS]")]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(flatten)]
    pub leading: Leading,
    #[command(subcommand)]
    pub command: Option<Command>,
}

pub enum Parsed {
    Command(Box<Cli>),
    /// With the words that name its topic.
    Help(Vec<String>),
    Version,
}

/// Runs a command line, and prints its result.
pub fn main(args: &[OsString]) -> ExitCode {
    let format = requested_format(args);
    view::print(parse(args).and_then(|parsed| commands::run(parsed, format)), format)
}

/// Found without the parser, because a usage error must come out in this format too.
fn requested_format(args: &[OsString]) -> Format {
    let mut options = args.iter().skip(1).take_while(|word| *word != "--");
    if options.any(|word| word == "--json") { Format::Json } else { Format::Text }
}

/// Whether a first word already means something, so that no engine can have it as a name.
pub fn is_command(word: &str) -> bool {
    Command::has_subcommand(word) || word == RESUME_ALIAS
}

/// Every command and option.
fn whole_parser() -> clap::Command {
    parser_with(|_| true)
}

/// Enough of the parser to read this command line. `auto` also stands in for the engines that the parser lacks.
fn parser_for(args: &[OsString]) -> clap::Command {
    parser_with(|engine| engine == AUTO || args.iter().any(|word| word == engine))
}

fn parser_with(is_needed: impl Fn(&str) -> bool) -> clap::Command {
    Cli::command().mut_subcommands(|command| match command.get_name() {
        name if EngineCommand::has_subcommand(name) && is_needed(name) => launch::with_launch_options(command),
        _ => command,
    })
}

fn parse(args: &[OsString]) -> Result<Parsed> {
    let (parser, mut args) = (parser_for(args), args.to_vec());
    let engines = line::take_engines_word(&parser, &mut args);
    line::imply_auto(&parser, &mut args);
    let args = line::shield_prose(&parser, line::join_amounts(&parser, args));
    let error = match parser.try_get_matches_from(&args).and_then(|mut found| Cli::from_arg_matches_mut(&mut found)) {
        Ok(mut cli) => {
            if let (Some(Command::Engine(launch)), Some(engines)) = (&mut cli.command, engines) {
                launch.engine = engines;
            }
            return Ok(Parsed::Command(Box::new(cli)));
        }
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            Ok(Parsed::Help(engines.map_or_else(|| line::Route::of(&parser_for(&args), &args).path, |word| vec![word])))
        }
        ErrorKind::DisplayVersion => Ok(Parsed::Version),
        _ => Err(usage::explain(&error, &args)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parser_is_consistent() {
        whole_parser().debug_assert();
    }

    #[test]
    fn the_config_knows_every_name_that_an_engine_cannot_have() {
        let parser = whole_parser();
        let commands = parser.get_subcommands().filter(|command| !EngineCommand::has_subcommand(command.get_name()));
        let names: std::collections::BTreeSet<&str> =
            commands.flat_map(|command| command.get_name_and_visible_aliases()).chain([RESUME_ALIAS]).collect();
        assert_eq!(names, crate::config::COMMAND_NAMES.split(' ').collect());
    }
}
