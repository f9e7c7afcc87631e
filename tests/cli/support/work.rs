//! Work runs whose agent edits files, and ways to see what became of the files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Output, Process, World, eventually, finish, has, words};

pub const COMMIT: &str = "echo work >new.txt; git add new.txt; git commit -qm work";
/// A file long enough for two edits that do not touch.
pub const LONG: &str = "seq 30 >long; git add long; git commit -qm long";
/// `sub`, which has `s.txt` and a submodule `deep` with `d.txt`.
pub const SUBMODULES: &str = "git init -q ../deep; (cd ../deep; echo d >d.txt; git add .; git commit -qm d)
    git init -q ../sub; (cd ../sub; echo s >s.txt; git submodule -q add ../deep; git add .; git commit -qm s)
    git submodule -q add \"${PWD%/*}/sub\"; git submodule -q update --init --recursive; git commit -qm sub";
/// Shell functions for users and agents alike. `line N TEXT [FILE]` replaces a line.
pub const TOOLS: &str = r#"line() { f=${3:-long}; t=$(sed "$1s/.*/$2/" "$f"); printf '%s\n' "$t" >"$f"; }"#;

pub fn world_with(script: &str) -> World {
    let world = World::new();
    user(&world, script);
    world
}

pub fn user(world: &World, script: &str) -> String {
    world.sh(&format!("{TOOLS}\n{script}"))
}

/// A harness that runs `script`, and fails if that does.
pub fn claude_does(world: &World, script: &str) {
    world.claude(&format!("{TOOLS}\nset -e\n{{ :\n{script}\n}} >&2\nanswer done"));
}

pub fn launch(world: &World, script: &str, options: &[&str]) -> Output {
    claude_does(world, script);
    world.json(&[&["claude", "work", "edit"], options].concat())
}

pub const WORKTREE: [&str; 2] = ["--isolation", "worktree"];

#[track_caller]
pub fn in_worktree(world: &World, script: &str) -> Value {
    launch(world, script, &WORKTREE).ok()
}

#[track_caller]
pub fn resume(world: &World, script: &str) -> Value {
    claude_does(world, script);
    world.run("resume claude more").ok()
}

/// Starts a run that does `script` and then hangs. Gives it and its workspace, once the script is done.
pub fn hanging(world: &World, script: &str, options: &[&str]) -> (Process, PathBuf) {
    let mark = world.write("home/.claude/mark", "");
    claude_does(world, &format!("{script}\necho \"$PPID $(pwd -P)\" >~/.claude/mark; sleep 600"));
    let process = world.start(&[&["claude", "work", "edit"], options].concat());
    let path = eventually("the agent", || Some(world.read(&mark).strip_suffix('\n')?.split_once(' ')?.1.into()));
    (process, path)
}

pub fn folder(run: &Value) -> PathBuf {
    run["executionCwd"].as_str().unwrap().into()
}

/// As `M a.txt, A new.txt`.
pub fn listed(files: &Value) -> String {
    let entry = |file: &Value| format!("{} {}", file["status"].as_str().unwrap(), file["path"].as_str().unwrap());
    files.as_array().unwrap().iter().map(entry).collect::<Vec<_>>().join(", ")
}

pub fn changed(run: &Value) -> String {
    listed(&run["workSummary"]["changedFiles"])
}

/// Every file and symlink under `root`, with its kind and content.
pub fn tree(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = path.symlink_metadata().unwrap();
        let content = if path.ends_with(".git") || path.ends_with(".delegate") {
            continue;
        } else if found.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        } else if found.is_symlink() {
            format!("-> {}", path.read_link().unwrap().display())
        } else {
            let kind = if found.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
            format!("{kind} {}", fs::read(&path).unwrap().escape_ascii())
        };
        files.insert(path.strip_prefix(root).unwrap().to_owned(), content);
    }
    files
}

/// The user's index, HEAD and refs.
pub fn git_state(world: &World) -> String {
    world.sh("cksum .git/index .git/HEAD; git for-each-ref | grep -v heads/delegate/")
}

/// Puts a git on PATH that runs `before` first.
pub fn wrap_git(world: &World, before: &str) {
    let real = world.bin.join("git").canonicalize().unwrap();
    world.write("wrapper", format!("#!/bin/sh\n{before}\nexec '{}' \"$@\"\n", real.display()));
    // Copied by a child, so that no other test's fork holds it open for writing.
    world.sh("rm ../bin/git; cp ../wrapper ../bin/git; chmod +x ../bin/git");
}

/// Edits of every kind: what the user has, what the agent does, and what is then reported.
pub const EDITS: &[(&str, &str, &str)] = &[
    ("", "echo x >>a.txt; rm b.txt; mkdir -p d/e; echo n >d/e/n", "M a.txt, D b.txt, A d/e/n"),
    ("echo mine >>a.txt; mkdir u; echo u >u/u; echo s >s; git add s", "echo x >>a.txt", "M a.txt"),
    ("echo mine >>a.txt; echo u >u", "echo x >>b.txt; git add -A; git commit -qm x", "M b.txt"),
    ("", "echo x >n; git add n; git commit -qm x; git reset -q HEAD~; printf 'a\\0b' >bin", "A bin, A n"),
    (LONG, "git mv long src/moved; line 3 x src/moved", "R src/moved"),
    ("", "chmod +x a.txt; ln -s a.txt link; rm b.txt; ln -s src b.txt", "M a.txt, M b.txt, A link"),
    ("", "rm -r src a.txt; echo f >src; mkdir a.txt; echo g >a.txt/g", "D a.txt, A a.txt/g, A src, D src/c.txt"),
    ("", "mv src lib; ln -s lib src", "R lib/c.txt, A src"),
    ("", "echo 1 >'-a b'; echo 2 >'q\"*'; echo 3 >'t\tn\nl'; : >:x", "A -a b, A :x, A q\"*, A t\tn\nl"),
    ("printf 'a\\r\\nb\\r\\n' >w; git add w; git commit -qm w", "printf 'c\\r\\nd' >>w", "M w"),
    (
        "echo 'w text eol=crlf' >.gitattributes; printf 'a\\r\\n' >w; git add .; git commit -qm w",
        "printf 'b\\r\\n' >>w",
        "M w",
    ),
    ("echo u >u", "echo u >>.gitignore; echo x >>u", "M .gitignore, M u"),
    ("git update-index --assume-unchanged b.txt", "echo x >>b.txt", "M b.txt"),
    ("git update-index --assume-unchanged b.txt", "rm b.txt", "D b.txt"),
    (
        SUBMODULES,
        "echo x >>sub/deep/d.txt; cd sub; echo n >n; git add n; git commit -qm n",
        "M sub, M sub/deep/d.txt, A sub/n",
    ),
];

/// `delegate --json LINE`, killed as it is about to make the `nth` call of `syscall`. Gives whether it got that far.
pub fn killed_at(world: &World, line: &str, syscall: &str, nth: usize) -> bool {
    let (trace, inject) = (format!("trace=/^{syscall}"), format!("inject=/^{syscall}:signal=KILL:when={nth}"));
    let mut strace = world.command("strace");
    strace
        .args(["-o", "/dev/null", "-e", &trace, "-e", &inject, env!("CARGO_BIN_EXE_delegate"), "--json"])
        .args(words(line));
    finish(&mut strace).code == 137
}

pub fn can_trace(world: &World) -> bool {
    has("strace", world.succeeds("strace -o /dev/null true"))
}

/// A remote `fork`, and the options with which a worktree can push to it.
pub const FORK: &str = r#"git init -q --bare ../fork; git remote add fork "$PWD/../fork""#;
pub const WITH_FORK: [&str; 4] = ["--isolation", "worktree", "--writable", "../fork"];

pub fn pushed(world: &World) -> String {
    world.sh("git -C ../fork log -p --format=%s --all")
}
