//! Scripts that stand in for harnesses, and the files through which a test holds them and hears from them.

use std::fs;
use std::os::unix::fs::symlink;

use super::{Process, World, eventually, in_project, recordings, words};

/// A stand-in for codex that answers "from codex".
pub const CODEX: &str = r#"mkdir -p ~/.codex; cat >~/.codex/prompt
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"from codex"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'"#;

/// For a stand-in: `await FILE` waits for a file in claude's own folder, and gives up in the end.
pub const AWAIT: &str =
    r#"await() { n=0; until [ -e ~/.claude/$1 ]; do n=$((n + 1)); [ $n -lt 1600 ] || exit 9; sleep 0.05; done; }"#;

/// `ready` and `note` write to npm's cache, which every built-in engine may.
const PRELUDE: &str = r#"
prompt=$(listen; for word; do case $word in --prompt=*) word=${word#*all of }; cat "${word% and do as*}";; *prompt.txt) cat "$word";; esac; done)
echo "$(basename "$0") $*" >&2
hold() { until [ -e ~/.claude/go ] || [ ! -d ~ ]; do sleep 0.05; done; }
session() { printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$1"; }
ready() { echo $PPID $$ $! >~/.npm/ready.new; mv ~/.npm/ready.new ~/.npm/ready; }
play() { cat "$recordings/$1.stdout"; [ ! -e "$recordings/$1.stderr" ] || cat "$recordings/$1.stderr" >&2; }
note() { printf '%s\n' "$prompt" >~/.npm/"$1.prompt"; echo >>~/.npm/"$1.starts"; }
"#;

impl World {
    /// Its `claude` is an [`agent`](Self::agent) that has a session and answers "done".
    pub fn with_agent() -> Self {
        let world = Self::new();
        world.agent("claude", "session s-1; answer done");
        world
    }

    /// Puts a stand-in on PATH that runs `body`, a shell script with the functions of `stand-in.sh`.
    pub fn harness(&self, binary: &str, body: &str) {
        self.write(&format!("bin/{binary}.body"), body);
        let _ = symlink(in_project("tests/cli/support/stand-in.sh"), self.bin.join(binary));
    }

    /// A `claude` that reads its prompt into `$prompt` and then runs `body`.
    pub fn claude(&self, body: &str) {
        self.harness("claude", &format!("prompt=$(listen)\n{body}\n"));
    }

    /// A stand-in that prints its command line on stderr, and runs `body` with the functions of [`PRELUDE`].
    pub fn agent(&self, binary: &str, body: &str) {
        let notes = format!("(note {binary}) 2>/dev/null");
        self.harness(binary, &format!("recordings='{}'{PRELUDE}{notes}\n{body}\n", recordings().display()));
    }

    /// Waits for a stand-in to call `ready`. Gives its supervisor, itself and its latest background job.
    pub fn ready(&self) -> Vec<i32> {
        let path = self.home.join(".npm/ready");
        let pids = eventually("the harness to be ready", || fs::read_to_string(&path).ok());
        fs::remove_file(path).unwrap();
        pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The latest that a stand-in got.
    pub fn prompt(&self, binary: &str) -> String {
        self.read(format!("../home/.npm/{binary}.prompt"))
    }

    /// Of a stand-in.
    pub fn starts(&self, binary: &str) -> usize {
        fs::read_to_string(self.home.join(format!(".npm/{binary}.starts"))).map_or(0, |starts| starts.len())
    }

    /// Lets go of every stand-in that waits for `~/.claude/go`.
    pub fn release(&self) {
        self.mark("go");
    }

    /// Makes a file in claude's own folder, which a stand-in can reach in any mode.
    pub fn mark(&self, name: &str) {
        self.write(&format!("home/.claude/{name}"), "");
    }

    pub fn marks(&self, name: &str) -> Vec<String> {
        let marks = fs::read_to_string(self.home.join(".claude").join(name)).unwrap_or_default();
        marks.lines().map(str::to_owned).collect()
    }

    pub fn await_marks(&self, name: &str, count: usize) {
        eventually(name, || (self.marks(name).len() >= count).then_some(()));
    }
}

/// A world in which scripts find `delegate` on PATH.
pub fn installed() -> World {
    let world = World::with_agent();
    world.install();
    world
}

/// A stand-in that tells its version, and otherwise runs `body`.
pub fn versioned(world: &World, binary: &str, version: &str, body: &str) {
    world.harness(binary, &format!("[ \"$1\" != --version ] || {{ echo '{version}'; exit; }}\n{body}"));
}

/// Starts `--json LINE` on a claude that runs `body`, and returns once `body` has called `ready` or `hang`.
/// With `note PID`, it names a process for [`noted`]. `hold` waits for [`World::release`].
pub fn start_busy(world: &World, line: &str, body: &str) -> Process {
    // The one folder outside its workspace that a confined claude can write to.
    let ready = world.write("home/.claude/pids", "").with_file_name("ready");
    let _ = fs::remove_file(&ready);
    world.claude(&format!(
        r#"note() {{ echo "$1" >>~/.claude/pids; }}
        ready() {{ : >~/.claude/ready; }}
        hang() {{ ready; exec sleep 300; }}
        hold() {{ ready; until [ -e ~/.claude/go ]; do sleep 0.05; done; }}
        note $PPID; note $$
        {body}"#
    ));
    let launcher = world.start(&words(line));
    eventually("the harness to be ready", || ready.exists().then_some(()));
    launcher
}

/// The supervisor, the harness, and then whatever the harness noted.
pub fn noted(world: &World) -> Vec<i32> {
    world.read("../home/.claude/pids").lines().map(|pid| pid.parse().unwrap()).collect()
}
