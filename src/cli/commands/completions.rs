//! `completions`. For bash, zsh and fish, the script asks us for handles as they are typed.

use std::io::Write;
use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::help;
use crate::cli::prelude::*;
use crate::core::{Filter, Selection};
use crate::harness;
use crate::model::AUTO;

/// The argument by which a script asks.
pub const HANDLES_WORD: &str = "__handles";
/// The commands, and the actions of `worktree`, that take a handle.
const TAKERS: &str =
    "apply approve cancel deny diff logs path remove resume run-output show snapshot steer undo verify wait";
const MOST_RUNS: usize = 30;

const BASH: &str = r#"
_delegate() {
    local word
    _delegate_words "$@"
    [[ $2 == -* || $3 == --* ]] && return
    [[ " ENGINES " == *" $3 "* ]] && COMPREPLY=($(compgen -W "safe work call" -- "$2")) && return
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ " TAKERS " == *" $word "* ]]; then
            COMPREPLY=($(compgen -W "$(delegate __handles 2>/dev/null)" -- "$2"))
            return
        fi
    done
}
"#;
const ZSH: &str = r#"_delegate_handles() { compadd -V handles -- ${(f)"$(delegate __handles 2>/dev/null)"} }
"#;
const FISH: &str =
    "complete -c delegate -n '__fish_seen_subcommand_from TAKERS' -f -k -a '(delegate __handles 2>/dev/null)'\n";

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::with_every_launch(), "delegate", &mut script);
    let script = String::from_utf8_lossy(&script);
    let engines = Vec::from_iter(harness::shipped().map(|adapter| adapter.name).chain([AUTO])).join(" ");
    match shell {
        Shell::Bash => {
            script.replacen("_delegate() {", "_delegate_words() {", 1)
                + &BASH.replace("TAKERS", TAKERS).replace("ENGINES", &engines)
        }
        Shell::Fish => script.into_owned() + &FISH.replace("TAKERS", TAKERS),
        Shell::Zsh => {
            let line = |line: &str| match line {
                _ if line.contains(":handle") || line.contains(":words -- The run") => {
                    line.replace(":_default'", ":_delegate_handles'")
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

/// Live runs first, and then the newest. A shell expands what it is given, so each is only a plain word.
pub fn print_handles() -> ExitCode {
    let list =
        |project: &Project, selection| project.list(&Filter { selection, engine: None, group: None, limit: MOST_RUNS });
    let runs = Project::open(None).and_then(|project| {
        Ok([list(&project, Selection::Running)?.runs, list(&project, Selection::Recent)?.runs].concat())
    });
    let (runs, mut seen) = (runs.unwrap_or_default(), BTreeSet::new());
    let handles = runs.iter().flat_map(|run| run.spec().name.as_deref().into_iter().chain([run.handle()]));
    let lines: String = handles
        .filter(|word| crate::text::is_plain(word, "-_") && seen.insert(*word))
        .map(|word| format!("{word}\n"))
        .collect();
    ExitCode::from(u8::from(io::stdout().write_all(lines.as_bytes()).is_err()))
}
