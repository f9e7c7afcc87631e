//! A throwaway world for one test: a home folder, a repository, stand-in harnesses, and the real binary.

mod needs;

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use self::needs::{can_confine, has};

/// Only a hang takes this long. No test measures speed.
const PATIENCE: Duration = Duration::from_secs(90);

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
        for folder in [&home, &repo, &bin, &tmp] {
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

    /// Puts a stand-in on PATH that runs `body`, a shell script with the functions of `stand-in.sh`.
    pub fn harness(&self, binary: &str, body: &str) {
        self.write(&format!("bin/{binary}.body"), body);
        let _ =
            symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/support/stand-in.sh"), self.bin.join(binary));
    }

    /// A `claude` that reads its prompt into `$prompt` and then runs `body`.
    pub fn claude(&self, body: &str) {
        self.harness("claude", &format!("prompt=$(cat)\n{body}\n"));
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
        let done = Process::start(self.command("/bin/sh").args(["-ec", script])).wait();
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
        Process::start(&mut self.delegate(args)).wait()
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

    /// Lets go of every stand-in that waits for `~/.claude/go`.
    pub fn release(&self) {
        self.write("home/.claude/go", "");
    }

    /// Waits until a live run's record has this answer so far, and gives its snapshot.
    pub fn await_text(&self, handle: &str, text: &str) -> Value {
        eventually(text, || Some(self.json(&["snapshot", handle]).ok()).filter(|run| run["assistantText"] == text))
    }
}

/// A command line with no quoting.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// One key of each item, as [`text`].
#[track_caller]
pub fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(|item| text(&item[key])).collect()
}

/// The [`column`] of a listing's runs, for a key that each must have as a string.
#[track_caller]
pub fn of_runs(listing: &Value, key: &str) -> Vec<String> {
    let runs = &listing["runs"];
    assert!(runs.as_array().into_iter().flatten().all(|run| run[key].is_string()), "{key} in {listing}");
    column(runs, key)
}

/// A process in a group of its own. Its output goes to files, so that no pipe of ours can block it.
pub struct Process {
    pub child: Child,
    files: [File; 2],
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), files }
    }

    pub fn wait(mut self) -> Output {
        let status = eventually("the command to end", || self.child.try_wait().unwrap());
        let [stdout, stderr] = self.files.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Output { code: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Stdout, which must be one JSON object on one line.
    #[track_caller]
    pub fn object(&self) -> Value {
        let value: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        assert!(value.is_object() && self.stdout.lines().count() == 1, "{self:?}");
        value
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        let value = self.object();
        assert!(self.code == 0 && value["ok"] == true, "{self:?}");
        value
    }

    /// The answer of a launch that succeeded.
    #[track_caller]
    pub fn answer(&self) -> String {
        self.ok()["assistantText"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn fails(&self, exit_code: i32, error: &str) -> Value {
        let value = self.object();
        assert!(
            self.code == exit_code && value["exitCode"] == exit_code && value["ok"] == false && value["error"] == error,
            "{self:?}"
        );
        value
    }
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
