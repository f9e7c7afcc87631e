//! The one gateway to the `git` program.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::process::{Command, Stdio};

use super::Result;
use crate::env_vars::{DELEGATE_BROKERED, GIT_DIALECT, GIT_LOCATION};
use crate::prelude::*;
use crate::sandbox::{Rules, Watch};
use crate::text::{abridge, gist, last_lines};

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git, which must be installed and on PATH: {0}")]
    Unavailable(#[source] io::Error),
    #[error("git {verb} failed: {message}")]
    Failed { verb: String, message: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Git {
    command: Command,
    rules: Option<Rules>,
    pub verb: String,
    input: Vec<u8>,
    input_file: Option<File>,
}

impl Git {
    /// A git command that fires no hook, takes no optional lock, and ignores the repository of any hook that called us.
    pub fn new(dir: &Path, args: &[&str]) -> Self {
        let ours = [
            "--no-optional-locks", "--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c",
            "core.fsmonitor=false",
        ];
        Self::as_user(dir, &[&ours, args].concat()).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C")
    }

    /// A git command as the user would type it, with their hooks.
    pub fn as_user(dir: &Path, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(dir).args(args);
        for name in GIT_LOCATION.iter().chain(&GIT_DIALECT) {
            command.env_remove(name);
        }
        let verb = args.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
        Self { command, rules: None, verb: (*verb).to_owned(), input: Vec::new(), input_file: None }
    }

    pub fn confined(self, rules: Option<Rules>) -> Self {
        Self { rules, ..self }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: Vec<u8>) -> Self {
        self.input = input;
        self
    }

    pub fn input_file(self, file: File) -> Self {
        Self { input_file: Some(file), ..self }
    }

    /// Records for `-z --stdin`.
    pub fn input_fields(self, fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut input = Vec::new();
        for field in fields {
            input.extend(field.as_ref());
            input.push(0);
        }
        self.input(input)
    }

    /// Its stdout. A failure is an error, never an empty answer.
    pub fn run(self) -> Result<Vec<u8>> {
        self.run_up_to(u64::MAX)
    }

    /// Its stdout, for a command that answers in one line.
    pub fn line(self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.run()?.trim_ascii_end()).into_owned())
    }

    /// Like [`Git::run`], but stops git once it has printed `limit` bytes.
    pub fn run_up_to(self, limit: u64) -> Result<Vec<u8>> {
        Ok(self.execute(Stdio::piped(), limit, 0..=0)?.0)
    }

    /// Its stdout and exit code, for a command to which some codes are answers and not failures.
    pub fn run_accepting(self, codes: RangeInclusive<i32>) -> Result<(Vec<u8>, i32)> {
        self.execute(Stdio::piped(), u64::MAX, codes)
    }

    pub fn run_into(self, file: File) -> Result<()> {
        self.execute(file.into(), u64::MAX, 0..=0).map(drop)
    }

    fn in_sandbox(&self, rules: &Rules) -> io::Result<Command> {
        let mut command = rules.command(self.command.get_program(), &Watch::default())?;
        command.args(self.command.get_args()).env_remove(DELEGATE_BROKERED);
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        rules.set_variables(&mut command);
        Ok(command)
    }

    fn execute(mut self, stdout: Stdio, limit: u64, codes: RangeInclusive<i32>) -> Result<(Vec<u8>, i32)> {
        tracing::trace!(args = ?self.command.get_args(), confined = self.rules.is_some(), "git");
        if let Some(rules) = &self.rules {
            self.command = self.in_sandbox(rules)?;
        }
        let stdin = match self.input_file.take() {
            Some(file) => file.into(),
            None if self.input.is_empty() => Stdio::null(),
            None => Stdio::piped(),
        };
        let spawned = self.command.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(GitError::Unavailable)?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let read = std::thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                let input = &self.input;
                scope.spawn(move || stdin.write_all(input));
            }
            scope.spawn(|| stderr.map(|mut stderr| stderr.read_to_end(&mut complaint)));
            stdout.map_or(Ok(0), |stdout| stdout.take(limit).read_to_end(&mut output))
        });
        let status = child.wait()?;
        read?;
        if let Some(code) =
            status.code().filter(|code| codes.contains(code)).or((output.len() as u64 == limit).then_some(0))
        {
            return Ok((output, code));
        }
        let complaint = String::from_utf8_lossy(&complaint);
        let cause = complaint.find("fatal: ").map_or(&*complaint, |start| &complaint[start..]);
        let message = match cause.trim() {
            "" => status.to_string(),
            // A hook prints a report, and says last what is wrong.
            report if self.verb == "commit" => format!("\n{}", abridge(last_lines(report, 15), 4096)),
            cause => gist(cause, 600),
        };
        Err(GitError::Failed { verb: self.verb, message })
    }
}
