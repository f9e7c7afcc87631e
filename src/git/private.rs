//! A private git directory for a worktree, for as long as a confined agent works there.
//!
//! A linked worktree shares refs, config, hooks and objects with the user, and no rule of the kernel can let a commit
//! through and keep those safe. So the agent gets a replica that it may do anything to. Afterwards we take its commits
//! in, and the worktree is a plain linked one again. Our own git never uses the replica's settings.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use super::command::Git;
use super::intake::{Intake, UPSTREAM, is_no_link};
use super::refs::kept_stashes;
use super::replica::{FORMAT_KEYS, PER_WORKTREE, copy, is_state, quoted};
use super::{Registration, Replica, Repo, Result, push_lock};
use crate::files::{Stamp, entries, remove, replace_whole, walk};
use crate::host::resolve_existing;
use crate::model::{GitDirs, path_of};
use crate::prelude::*;
use crate::sandbox::{Enclosure, Rules};
use crate::text::sha256_hex;

/// In the worktree's real git directory, so that the user's `includeIf` sections match it too.
const FOLDER: &str = "private.git";
/// Beside it, while it is in use.
const NOTE: &str = "private.json";
/// There too, where the agent cannot add to it.
const BORROWED: &str = "borrowed.json";

/// From the replica's shared part to the user's. The project may be moved during the run.
const TO_COMMON_DIR: &str = "../../../..";
const OWN_SETTINGS: &str =
    "[core]\n\tbare = false\n\tfsmonitor = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// How the replica was when it was made. Most turns leave it so, and then no git need run.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Note {
    index: Option<Stamp>,
    rest: String,
}

impl Note {
    fn of(private: &Path) -> Self {
        let rest = entries(private).filter(|entry| entry.file_name() != "index").flat_map(|entry| walk(&entry.path()));
        let files = rest.flatten().filter(|file| !file.is_dir());
        let stamps = BTreeSet::from_iter(files.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
        Self { index: Stamp::at(&private.join("index")), rest: sha256_hex(format!("{stamps:?}").as_bytes()) }
    }
}

pub(super) fn dir_in(git_dir: &Path) -> PathBuf {
    git_dir.join(FOLDER)
}

/// The git directory that `found` stands in for, or else itself.
pub(super) fn real_dir(found: PathBuf) -> PathBuf {
    found
        .parent()
        .filter(|real| found.ends_with(FOLDER) && real.join(NOTE).exists())
        .map(Path::to_owned)
        .unwrap_or(found)
}

impl Repo {
    pub(super) fn has_private_dir(&self) -> bool {
        self.git_dir != self.common_dir && self.git_dir.join(NOTE).exists()
    }

    /// The folders that a commit in this working tree writes to.
    pub fn written_by_commits(&self) -> Vec<PathBuf> {
        if self.has_private_dir() { vec![dir_in(&self.git_dir)] } else { self.dirs().written_by_commits() }
    }

    /// Notes what this worktree uses of the user's checkout, which a sandbox must therefore not hide.
    pub fn note_borrowed(&self, paths: &[PathBuf]) -> io::Result<()> {
        let names = Vec::from_iter(paths.iter().filter_map(|path| path.to_str()));
        if names.is_empty() { Ok(()) } else { fs::write(self.git_dir.join(BORROWED), json!(names).to_string()) }
    }

    /// What the worktree `name` of this repository uses of it.
    pub fn borrowed_by(&self, name: &str) -> Vec<PathBuf> {
        let noted = fs::read(self.common_dir.join("worktrees").join(name).join(BORROWED)).unwrap_or_default();
        [json::from_slice(&noted).unwrap_or_default(), self.object_stores(), vec![self.common_dir.clone()]].concat()
    }

    /// The worktrees of this repository and of its submodules that lie at or under `workspace`.
    fn worktrees_in(&self, workspace: &Path) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for repo in [self.clone()].into_iter().chain(self.submodules()?) {
            let inside = repo.registrations().into_iter().filter(|linked| linked.worktree.starts_with(workspace));
            found.extend(inside.map(|Registration { dir, worktree }| {
                Self::from(&GitDirs { root: worktree, git_dir: dir, common_dir: repo.common_dir.clone() })
            }));
        }
        Ok(found)
    }

    /// Gives each worktree in `workspace` a private git directory, and says where those are. With a `wrapper`, only
    /// that can push from them.
    pub fn make_private(&self, workspace: &Path, branch: &str, wrapper: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut worktrees = self.worktrees_in(workspace)?;
        worktrees.retain(|worktree| Self::at(&worktree.root).is_some_and(|found| found.git_dir == worktree.git_dir));
        for worktree in worktrees.iter().filter(|worktree| !worktree.has_private_dir()) {
            worktree.write_replica(branch, wrapper)?;
        }
        Ok(worktrees.iter().map(|worktree| dir_in(&worktree.git_dir)).collect())
    }

    fn write_replica(&self, branch: &str, wrapper: Option<&Path>) -> Result<()> {
        let (private, format) = (dir_in(&self.git_dir), git2::Config::open(&self.common_dir.join("config")).ok());
        clear(&private)?;
        let setting = |key: &&str| {
            let (section, name) = key.split_once('.')?;
            Some(format!("[{section}]\n\t{name} = {}\n", format.as_ref()?.get_string(key).ok()?))
        };
        let mut config: String = FORMAT_KEYS.iter().chain(&["extensions.worktreeconfig"]).filter_map(setting).collect();
        config += &format!("[include]\n\tpath = {TO_COMMON_DIR}/config\n{OWN_SETTINGS}");
        let upstream = [
            b"[includeIf ",
            &*quoted(format!("onbranch:{branch}").as_bytes()),
            b"]\n\tpath = ../../",
            UPSTREAM.as_bytes(),
            b"\n",
        ]
        .concat();
        let config = [config.into_bytes(), upstream, wrapper.map(push_lock::lock).unwrap_or_default()].concat();
        Replica { source: self.clone(), config }.write(private.clone())?;
        copy(&self.git_dir.join("config.worktree"), &private.join("config.worktree"), &|_| true)?;
        let is_in_use =
            |hook: &Path| hook.extension().is_none_or(|extension| extension != "sample") && Enclosure::may_read(hook);
        copy(&self.common_dir.join("hooks"), &private.join("common/hooks"), &is_in_use)?;
        link_submodules(&self.git_dir.join("modules"), &private.join("modules"))?;
        // LFS understands only the absolute path, which is there already.
        let alternates = private.join("common/objects/info/alternates");
        fs::write(
            &alternates,
            [format!("../{TO_COMMON_DIR}/objects\n").into_bytes(), fs::read(&alternates)?].concat(),
        )?;
        for stash in self.kept_stashes_of(branch)? {
            let subject = self.git(&["log", "-1", "--no-show-signature", "--format=%s", &stash, "--"]).line()?;
            let store = [
                "update-ref",
                "--create-reflog",
                "-m",
                if subject.is_empty() { "WIP" } else { &subject },
                "refs/stash",
                &stash,
            ];
            Git::new(&private, &store).env("GIT_DIR", &private).run()?;
        }
        replace_whole(&self.git_dir.join(NOTE), &serde_json::to_vec(&Note::of(&private)).map_err(io::Error::from)?)?;
        Ok(point(&self.root, &private)?)
    }

    /// Undoes [`Repo::make_private`], keeping what was done there. `branch` is the run's, and `rules` are for git in the
    /// replicas. Gives warnings.
    pub fn end_private(
        &self,
        workspace: &Path,
        branch: &str,
        rules: &dyn Fn() -> Option<Rules>,
    ) -> Result<Vec<String>> {
        let mut worktrees = self.worktrees_in(workspace)?;
        worktrees.retain(Self::has_private_dir);
        let (mut warnings, mut failed) = (Vec::new(), Vec::new());
        for worktree in &worktrees {
            match worktree.take_in(branch, rules) {
                Ok(kept) if kept.is_empty() => {}
                Ok(kept) => {
                    let stash = kept.iter().find(|name| name.starts_with(&kept_stashes(branch)));
                    let advice = stash.map(|name| format!("; to see a stash, run: git stash show -p {name}"));
                    warnings.push(format!(
                        "the agent's other commits and stashes are kept as {}{}",
                        kept.join(", "),
                        advice.unwrap_or_default()
                    ))
                }
                Err(cause) => {
                    let aside = worktree.git_dir.join(format!("unread-{}.git", Timestamp::now().as_second()));
                    let place = aside.display();
                    warnings.push(format!(
                        "the agent's commits could not be read ({cause}); its git directory is kept as {place}"
                    ));
                    failed.push((dir_in(&worktree.git_dir), aside));
                }
            }
        }
        // A submodule may have been moved, and is then not where it is registered.
        let moved = worktrees.first().filter(|_| worktrees.len() > 1).and_then(|top| top.submodules().ok());
        for worktree in worktrees.iter().chain(moved.iter().flatten()) {
            let pointer = fs::read(worktree.root.join(".git")).unwrap_or_default();
            let named = path_of(pointer.trim_ascii_end().strip_prefix(b"gitdir: ").unwrap_or_default());
            if resolve_existing(&worktree.root.join(named)).ends_with(FOLDER) {
                point(&worktree.root, &worktree.git_dir)?;
            }
        }
        failed.iter().for_each(|(private, aside)| _ = fs::rename(private, aside));
        for worktree in &worktrees {
            // Our git, which captures the work next, may write there but not make it.
            let attributes = worktree.root.join(".gitattributes");
            if attributes.is_file() && fs::read_to_string(attributes).is_ok_and(|rules| rules.contains("filter=lfs")) {
                fs::create_dir_all(worktree.common_dir.join("lfs"))?;
            }
            remove(&worktree.git_dir.join(NOTE))?;
            clear(&dir_in(&worktree.git_dir))?;
        }
        Ok(warnings)
    }

    /// Gives the refs that it made for commits which nothing else reaches.
    fn take_in(&self, branch: &str, rules: &dyn Fn() -> Option<Rules>) -> Result<Vec<String>> {
        let private = dir_in(&self.git_dir);
        let (then, now) =
            (json::from_slice::<Note>(&fs::read(self.git_dir.join(NOTE))?).unwrap_or_default(), Note::of(&private));
        let (mut kept, mut state) = (Vec::new(), vec![PathBuf::from("index")]);
        if now == then {
            return Ok(kept);
        }
        if now.rest != then.rest {
            // The worktree of a submodule that was removed is gone.
            let real =
                if self.root.is_dir() { self.clone() } else { Self { root: self.git_dir.clone(), ..self.clone() } };
            kept = Intake { real: &real, private: &private, rules: rules() }.commits(branch)?;
            let names =
                [&self.git_dir, &private].into_iter().flat_map(|dir| entries(dir)).map(|entry| entry.file_name());
            state = names.filter(|name| is_state(name) && name != "HEAD").map(PathBuf::from).collect();
            state.extend(PER_WORKTREE.iter().filter(|name| !name.starts_with("ref")).map(PathBuf::from));
            // After a shallow fetch, the log may name commits that have no parents here.
            let depth = |dir: &Path| Stamp::at(&dir.join("shallow")).map(|stamp| stamp.size);
            if depth(&private.join("common")) != depth(&self.common_dir) {
                state.retain(|name| !name.starts_with("logs"));
            }
        }
        for name in state {
            let (from, to) = (private.join(&name), self.git_dir.join(&name));
            // If we are killed in between, the note is still there, and this is done again.
            remove(&to)?;
            copy(&from, &to, &is_no_link)?;
        }
        Ok(kept)
    }
}

fn point(worktree: &Path, git_dir: &Path) -> io::Result<()> {
    replace_whole(&worktree.join(".git"), &[b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat())
}

/// Repeats the links of [`Repo::link_submodule`], to each submodule's own replica.
fn link_submodules(from: &Path, to: &Path) -> io::Result<()> {
    for entry in entries(from) {
        let (from, place) = (entry.path(), to.join(entry.file_name()));
        if from.is_symlink() && !to.is_symlink() {
            fs::create_dir_all(to).and_then(|()| symlink(dir_in(&resolve_existing(&from)), place))?;
        } else if !from.join("HEAD").exists() && !to.is_symlink() {
            link_submodules(&from, &place)?;
        }
    }
    Ok(())
}

/// The clones of submodules that the agent checked out stay, since their working trees point there.
fn clear(folder: &Path) -> io::Result<()> {
    for entry in entries(folder) {
        let is_among_clones = !folder.ends_with(FOLDER) || entry.file_name() == "modules";
        if !is_among_clones || !entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        } else if !entry.path().join("HEAD").exists() {
            clear(&entry.path())?;
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}
