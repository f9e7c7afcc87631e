//! A `git` for the agent in one worktree, which shows us each push first.
//!
//! A hook would not do: `--no-verify` skips it, and hook managers refuse a `core.hooksPath` that is not theirs. Git starts
//! its own subprocesses from `GIT_EXEC_PATH`, so a push that gets past `PATH` still comes to us when it packs its commits.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::command::Git;
use super::{Repo, Result};
use crate::env_vars::{GIT_EXEC_PATH, PATH};
use crate::files::{entries, remove};
use crate::host::Host;
use crate::model::path_of;
use crate::prelude::*;
use crate::text::shell_path;

/// The first argument of this program, when the wrapper starts it. The real git and the note follow, and then git's own.
pub const WRAPPER_WORD: &str = "__git";
/// In the worktree's git directory, to the wrapper's folder.
const LINK: &str = "delegate-git";
const NOTE: &str = "note.json";
/// How a push, and nothing else, starts `git pack-objects`.
const PACKING: [&str; 3] = ["pack-objects", "--all-progress-implied", "--revs"];
/// Those of git's own options that take the next word.
const OPTIONS_WITH_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

impl Repo {
    /// Makes `folder` a copy of git's own folder of programs, but for `git` itself.
    pub fn write_wrapper(&self, folder: &Path, note: &[u8], host: &Host) -> Result<()> {
        let real = host.find_program("git").ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        let programs = Git::new(Path::new("/"), &["--exec-path"]).run()?;
        // It must fit in a PATH.
        std::env::join_paths([folder]).map_err(io::Error::other)?;
        remove(folder).and_then(|()| fs::create_dir(folder))?;
        for program in entries(path_of(programs.trim_ascii_end())).filter(|program| program.file_name() != "git") {
            symlink(program.path(), folder.join(program.file_name()))?;
        }
        fs::write(folder.join(NOTE), note)?;
        let [own, real, note] = [std::env::current_exe()?, real, folder.join(NOTE)].map(|path| shell_path(&path));
        let script = format!(
            "#!/bin/sh\ncase \" $* \" in *' push '* | *' {} '*) exec {own} {WRAPPER_WORD} {real} {note} \"$@\" ;; esac\nexec {real} \"$@\"\n",
            PACKING.join(" ")
        );
        fs::write(folder.join("git"), script)?;
        fs::set_permissions(folder.join("git"), fs::Permissions::from_mode(0o700))?;
        let link = self.git_dir.join(LINK);
        Ok(remove(&link).and_then(|()| symlink(folder, link))?)
    }

    /// Gives the agent that `command` starts this worktree's wrapper, if it has one.
    pub fn wrap_git_of(&self, command: &mut Command) {
        let Some(folder) = fs::read_link(self.git_dir.join(LINK)).ok().filter(|folder| folder.is_dir()) else { return };
        let given = command.get_envs().find(|(name, _)| *name == PATH).and_then(|(_, path)| Some(path?.to_owned()));
        let rest = given.or_else(|| std::env::var_os(PATH)).unwrap_or_default();
        command.env(PATH, [folder.as_os_str(), &rest].join(":".as_ref())).env(GIT_EXEC_PATH, folder);
    }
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
        let words = &self.args[self.options.len()..];
        if words.first().is_some_and(|verb| verb == "push") {
            return Ok(Some(Stage::Starting));
        }
        if !words.starts_with(&PACKING.map(OsString::from)) {
            return Ok(None);
        }
        let revisions = self.input.insert(io::read_to_string(io::stdin())?).lines();
        Ok(Some(Stage::Sending(revisions.filter(|line| !line.starts_with('^')).map(str::to_owned).collect())))
    }

    /// The working tree that it is about.
    pub fn repo(&self) -> Option<Repo> {
        let found = Command::new(self.real).args(self.options).args(["rev-parse", "--show-toplevel"]).output().ok()?;
        Repo::as_agents_git_sees(path_of(found.status.success().then_some(found.stdout.trim_ascii_end())?))
    }

    /// Becomes the real git, and so returns only if that fails.
    pub fn go_on(self) -> io::Result<()> {
        let mut command = Command::new(self.real);
        if let Some(input) = self.input {
            let mut file = tempfile::tempfile()?;
            file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
            command.stdin(file);
        }
        Err(command.args(self.args).exec())
    }
}
