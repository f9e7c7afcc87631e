//! Signs that a check passes because the agent changed the check, and not the code.

use crate::host::normalise;
use crate::model::{Changes, Delta, RepoPath, Spec};
use crate::prelude::*;
use crate::text::some_of;
use crate::workspace::changes::Baseline;

const LARGEST_SCRIPT: u64 = 1 << 20;
const INTERPRETERS: [&str; 14] =
    ["sh", "bash", "zsh", "dash", ".", "source", "python", "node", "ruby", "perl", "php", "tsx", "deno", "pwsh"];
/// These run the command that follows them.
const WRAPPERS: [&str; 10] = ["env", "exec", "time", "timeout", "nice", "uv", "poetry", "run", "npx", "!"];

/// The files in which a task runner finds what to do.
fn recipes_of(program: &str) -> &'static [&'static str] {
    match program {
        "make" | "gmake" => &["Makefile", "makefile", "GNUmakefile"],
        "npm" | "pnpm" | "yarn" | "bun" => &["package.json"],
        "just" => &["justfile", "Justfile"],
        "task" => &["Taskfile.yml", "Taskfile.yaml"],
        "tox" => &["tox.ini"],
        "nox" => &["noxfile.py"],
        "rake" => &["Rakefile"],
        _ => &[],
    }
}

pub fn warnings(command: &str, spec: &Spec, changes: &Changes, baseline: &Baseline) -> Vec<String> {
    let scripts = scripts_of(command, if spec.from_project.verify { Path::new("") } else { &spec.source.started_in });
    // These may run shell scripts in their turn.
    let is_small = |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.len() < LARGEST_SCRIPT);
    let texts = scripts
        .iter()
        .map(|script| spec.workspace.join(script))
        .filter(is_small)
        .filter_map(|script| fs::read_to_string(script).ok());
    let callers: String = texts.chain([command.to_owned()]).collect();
    let is_called = |path: &Path| {
        path.extension().is_some_and(|end| end == "sh")
            && path
                .strip_prefix(&spec.source.started_in)
                .unwrap_or(path)
                .to_str()
                .is_some_and(|name| callers.contains(name))
    };
    let is_script = |delta: &&Delta| {
        [delta.old_path(), &delta.path]
            .map(AsRef::as_ref)
            .into_iter()
            .any(|path: &Path| scripts.iter().any(|script| script == path) || is_called(path))
    };
    // Most edits to a package.json are to its dependencies.
    let matters = |delta: &&Delta| {
        let commands = |blob| Some(json::from_slice::<Value>(&baseline.text_of(blob)?).ok()?["scripts"].take());
        !delta.path.as_ref().ends_with("package.json")
            || commands(delta.before.as_ref()) != commands(delta.after.as_ref())
    };
    let changed: Vec<&RepoPath> =
        changes.deltas.iter().filter(is_script).filter(matters).map(Delta::old_path).collect();
    let is_gone = |delta: &Delta| {
        let is_emptied = || {
            matches!(delta.lines, Some((0, 1..)))
                && baseline.text_of(delta.after.as_ref()).is_some_and(|text| text.is_empty())
        };
        let is_disguised =
            !is_test(&delta.path) || delta.path.as_ref().extension() != delta.old_path().as_ref().extension();
        delta.after.is_none() || is_disguised || is_emptied()
    };
    let is_lost_test = |delta: &&Delta| is_test(delta.old_path()) && is_gone(delta);
    let deleted: Vec<&RepoPath> = changes.deltas.iter().filter(is_lost_test).map(Delta::old_path).collect();
    let findings = [(changed, "the agent changed the check's own script"), (deleted, "the agent deleted test files")];
    findings
        .into_iter()
        .filter(|(paths, _)| !paths.is_empty())
        .map(|(paths, what)| format!("{what}: {}", some_of(&paths, 10)))
        .collect()
}

/// The files that a shell command would run. It is read only roughly, since the result only warns.
fn scripts_of(command: &str, folder: &Path) -> Vec<PathBuf> {
    let (mut folder, mut scripts) = (folder.to_owned(), Vec::new());
    for simple in command.split([';', '&', '|', '(', ')', '\n']) {
        let words = shlex::split(simple).unwrap_or_else(|| simple.split_whitespace().map(str::to_owned).collect());
        let is_filler = |word: &str| {
            word.starts_with('-') || word.contains('=') || WRAPPERS.contains(&word) || word.parse::<f64>().is_ok()
        };
        let mut words = words.iter().map(String::as_str).filter(|word| !is_filler(word));
        let Some(program) = words.next() else { continue };
        let name = program.rsplit('/').next().unwrap_or(program);
        if program == "cd" {
            folder.extend(words.next());
        }
        let is_interpreter = INTERPRETERS.contains(&name) || name.starts_with("python3");
        let named = [program.contains('/').then_some(program), words.next().filter(|_| is_interpreter)];
        scripts.extend(named.iter().flatten().chain(recipes_of(name)).map(|script| normalise(&folder.join(script))));
    }
    scripts
}

fn is_test(path: &RepoPath) -> bool {
    let is_marker = |word: &str| {
        ["test", "tests", "spec", "specs"].contains(&word) || word.ends_with("Test") || word.ends_with("Tests")
    };
    path.text().split(['/', '.', '_', '-']).any(is_marker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_what_is_run_and_not_what_is_read() {
        for (command, wanted) in [
            ("./check.sh --all src/lib.rs", &["pkg/check.sh"][..]),
            ("CI=1 timeout 60 bash -e ../ci/run && grep -q x notes.txt", &["ci/run"]),
            ("cd web; npm test | tee log", &["pkg/web/package.json"]),
            ("uv run python3.12 'my tests.py'", &["pkg/my tests.py"]),
            ("cargo test", &[]),
        ] {
            assert_eq!(
                scripts_of(command, Path::new("pkg")),
                wanted.iter().map(PathBuf::from).collect::<Vec<_>>(),
                "{command}"
            );
        }
    }
}
