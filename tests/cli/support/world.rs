//! A throwaway world for one test: a home folder, a repository, stand-in harnesses, and the real binary.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Output, Process, finish};

pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    /// Has two commits, `a.txt`, `b.txt`, `src/c.txt`, and a `.gitignore` for `.env`.
    pub repo: PathBuf,
    /// First on PATH.
    pub bin: PathBuf,
    /// TMPDIR.
    pub tmp: PathBuf,
    _guard: TempDir,
}

impl World {
    /// Its `claude` answers "done".
    pub fn new() -> Self {
        let guard = tempfile::Builder::new().prefix("dt-").tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        let [home, repo, bin, tmp] = ["home", "repo", "bin", "tmp"].map(|name| root.join(name));
        for folder in [&home, &repo, &bin, &tmp, &home.join(".npm")] {
            fs::create_dir(folder).unwrap();
        }
        // Only git comes from this machine's PATH, so that no test can reach a harness installed there.
        for tool in ["git", "git-lfs"] {
            let path = std::env::var_os("PATH").unwrap();
            if let Some(found) =
                std::env::split_paths(&path).map(|folder| folder.join(tool)).find(|path| path.is_file())
            {
                symlink(found, bin.join(tool)).unwrap();
            }
        }
        let world = Self { root, home, repo, bin, tmp, _guard: guard };
        world.write(
            "home/.gitconfig",
            "[user]\nname = T\nemail = t@example.invalid\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n",
        );
        world.sh("git init -q; mkdir src; echo .env >.gitignore; echo one >a.txt; echo b >b.txt; echo c >src/c.txt
            git add -A; git commit -qm one; echo two >>a.txt; git commit -qam two");
        world.claude("answer done");
        world
    }

    /// `path` starts at the world's root.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// `path` starts at the repository.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.repo.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn config(&self, config: &Value) {
        self.write("home/.delegate/config.json", config.to_string());
    }

    /// A command in the repository, with this world's environment and nothing else.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.repo).env_clear().stdin(Stdio::null());
        command
            .env("PATH", format!("{}:/usr/bin:/bin", self.bin.display()))
            .env("HOME", &self.home)
            .env("TMPDIR", &self.tmp);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("LANG", "C.UTF-8");
        command
    }

    /// Runs a script in the repository, which must succeed, and gives its stdout.
    pub fn sh(&self, script: &str) -> String {
        let done = finish(self.command("/bin/sh").args(["-ec", script]));
        assert_eq!(done.code, 0, "{script}\n{done:?}");
        done.stdout
    }

    /// `delegate ARGS`, to adjust and give to [`Process::start`].
    pub fn delegate(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_delegate"));
        command.args(args);
        command
    }

    pub fn text(&self, args: &[&str]) -> Output {
        finish(&mut self.delegate(args))
    }

    /// Starts `delegate --json ARGS`.
    pub fn start(&self, args: &[&str]) -> Process {
        Process::start(self.delegate(&["--json"]).args(args))
    }

    pub fn json(&self, args: &[&str]) -> Output {
        self.start(args).wait()
    }

    /// `delegate --json LINE`, which has no quoting.
    pub fn run(&self, line: &str) -> Output {
        self.json(&words(line))
    }

    /// Lets scripts and stand-ins find `delegate` on PATH.
    pub fn install(&self) {
        symlink(env!("CARGO_BIN_EXE_delegate"), self.bin.join("delegate")).unwrap();
    }

    /// The same command several times at once.
    pub fn race(&self, times: usize, line: &str) -> Vec<Output> {
        let started: Vec<Process> = (0..times).map(|_| self.start(&words(line))).collect();
        started.into_iter().map(Process::wait).collect()
    }
}

/// A command line with no quoting.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
