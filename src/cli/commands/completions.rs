//! `completions`. For bash, zsh and fish, the script asks us for handles and config keys as they are typed.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::help;
use crate::cli::prelude::*;
use crate::config::schema;
use crate::core::{Filter, Selection};
use crate::harness;
use crate::model::AUTO;
use crate::text::is_plain;

/// The argument by which a script asks. The words that have been typed follow it.
pub const COMPLETE_WORD: &str = "__complete";
/// The commands, and the actions of `worktree`, that take a handle.
const HANDLE_TAKERS: [(&str, Wanted); 8] = [
    ("logs run-output snapshot wait", Wanted::Any),
    ("cancel steer", Wanted::Live),
    ("approve deny", Wanted::Waiting),
    ("resume", Wanted::Ended),
    ("apply diff verify", Wanted::Work),
    ("undo", Wanted::ToUndo),
    ("path", Wanted::Workspace),
    ("remove show", Wanted::Worktree),
];
/// The actions of `config` that take a key.
const KEY_TAKERS: [&str; 3] = ["get", "set", "unset"];
const MOST_RUNS: usize = 30;

const BASH: &str = r#"
_delegate() {
    local word
    _delegate_words "$@"
    [[ $2 == -* || " VALUED " == *" $3 "* ]] && return
    [[ " ENGINES " == *" $3 "* ]] && COMPREPLY=($(compgen -W "safe work call" -- "$2")) && return
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ " TAKERS " == *" $word "* ]]; then
            COMPREPLY=($(compgen -W "$(delegate __complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)" -- "$2"))
            return
        fi
    done
}
"#;
const ZSH: &str = r#"_delegate_ask() { compadd -V answers -- ${(f)"$(delegate __complete ${(z)LBUFFER%$PREFIX} 2>/dev/null)"} }
"#;
const FISH: &str = "complete -c delegate -n '__fish_seen_subcommand_from TAKERS' -f -k -a '(delegate __complete (commandline -opc) 2>/dev/null)'\n";

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::with_every_launch(), "delegate", &mut script);
    let script = String::from_utf8_lossy(&script);
    let engines = Vec::from_iter(harness::shipped().map(|adapter| adapter.name).chain([AUTO])).join(" ");
    let takers = [&HANDLE_TAKERS.map(|(commands, _)| commands)[..], &KEY_TAKERS].concat().join(" ");
    match shell {
        Shell::Bash => {
            script.replacen("_delegate() {", "_delegate_words() {", 1)
                + &BASH
                    .replace("TAKERS", &takers)
                    .replace("ENGINES", &engines)
                    .replace("VALUED", &options_with_values())
        }
        Shell::Fish => script.into_owned() + &FISH.replace("TAKERS", &takers),
        Shell::Zsh => {
            let line = |line: &str| match line {
                _ if [":handle", ":key --", ":words -- The run"].iter().any(|name| line.contains(name)) => {
                    line.replace(":_default'", ":_delegate_ask'")
                }
                _ if line.contains(":words -- The mode") => line.replace(":_default'", ":(safe work call)'"),
                _ => line.to_owned(),
            };
            script.split_inclusive('\n').map(line).collect::<String>().replacen(
                "_delegate() {",
                &format!("{ZSH}\n_delegate() {{"),
                1,
            )
        }
        _ => script.into_owned(),
    }
}

fn options_with_values() -> String {
    let (parser, mut names) = (help::with_every_launch(), BTreeSet::new());
    let actions = parser.get_subcommands().flat_map(|command| command.get_subcommands().chain([command]));
    for option in
        actions.chain([&parser]).flat_map(clap::Command::get_arguments).filter(|it| it.get_action().takes_values())
    {
        names.extend(option.get_long().map(|name| format!("--{name}")));
    }
    Vec::from_iter(names).join(" ")
}

/// A shell expands what it is given, so each is only a plain word.
pub fn print_completions(typed: &[OsString]) -> ExitCode {
    let wanted_by = |word: &OsString| {
        HANDLE_TAKERS.into_iter().find(|(commands, _)| commands.split(' ').any(|command| word == command))
    };
    let words = match typed.iter().find_map(wanted_by) {
        Some((_, wanted)) => handles(wanted).unwrap_or_default(),
        None if KEY_TAKERS.iter().any(|action| typed.last().is_some_and(|last| last == action)) => schema::keys(),
        None => Vec::new(),
    };
    let mut seen = BTreeSet::new();
    let words = words.iter().filter(|word| is_plain(word, "-_.") && seen.insert(*word));
    let lines: String = words.map(|word| format!("{word}\n")).collect();
    ExitCode::from(u8::from(io::stdout().write_all(lines.as_bytes()).is_err()))
}

/// Live runs first, and then the newest.
fn handles(wanted: Wanted) -> Result<Vec<String>> {
    let project = Project::open(None)?;
    let list = |selection| project.list(&Filter { selection, engine: None, group: None, limit: MOST_RUNS });
    let mut runs = [list(Selection::Running)?.runs, list(Selection::Recent)?.runs].concat();
    runs.retain(|run| wanted.fits(run));
    Ok(runs.iter().flat_map(|run| run.spec().name.iter().cloned().chain([run.handle().to_owned()])).collect())
}
