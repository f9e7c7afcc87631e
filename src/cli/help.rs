//! Help: the one-screen overview, each command's examples, and the tree as data.

use std::fmt::Write;

use clap::builder::{StyledStr, Styles};
use clap::{Arg, Command, CommandFactory};
use serde::Serialize;

use super::Cli;
use crate::error::{Code, Error, Result};
use crate::harness;
use crate::text::nearest;

/// Every command but the engines, as the overview groups them.
const GROUPS: [(&str, &[&str]); 4] = [
    ("Start", &["resume", "run", "dry-run", "workflow"]),
    ("Follow", &["runs", "ps", "snapshot", "logs", "run-output", "wait", "cancel", "ledger"]),
    ("Bring work back", &["diff", "apply", "worktree", "clean"]),
    (
        "Set up",
        &[
            "doctor",
            "models",
            "capabilities",
            "config",
            "profiles",
            "roles",
            "completions",
            "man",
            "mcp",
            "skill",
            "describe",
            "agent-help",
        ],
    ),
];

const OVERVIEW_EXAMPLES: [&str; 3] = [
    r#"auto safe "Review my changes""#,
    r#"codex work --isolation worktree --verify "cargo test" "Fix the parser""#,
    r#"codex,claude safe "Is this migration safe?""#,
];

/// What follows `delegate` in each example. A command shows those that start with its name.
const EXAMPLES: &[&str] = &[
    r#"resume codex "Now add a test""#,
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
    "ps",
    "snapshot codex",
    "logs codex-3 --follow",
    "run-output codex-3",
    "run-output codex-3 --stderr --tail 20",
    "wait codex-3 --timeout 90",
    "wait --group nightly --any",
    "cancel codex-3",
    "cancel --group nightly",
    "ledger --limit 20",
    "diff codex --stat",
    "apply codex",
    "apply codex-3 --check -- src",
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
    "capabilities refresh",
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
];

/// The tree with all its help, which a command that runs does not need.
pub fn documented() -> Command {
    let tree = Cli::command();
    let overview = overview(&tree);
    let mut tree = with_examples(tree, "").override_help(overview);
    tree.build();
    tree
}

fn overview(tree: &Command) -> StyledStr {
    let styles = Styles::default();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut text = format!(
        "{}\n\n{heading}Usage:{heading:#} delegate ENGINE MODE [OPTIONS] PROMPT...\n",
        tree.get_about().unwrap_or_default()
    );
    let _ = writeln!(text, "  ENGINE  auto, {}; or several, as A,B", harness::names().join(", "));
    text += "  MODE    safe reviews a throwaway copy, work edits, call answers from an empty folder\n";
    for (title, names) in GROUPS {
        let _ = writeln!(text, "{heading}{title}:{heading:#}");
        for command in names.iter().filter_map(|name| tree.find_subcommand(name)) {
            let _ = writeln!(
                text,
                "  {literal}{:<13}{literal:#}{}",
                command.get_name(),
                command.get_about().unwrap_or_default()
            );
        }
    }
    let _ = writeln!(text, "{heading}Examples:{heading:#}");
    OVERVIEW_EXAMPLES.iter().for_each(|example| _ = writeln!(text, "  delegate {example}"));
    (text + "\nEvery command takes --json and --cwd PATH. For its options: delegate help COMMAND|ENGINE\n").into()
}

fn examples_of(path: &str) -> Vec<String> {
    let Some(adapter) = harness::find(path) else {
        let is_about =
            |example: &&&str| example.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
        return EXAMPLES.iter().filter(is_about).take(4).map(|example| format!("delegate {example}")).collect();
    };
    let review = adapter.supports(harness::Feature::SafeMode).then_some(r#"safe "Review my changes""#);
    let examples = review
        .into_iter()
        .chain([r#"work --detach --verify "make test" "Fix the failing test""#, r#"call "Explain EINTR""#]);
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
    let (mut command, mut path) = (documented(), Vec::new());
    // What follows a command that has no subcommands, such as an engine's mode, is covered by its help.
    for word in words {
        if !command.has_subcommands() {
            break;
        }
        let word = if word == crate::config::AUTO { harness::names()[0] } else { word };
        command = command.find_subcommand(word).cloned().ok_or_else(|| {
            let meant = nearest(word, command.get_subcommands().map(Command::get_name));
            Error::new(Code::UnknownHelpTopic, format!("there is no help on {word:?}"))
                .hint(meant.map_or_else(|| "See `delegate help`.".to_owned(), |meant| format!("Did you mean {meant}?")))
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
    pub value: Option<String>,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

impl Parameter {
    pub fn of(arg: &Arg) -> Self {
        let takes_value = arg.get_action().takes_values();
        let placeholder = arg.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
        let choices: Vec<String> =
            arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
        let value = if choices.is_empty() { placeholder } else { choices.join("|") };
        Self {
            name: arg.get_long().map_or_else(|| value.clone(), |long| format!("--{long}")),
            value: (takes_value && !arg.is_positional()).then_some(value),
            description: arg.get_help().map(ToString::to_string).unwrap_or_default(),
            default: arg
                .get_default_values()
                .first()
                .filter(|_| takes_value)
                .map(|value| value.to_string_lossy().into_owned()),
        }
    }
}

impl Description {
    /// Global options are listed only for the top command.
    pub fn of(command: &Command, path: &str) -> Self {
        let own = command
            .get_arguments()
            .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help" && (path.is_empty() || !arg.is_global_set()));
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
            examples: if path.is_empty() {
                OVERVIEW_EXAMPLES.map(|example| format!("delegate {example}")).into()
            } else {
                examples_of(path)
            },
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_the_overview_and_has_an_example() {
        for described in Description::all(&documented(), "") {
            let top = described.command.split(' ').next().unwrap();
            let is_listed = GROUPS.iter().any(|(_, names)| names.contains(&top));
            assert!(is_listed || top == "help" || harness::find(top).is_some(), "{top}");
            assert!(!described.examples.is_empty() && !described.summary.is_empty(), "{}", described.command);
        }
    }
}
