//! Help: the one-screen overview, each command's examples, and the parser as data.

use std::fmt::Write;

use clap::builder::{StyledStr, Styles};
use clap::{Arg, Command};

use super::launch::{ALL_MODES, engine_command, with_launch_options};
use super::line::is_engine_list;
use super::prelude::*;
use super::whole_parser;
use crate::config::check_engine_name;
use crate::harness::{self, Adapter, Efforts, Feature};
use crate::model::{AUTO, Mode};
use crate::text::nearest;

/// Every command but the engines, as `help --all` groups them, in words few enough for two columns.
const GROUPS: [(&str, &[(&str, &str)]); 4] = [
    (
        "Start",
        &[
            ("review", "Review a change"),
            ("fix", "Fix its findings"),
            ("resume", "Go on from a run"),
            ("verify", "Run a check again"),
            ("run", "Launch from a JSON file"),
            ("dry-run", "Show what would launch"),
            ("workflow", "Script many agents"),
        ],
    ),
    (
        "Follow",
        &[
            ("watch", "Follow all on one screen"),
            ("usage", "Total tokens and cost"),
            ("runs", "List runs"),
            ("ps", "List active runs"),
            ("snapshot", "Show status and answer"),
            ("logs", "Print a transcript"),
            ("wait", "Wait for runs to end"),
            ("steer", "Tell a running agent"),
            ("approve", "Let a waiting run start"),
            ("deny", "Fail a waiting run"),
            ("cancel", "Stop runs"),
            ("run-output", "Print a report or log"),
            ("ledger", "List launches, refusals"),
        ],
    ),
    (
        "Bring work back",
        &[
            ("diff", "Show a run's changes"),
            ("apply", "Merge them into your tree"),
            ("path", "Print a run's folder"),
            ("undo", "Take them back out"),
            ("worktree", "List, remove worktrees"),
            ("clean", "Remove what is old"),
        ],
    ),
    (
        "Set up",
        &[
            ("init", "Set this project's check"),
            ("doctor", "Check which engines work"),
            ("config", "Set and show config"),
            ("models", "List models and aliases"),
            ("capabilities", "List reasoning efforts"),
            ("profiles", "Show the account in use"),
            ("roles", "List your roles"),
            ("mcp", "Serve an agent over MCP"),
            ("skill", "Teach an agent to use it"),
            ("agent-help", "Print a guide for agents"),
            ("describe", "List commands as data"),
            ("completions", "Print shell completions"),
            ("man", "Print the man page"),
        ],
    ),
];

/// The first screen has these, in the order of a day.
const DAILY: [(&str, &str); 12] = [
    ("review", "Have your branch reviewed, and the findings checked"),
    ("fix", "Fix those findings in a worktree, until the tests pass"),
    ("watch", "Follow the runs of every project on one screen"),
    ("runs", "List runs, with their tasks, checks and costs"),
    ("steer", "Tell a running agent something"),
    ("wait", "Wait for what is running"),
    ("cancel", "Stop a run, and keep its work"),
    ("resume", "Go on from a run that has ended"),
    ("diff", "Show what a run changed"),
    ("apply", "Merge that into your tree, or with --commit commit it"),
    ("undo", "Take it back out"),
    ("usage", "Total tokens and cost"),
];

const OVERVIEW_EXAMPLES: [&str; 2] = ["review --engine codex,claude", r#"work -w --verify "make test" "Fix the bug""#];

/// What follows `delegate` in each example. A command shows those that start with its name.
const EXAMPLES: &[&str] = &[
    "review",
    "review --engine codex,claude --base main -- src",
    "review --pr 42 --fail-on high --format github",
    "fix",
    "fix review-2 1 3 --engine claude",
    r#"resume codex "Now add a test""#,
    r#"resume codex --mode work "Fix what you found""#,
    "resume codex-3 --engine claude",
    "run --input-json task.json",
    r#"dry-run claude safe "Review my changes""#,
    "workflow run review.py --args '{\"files\": [\"a.rs\"]}'",
    "workflow run --resume wf_0123456789ab",
    "workflow check review.py",
    "workflow save review.py --name review",
    "workflow list",
    "workflow status",
    "workflow wait --timeout 600",
    "workflow result --field verdict",
    "workflow events wf_0123456789ab --since 40",
    "workflow watch",
    "workflow approve wf_0123456789ab",
    "workflow kill wf_0123456789ab",
    "runs --harness codex --limit 5",
    "runs --tree",
    "runs --all",
    "ps",
    "watch",
    "usage --since today",
    "usage --since 7d --by repo",
    "path codex-3",
    "init",
    r#"init "make check""#,
    "snapshot codex",
    "logs codex-3 --follow",
    "run-output codex-3",
    "run-output codex-3 --stderr --tail 20",
    "wait codex-3 --timeout 90",
    "wait --group nightly --any",
    r#"steer codex-3 "Leave the tests alone""#,
    r#"steer codex-3 --now "Stop, that is the wrong file""#,
    "approve codex-4",
    "deny codex-4",
    "cancel codex-3",
    "cancel --group nightly",
    "ledger --limit 20",
    "diff codex --stat",
    "diff --group nightly",
    "apply codex",
    "apply codex-3 --check -- src",
    r#"apply codex --commit -m "Fix the parser""#,
    "apply codex --branch fix/parser",
    "verify codex",
    r#"verify codex-3 "make lint""#,
    "undo codex",
    "worktree list",
    "worktree show codex",
    "worktree remove codex-3",
    "worktree prune --merged",
    "worktree gc --dry-run",
    "clean --older-than 30 --dry-run",
    "doctor",
    "doctor codex --live",
    "models",
    "models codex --live",
    "capabilities",
    "capabilities refresh",
    "config set work.isolation worktree",
    "config get auto",
    "config unset work.isolation",
    "config init",
    "config check",
    "config show",
    "config schema --input",
    "config sync-profiles",
    "profiles --auth-profile work",
    "roles",
    "completions zsh",
    "man",
    "mcp",
    "skill show",
    "skill install --harness claude",
    "describe --summary",
    "agent-help",
    "help worktree remove",
    "help --all",
];

/// The parser with all its help, which a command that runs does not need.
pub fn documented() -> Command {
    document(whole_parser())
}

fn document(parser: Command) -> Command {
    let overview = overview(&parser);
    let parser = parser.mut_subcommands(|command| match harness::find(command.get_name()) {
        Some(adapter) => command.mut_args(|arg| if lacks(adapter, &arg) { arg.hide(true) } else { arg }),
        None => command,
    });
    let mut parser = with_examples(parser, "").override_help(overview);
    parser.build();
    parser
}

/// Such an option still parses, so that its refusal can name the engines that have it.
fn lacks(adapter: &Adapter, option: &Arg) -> bool {
    match option.get_id().as_str() {
        "fast" | "no_fast" => !adapter.supports(Feature::Fast),
        "agent" => !adapter.supports(Feature::Agent),
        "pure" => !adapter.supports(Feature::Pure),
        "reasoning_effort" => matches!(adapter.efforts, Efforts::Unsupported),
        _ => false,
    }
}

fn overview(parser: &Command) -> StyledStr {
    let (styles, about) = (Styles::default(), parser.get_about().unwrap_or_default());
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut text = format!("{about}\n{heading}Usage:{heading:#} delegate [ENGINE] MODE [OPTIONS] PROMPT...\n");
    text += "  MODE    safe reviews a throwaway copy, work edits, call only answers\n";
    text += "  ENGINE  codex, claude or another; by default, the first that you have\n";
    let _ = writeln!(text, "{heading}Commands:{heading:#}");
    DAILY.iter().for_each(|(name, brief)| _ = writeln!(text, "  {literal}{name:<8}{literal:#}{brief}"));
    let [first, second] = OVERVIEW_EXAMPLES;
    let _ = writeln!(text, "{heading}Examples:{heading:#} delegate {first}\n          delegate {second}");
    text += "To begin: `delegate doctor` checks your engines, `delegate init` sets the check\n";
    (text + "For more: delegate help COMMAND, and delegate help --all\n").into()
}

pub fn every_command() -> StyledStr {
    let styles = Styles::default();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut text = format!("{heading}Usage:{heading:#} delegate [ENGINE] safe|work|call [OPTIONS] PROMPT...\n");
    let _ = writeln!(text, "  ENGINE  {AUTO} {}", harness::names().join(" "));
    let _ = writeln!(text, "          {}, one of your own, or A,B", harness::PRESETS.map(|it| it.name).join(" "));
    for (title, commands) in GROUPS {
        let _ = writeln!(text, "{heading}{title}:{heading:#}");
        for pair in commands.chunks(2) {
            let cells = pair.iter().map(|(name, brief)| format!("{literal}{name:<13}{literal:#}{brief:<26}"));
            let _ = writeln!(text, "  {}", cells.collect::<String>().trim_end());
        }
    }
    (text + "Every command takes --json and --cwd PATH. For more: delegate help COMMAND\n").into()
}

/// For completions, with the first words that the parser has no command for.
pub fn with_every_launch() -> Command {
    let words = ["safe", "work", "call"].into_iter().chain(harness::PRESETS.map(|preset| preset.name));
    let title = |word| if Mode::is_named(word) { "the first engine that can do it" } else { word };
    document(
        whole_parser().subcommands(words.map(|word| with_launch_options(engine_command(word, title(word), ALL_MODES)))),
    )
}

/// Whether the command with these words starts a run on the engine that it names.
pub fn is_launch(path: &str) -> bool {
    let first = path.split(' ').next().unwrap_or_default();
    first == AUTO || harness::find(first).is_some() || !super::is_command(first)
}

fn examples_of(path: &str) -> Vec<String> {
    if path.is_empty() {
        return OVERVIEW_EXAMPLES.map(|example| format!("delegate {example}")).into();
    }
    if !is_launch(path) {
        let is_about =
            |example: &&&str| example.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
        return EXAMPLES.iter().filter(is_about).take(4).map(|example| format!("delegate {example}")).collect();
    }
    let can_review = harness::find(path).is_none_or(|adapter| adapter.supports(Feature::SafeMode));
    let review = can_review.then_some(r#"safe "Review my changes""#).into_iter();
    let examples =
        review.chain([r#"work --detach --verify "make test" "Fix the failing test""#, r#"call "Explain EINTR""#]);
    examples.map(|example| format!("delegate {path} {example}")).collect()
}

fn with_examples(command: Command, path: &str) -> Command {
    command.mut_subcommands(|subcommand| {
        let path = format!("{path} {}", subcommand.get_name()).trim_start().to_owned();
        let notes = subcommand.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
        with_examples(subcommand, &path).after_help(format!("{notes}Examples:\n  {}", examples_of(&path).join("\n  ")))
    })
}

/// The command that these words name, and its own words.
pub fn topic(words: &[String]) -> Result<(Command, String)> {
    // A path that `describe` gives is one word to a program.
    let words: Vec<&str> = words.iter().flat_map(|word| word.split_whitespace()).collect();
    // The modes are explained with the options of a launch.
    let is_mode = words.first().is_some_and(|word| <Mode as clap::ValueEnum>::from_str(word, false).is_ok());
    let words = if is_mode { vec![AUTO] } else { words };
    let own_engine = words.first().filter(|word| {
        !super::is_command(word) && (is_engine_list(word) || check_engine_name(word, Code::InvalidEngine).is_ok())
    });
    let parser =
        whole_parser().subcommands(own_engine.map(|name| with_launch_options(engine_command(name, name, ALL_MODES))));
    let (mut command, mut path) = (document(parser), Vec::new());
    // What follows a command that has no subcommands, such as an engine's mode, is covered by its help.
    for word in words {
        if !command.has_subcommands() {
            break;
        }
        command = command.find_subcommand(word).cloned().ok_or_else(|| {
            let meant = nearest(word, command.get_subcommands().map(Command::get_name));
            let see = || format!("See `{}`.", format!("delegate help {}", path.join(" ")).trim_end());
            err!(UnknownHelpTopic, "there is no help on {:?}", gist(word, 80))
                .hint(meant.map_or_else(see, |meant| format!("Did you mean {meant}?")))
        })?;
        path.push(command.get_name().to_owned());
    }
    Ok((command, path.join(" ")))
}

/// A command, for programs.
#[derive(Serialize)]
pub struct Description {
    pub name: String,
    /// All of its words.
    pub command: String,
    pub summary: String,
    pub usage: Vec<String>,
    pub arguments: Vec<Parameter>,
    pub options: Vec<Parameter>,
    pub subcommands: Vec<String>,
    pub examples: Vec<String>,
}

#[derive(Serialize)]
pub struct Parameter {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

impl Parameter {
    pub fn of(arg: &Arg) -> Self {
        let takes_value = super::line::takes_value(arg);
        let placeholder = arg.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
        let choices: Vec<String> =
            arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
        let value = if choices.is_empty() { placeholder } else { choices.join("|") };
        let default = arg.get_default_values().first().filter(|_| takes_value);
        Self {
            short: arg.get_short().map(|short| format!("-{short}")),
            name: arg.get_long().map_or_else(|| value.clone(), |long| format!("--{long}")),
            value: (takes_value && !arg.is_positional()).then_some(value),
            description: arg.get_help().map(ToString::to_string).unwrap_or_default(),
            default: default.map(|value| value.to_string_lossy().into_owned()),
        }
    }
}

impl Description {
    /// Global options are listed only for the top command.
    pub fn of(command: &Command, path: &str) -> Self {
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
        let own = shown.filter(|arg| path.is_empty() || !arg.is_global_set());
        let (arguments, options): (Vec<&Arg>, Vec<&Arg>) = own.partition(|arg| arg.is_positional());
        let usage = command.clone().render_usage().to_string();
        Self {
            name: command.get_name().to_owned(),
            command: path.to_owned(),
            summary: command.get_about().map(ToString::to_string).unwrap_or_default(),
            usage: usage.trim_start_matches("Usage:").lines().map(|line| line.trim().to_owned()).collect(),
            arguments: arguments.into_iter().map(Parameter::of).collect(),
            options: options.into_iter().map(Parameter::of).collect(),
            subcommands: visible(command).map(|subcommand| subcommand.get_name().to_owned()).collect(),
            examples: examples_of(path),
        }
    }

    /// Every command under `command`, at any depth.
    pub fn all(command: &Command, path: &str) -> Vec<Self> {
        let with_own = |subcommand: &Command| {
            let path = format!("{path} {}", subcommand.get_name()).trim_start().to_owned();
            [Self::of(subcommand, &path)].into_iter().chain(Self::all(subcommand, &path))
        };
        visible(command).flat_map(with_own).collect()
    }
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set())
}
