//! A `git` for the agent in one worktree, which shows us each push first.
//!
//! A hook would not do: `--no-verify` skips it, and hook managers refuse a `core.hooksPath` that is not theirs. Git starts
//! its own subprocesses from `GIT_EXEC_PATH`, so a push that gets past `PATH` still comes to us when it packs its commits.
//! One that gets past both meets the [lock](push_lock).

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::command::Git;
use super::{Repo, Result, push_lock};
use crate::env_vars::{GIT_CONFIG_PARAMETERS, GIT_EXEC_PATH, PATH};
use crate::files::{entries, remove};
use crate::host::Host;
use crate::model::{GitDirs, path_of};
use crate::prelude::*;
use crate::text::shell_path;

/// The first argument of this program, when the wrapper starts it. The real git and the note follow, and then git's own.
pub const WRAPPER_WORD: &str = "__git";

const NOTE: &str = "note.json";
/// What [`push_lock::write_key`] gave.
const KEYS: &str = "keys";
/// How a push, and nothing else, starts `git pack-objects`.
const PACKING: [&str; 3] = ["pack-objects", "--all-progress-implied", "--revs"];
/// Those of git's own options that take the next word.
const OPTIONS_WITH_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

/// Makes `folder` a copy of git's own folder of programs, but for `git` itself. `repos` are innermost first, and
/// `temp` is for a caller that has lost its `TMPDIR`.
pub fn write_wrapper(folder: &Path, note: &[u8], repos: &[Repo], temp: &Path, host: &Host) -> Result<()> {
    let real = host.find_program("git").ok_or(io::Error::from(io::ErrorKind::NotFound))?;
    let programs = Git::new(Path::new("/"), &["--exec-path"]).run()?;
    // It must fit in a PATH.
    std::env::join_paths([folder]).map_err(io::Error::other)?;
    remove(folder).and_then(|()| fs::create_dir(folder))?;
    for program in entries(path_of(programs.trim_ascii_end())).filter(|program| program.file_name() != "git") {
        symlink(program.path(), folder.join(program.file_name()))?;
    }
    fs::write(folder.join(NOTE), note)?;
    // The key of an outer one fits its submodules too, and the last counts.
    let key = |(number, repo)| push_lock::write_key(repo, &folder.join(format!("key-{number}")));
    fs::write(folder.join(KEYS), repos.iter().rev().enumerate().map(key).collect::<Result<Vec<_>>>()?.concat())?;
    let (packing, paths) = (PACKING.join(" "), [&std::env::current_exe()?, &real, &folder.join(NOTE), folder, temp]);
    let [own, real, note, here, temp] = paths.map(shell_path);
    // The real git may be a script too, which looks for the next on PATH.
    let script = format!(
        r#"#!/bin/sh
here={here}
rest=:$PATH:
while [ "${{rest#*:"$here":}}" != "$rest" ]; do rest=${{rest%%:"$here":*}}:${{rest#*:"$here":}}; done
rest=${{rest#:}}
PATH=${{rest%:}}
case " $* " in *' push '* | *' pre-push '* | *' {packing} '*)
  temp={temp}
  TMPDIR=${{TMPDIR:-$temp}} exec {own} {WRAPPER_WORD} {real} {note} "$@"
esac
exec {real} "$@"
"#
    );
    fs::write(folder.join("git"), script)?;
    Ok(fs::set_permissions(folder.join("git"), fs::Permissions::from_mode(0o700))?)
}

/// Gives the agent that `command` starts the wrapper in `folder`.
pub fn use_wrapper(folder: &Path, command: &mut Command) {
    let given = |wanted| command.get_envs().find(|(name, _)| *name == wanted).and_then(|(_, it)| Some(it?.to_owned()));
    let rest = given(PATH).or_else(|| std::env::var_os(PATH)).unwrap_or_default();
    let settings = with_keys(given(GIT_CONFIG_PARAMETERS), folder);
    command.env(PATH, [folder.as_os_str(), &rest].join(":".as_ref())).env(GIT_EXEC_PATH, folder);
    command.env(GIT_CONFIG_PARAMETERS, settings);
}

/// A value of `GIT_CONFIG_PARAMETERS` that unlocks pushes too. The rest comes last, so that `git -c` still counts.
fn with_keys(settings: Option<OsString>, folder: &Path) -> OsString {
    let keys = fs::read(folder.join(KEYS)).unwrap_or_default();
    OsString::from_vec([keys, settings.unwrap_or_default().into_vec()].concat())
}

pub enum Stage {
    /// The push has yet to read its refs.
    Starting,
    /// It is about to send these commits or tags.
    Sending(Vec<String>),
}

/// A git command that the wrapper has handed to us.
pub struct Intercepted<'a> {
    real: &'a OsString,
    pub note: &'a Path,
    args: &'a [OsString],
    /// Git's own, which come before the verb.
    options: &'a [OsString],
    /// What we have read of its stdin.
    input: Option<String>,
}

impl<'a> Intercepted<'a> {
    /// `words` follow [`WRAPPER_WORD`].
    pub fn new(words: &'a [OsString]) -> io::Result<Self> {
        let [real, note, args @ ..] = words else { return Err(io::ErrorKind::InvalidInput.into()) };
        let mut verb = 0;
        while let Some(option) = args.get(verb).filter(|word| word.as_encoded_bytes().starts_with(b"-")) {
            verb += if OPTIONS_WITH_VALUE.iter().any(|name| option == name) { 2 } else { 1 };
        }
        Ok(Self { real, note: note.as_ref(), args, options: &args[..verb.min(args.len())], input: None })
    }

    /// `None` if it is no part of a push after all.
    pub fn stage(&mut self) -> io::Result<Option<Stage>> {
        let is = |words: &[&str]| self.args[self.options.len()..].iter().take(words.len()).eq(words);
        // The place of the commit in each line of its input. LFS uploads from a hook, before git packs anything.
        let Some(column) = [&PACKING[..], &["lfs", "pre-push"]].into_iter().position(is) else {
            return Ok((is(&["push"]) || is(&["lfs", "push"])).then_some(Stage::Starting));
        };
        let lines = self.input.insert(io::read_to_string(io::stdin())?).lines();
        let tips = lines.filter_map(|line| line.split(' ').nth(column)).filter(|word| !word.starts_with('^'));
        Ok(Some(Stage::Sending(tips.map(str::to_owned).collect())))
    }

    /// The repository that it is about. With no working tree at hand, that is seen from its git directory.
    pub fn repo(&self) -> Option<Repo> {
        let path = |option: &str| {
            let found = Command::new(self.real).args(self.options).args(["rev-parse", option]).output().ok()?;
            path_of(found.status.success().then_some(found.stdout.trim_ascii_end())?).canonicalize().ok()
        };
        let git_dir = path("--absolute-git-dir")?;
        let checkout = path("--show-toplevel").and_then(|top| Repo::as_agents_git_sees(&top));
        checkout.filter(|repo| repo.git_dir == git_dir).or_else(|| {
            Some(Repo::from(&GitDirs { root: git_dir.clone(), common_dir: Repo::common_dir_of(&git_dir)?, git_dir }))
        })
    }

    /// Becomes the real git, and so returns only if that fails.
    pub fn go_on(self) -> io::Result<Infallible> {
        let mut command = Command::new(self.real);
        // A caller that has kept only PATH gets the rest back.
        if let Some(folder) = self.note.parent() {
            let settings = with_keys(std::env::var_os(GIT_CONFIG_PARAMETERS), folder);
            command.env(GIT_EXEC_PATH, folder).env(GIT_CONFIG_PARAMETERS, settings);
        }
        if let Some(input) = self.input {
            let mut file = tempfile::tempfile()?;
            file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
            command.stdin(file);
        }
        Err(command.args(self.args).exec())
    }
}
