//! Ways to compare the copy with the source, and the source with how it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{World, eventually, finish, recordings};

pub const SAFE: [&str; 3] = ["claude", "safe", "review"];
/// An edit of each common kind: staged, unstaged, untracked and ignored.
pub const DIRTY: &str = "echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; echo new >new.txt; echo key >.env";
const VIEW: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/safe_copy/view.sh");

pub fn safe_run(world: &World) -> Command {
    let mut command = world.delegate(&["--json"]);
    command.args(SAFE);
    command
}

/// What `script` prints in a safe run, errors included, and the run's envelope.
pub fn in_copy(world: &World, script: &str) -> (String, Value) {
    world.claude(&format!("answer \"$({{\n{script}\n}} 2>&1)\""));
    let done = world.json(&SAFE);
    (done.answer(), done.ok())
}

/// A stand-in's script that notes what it sees, in the harness's own folder, for [`assert_seen_is_source`].
pub fn look() -> String {
    format!("mkdir -p ~/.claude; sh '{VIEW}' copy >~/.claude/\"seen$NAME\"")
}

#[track_caller]
pub fn assert_seen_is_source(world: &World, name: &str) {
    let note = world.home.join(format!(".claude/seen{name}"));
    let copy = String::from_utf8_lossy(&fs::read(&note).unwrap()).into_owned();
    fs::remove_file(note).unwrap();
    let source = world.sh(&format!("sh '{VIEW}' source"));
    assert!(source.contains(" ./"), "no file was seen: {source}");
    let [in_copy, in_source] = [&copy, &source].map(|view| view.lines().collect::<BTreeSet<_>>());
    assert!(
        copy == source,
        "only in the copy: {:#?}\nonly in the source: {:#?}",
        in_copy.difference(&in_source).collect::<Vec<_>>(),
        in_source.difference(&in_copy).collect::<Vec<_>>(),
    );
}

/// Runs `command`, whose child must see what the source has. The child then runs `afterwards`.
#[track_caller]
pub fn assert_exact_with(world: &World, command: &mut Command, afterwards: &str) -> Value {
    world.claude(&format!("{}\n({afterwards}\n) >/dev/null 2>&1\nanswer done", look()));
    let before = Contents::of(&world.repo);
    let envelope = finish(command).ok();
    before.assert_unchanged();
    assert_seen_is_source(world, "");
    envelope
}

#[track_caller]
pub fn assert_exact(world: &World) -> Value {
    assert_exact_with(world, &mut safe_run(world), ":")
}

/// Every name and byte under a folder, `.git` included.
pub struct Contents {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Vec<u8>>,
}

impl Contents {
    pub fn of(root: &Path) -> Self {
        // Ours, the harness's, what LFS stores on any `git status`, and what a commit leaves running for a moment.
        let may_change = [".delegate", ".cache", ".claude", ".git/lfs", "maintenance.lock"];
        let (mut entries, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, kind) = (entry.path(), entry.file_type().unwrap());
                if may_change.iter().any(|name| path.ends_with(name)) {
                    continue;
                }
                folders.extend(kind.is_dir().then(|| path.clone()));
                let link = || fs::read_link(&path).map(|target| target.into_os_string().into_vec());
                let content = if kind.is_file() { fs::read(&path) } else { link() };
                entries.insert(path, content.unwrap_or_default());
            }
        }
        Self { root: root.to_owned(), entries }
    }

    #[track_caller]
    pub fn assert_unchanged(&self) {
        let (then, now) = (&self.entries, Self::of(&self.root).entries);
        let changed: BTreeSet<_> =
            then.keys().chain(now.keys()).filter(|path| then.get(*path) != now.get(*path)).collect();
        assert!(changed.is_empty(), "changed: {changed:#?}");
    }
}

/// A stand-in's script that answers as `engine` once did.
pub fn replay(engine: &str) -> String {
    format!("cat '{}/{engine}/text.stdout'", recordings().display())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

pub fn kept_copies(world: &World) -> Vec<PathBuf> {
    entries(&world.home.join(".cache/delegate/copies"))
}

#[track_caller]
pub fn assert_no_scratch_left(world: &World) {
    let left = [entries(&world.home.join(".cache/delegate/runs")), entries(&world.tmp)].concat();
    assert!(left.is_empty(), "{left:?}");
}

pub fn keep_every_copy(world: &World) {
    world.config(&json!({"safeCopy": {"keepFromFiles": 0}}));
}

/// A file that nobody touches. While it stays the same file in the kept copy, that copy is being reused.
#[derive(Debug, PartialEq)]
pub struct Anchor(u64, i64, i64);

impl Anchor {
    /// Commits the file, and runs until it is trusted: one written within the clock's last tick is not.
    pub fn cast(world: &World) -> Self {
        keep_every_copy(world);
        world.sh("echo anchor >.anchor; touch -t 200101010000 .anchor; git add .anchor; git commit -qm anchor");
        let mut last = None;
        eventually("a kept file to be trusted", || {
            world.json(&SAFE).ok();
            last.replace(Self::now(world)).filter(|previous| *previous == Self::now(world))
        })
    }

    pub fn now(world: &World) -> Self {
        let [copy] = kept_copies(world).try_into().unwrap();
        let file = copy.join("tree/.anchor").metadata().unwrap();
        Self(file.ino(), file.ctime(), file.ctime_nsec())
    }
}
