//! A private git directory for a worktree, for as long as a confined agent works there.
//!
//! A linked worktree shares refs, config, hooks and objects with the user, and no rule of the kernel can let a commit
//! through and keep those safe. So the agent gets a replica that it may do anything to. Afterwards we take its commits
//! in, and the worktree is a plain linked one again. Our own git never uses the replica's settings.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use super::command::Git;
use super::commits::{FETCHED, fetched_in};
use super::refs::kept_stashes;
use super::replica::{FORMAT_KEYS, PER_WORKTREE, copy, is_state};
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
    pub fn make_private(&self, workspace: &Path, wrapper: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut worktrees = self.worktrees_in(workspace)?;
        worktrees.retain(|worktree| Self::at(&worktree.root).is_some_and(|found| found.git_dir == worktree.git_dir));
        for worktree in worktrees.iter().filter(|worktree| !worktree.has_private_dir()) {
            worktree.write_replica(wrapper)?;
        }
        Ok(worktrees.iter().map(|worktree| dir_in(&worktree.git_dir)).collect())
    }

    fn write_replica(&self, wrapper: Option<&Path>) -> io::Result<()> {
        let (private, format) = (dir_in(&self.git_dir), git2::Config::open(&self.common_dir.join("config")).ok());
        clear(&private)?;
        let setting = |key: &&str| {
            let (section, name) = key.split_once('.')?;
            Some(format!("[{section}]\n\t{name} = {}\n", format.as_ref()?.get_string(key).ok()?))
        };
        let mut config: String = FORMAT_KEYS.iter().chain(&["extensions.worktreeconfig"]).filter_map(setting).collect();
        config += &format!("[include]\n\tpath = {TO_COMMON_DIR}/config\n{OWN_SETTINGS}");
        let config = [config.into_bytes(), wrapper.map(push_lock::lock).unwrap_or_default()].concat();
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
        replace_whole(&self.git_dir.join(NOTE), &serde_json::to_vec(&Note::of(&private))?)?;
        point(&self.root, &private)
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
                    let has_stash = kept.iter().any(|name| name.starts_with(&kept_stashes(branch)));
                    let caution = if has_stash { "; a stash may have uncommitted changes of yours" } else { "" };
                    warnings
                        .push(format!("the agent's other commits and stashes are kept as {}{caution}", kept.join(", ")))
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

/// Brings a replica's commits into the real repository.
struct Intake<'a> {
    real: &'a Repo,
    private: &'a Path,
    rules: Option<Rules>,
}

impl Intake<'_> {
    fn git(&self, args: &[&str]) -> Git {
        let rules = self.rules.as_ref().map(|rules| self.real.widened(rules, ""));
        Git::new(self.private, args).env("GIT_DIR", self.private).confined(rules)
    }

    fn answer(&self, args: &[&str]) -> Result<Option<String>> {
        let (output, code) = self.git(args).run_accepting(0..=1)?;
        Ok((code == 0).then(|| String::from_utf8_lossy(output.trim_ascii_end()).into_owned()))
    }

    /// Of the user's refs, only the run's own branch ever moves.
    fn commits(&self, branch: &str) -> Result<Vec<String>> {
        let (real, own) = (self.real, format!("refs/heads/{branch}"));
        let format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname)";
        let mut listing = self.git(&["for-each-ref", format, "refs/heads", "refs/stash", "refs/tags"]).line()?;
        if listing.lines().any(|line| line.ends_with(" refs/stash")) {
            listing += &format!(
                "\n{}",
                self.git(&["log", "-g", "--skip=1", "--format=%H refs/stash", "refs/stash", "--"]).line()?
            );
        }
        let tips = Vec::from_iter(listing.lines().filter_map(|line| line.split_once(' ')));
        let asked = tips.iter().flat_map(|(tip, _)| [tip.as_bytes(), b"\n"]).flatten().copied().collect();
        let known = real.git(&["cat-file", "--batch-check=known"]).env("GIT_NO_LAZY_FETCH", "1").input(asked).line()?;
        let new_tips = tips.iter().zip(known.lines()).filter(|(_, found)| *found != "known").map(|(tip, _)| *tip);
        let head = self.answer(&["rev-parse", "--verify", "--quiet", "HEAD^{commit}"])?;
        let head_ref = self.answer(&["symbolic-ref", "--quiet", "HEAD"])?;
        self.objects()?;

        // A shallow fetch leaves commits with no parents, and one ref to those would break the user's `git gc`.
        let check_whole = |tip: &str| {
            real.git(&["rev-list", "--quiet", "--objects", "--missing=allow-promisor", tip, "--not", "--all"]).run()
        };
        let tip_of_own = tips.iter().find(|(_, name)| *name == own).map(|(tip, _)| (*tip).to_owned());
        head.iter().chain(&tip_of_own).try_for_each(|tip| check_whole(tip).map(drop))?;
        // A fetch brings tags by the hundred, which are nobody's work here.
        let is_work = |tip: &str| {
            self.git(&["rev-list", "-1", tip, "--not", "--remotes", "--"]).run().is_ok_and(|it| !it.is_empty())
        };
        let new_tips = new_tips
            .filter(|(tip, name)| (!name.starts_with("refs/tags/") || is_work(tip)) && check_whole(tip).is_ok());

        let reaches = |tip: &str, commit: &str| {
            Ok::<_, super::GitError>(real.answer(&["merge-base", "--is-ancestor", commit, tip])?.is_some())
        };
        let mut own_tip = tip_of_own.or(real.branch_tip(branch)?);
        let mut is_on_own = head_ref.as_ref() == Some(&own);
        // A branch that the agent began on top of the run's is the run's.
        if let (Some(head), Some(tip), Some(name), false) = (&head, &own_tip, &head_ref, is_on_own)
            && real.commit_named(name)?.is_none()
            && reaches(head, tip)?
        {
            (own_tip, is_on_own) = (Some(head.clone()), true);
        }
        if let Some(tip) = &own_tip {
            real.git(&["update-ref", "-m", "commit: by the agent", &own, tip]).run()?;
        }
        match &head {
            _ if is_on_own && real.is_plainly_on(branch) => {}
            _ if is_on_own => drop(real.git(&["symbolic-ref", "HEAD", &own]).run()?),
            Some(head) => drop(real.git(&["update-ref", "--no-deref", "HEAD", head]).run()?),
            None => {}
        }
        self.note_pushes()?;
        self.note_fetches()?;
        let mut kept = Vec::new();
        for (tip, name) in new_tips {
            let holders = [&head, &own_tip].into_iter().flatten().map(|holder| reaches(holder, tip));
            if !holders.collect::<Result<Vec<bool>>>()?.contains(&true) {
                let (last_step, id) = (name.rsplit('/').next().unwrap_or_default(), tip.get(..7).unwrap_or(tip));
                let is_stash = name == "refs/stash";
                let name = if is_stash {
                    format!("{}{id}", kept_stashes(branch))
                } else {
                    format!("refs/heads/{branch}.{last_step}-{id}")
                };
                real.git(&["update-ref", &name, tip]).run()?;
                kept.push(name.trim_start_matches("refs/heads/").to_owned());
            }
        }
        Ok(kept)
    }

    /// The user's refs do not follow those, and without a note the commits would pass for the agent's.
    fn note_fetches(&self) -> Result<()> {
        let fetched: String =
            fetched_in(self.private, |args| self.git(args))?.into_iter().map(|tip| tip + "\n").collect();
        if !fetched.is_empty() {
            let mut note = File::options().create(true).append(true).open(self.real.git_dir.join(FETCHED))?;
            io::Write::write_all(&mut note, fetched.as_bytes())?;
        }
        Ok(())
    }

    /// The user's view of a remote follows what the agent pushed to it, as it would at their next fetch.
    fn note_pushes(&self) -> Result<()> {
        let logs = self.private.join("common/logs");
        if !logs.join("refs/remotes").is_dir() {
            return Ok(());
        }
        let listing = self.git(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes"]).line()?;
        let was_pushed = |name: &str| {
            let log = Some(logs.join(name)).filter(|log| log.is_file()).and_then(|log| fs::read(log).ok());
            name.starts_with("refs/remotes/") && log.is_some_and(|log| log.ends_with(b"update by push\n"))
        };
        let mut pushed = listing.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| was_pushed(name));
        pushed.try_for_each(|(tip, name)| self.real.git(&["update-ref", "--no-deref", name, tip]).run().map(drop))
    }

    /// Through git, which names each by its content, so that none can pass for one of the user's.
    fn objects(&self) -> Result<()> {
        let (shared, mut loose) = (self.private.join("common"), Vec::new());
        for folder in entries(&shared.join("objects")).filter(|folder| folder.file_name().len() == 2) {
            let names = entries(&folder.path())
                .map(|file| [folder.file_name().as_bytes(), file.file_name().as_bytes()].concat());
            loose.extend(
                names
                    .filter(|name| name.iter().all(u8::is_ascii_hexdigit))
                    .flat_map(|name| [name, vec![b'\n']].concat()),
            );
        }
        if !loose.is_empty() {
            let mut pack = tempfile::tempfile_in(&self.real.git_dir)?;
            self.git(&["pack-objects", "--quiet", "--stdout", "--window=0"])
                .input(loose)
                .run_into(pack.try_clone()?)?;
            io::Seek::rewind(&mut pack)?;
            self.real.git(&["unpack-objects", "-q"]).input_file(pack).run()?;
        }
        let is_pack =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "pack") && is_no_link(path) && path.is_file();
        for pack in entries(&shared.join("objects/pack")).map(|entry| entry.path()).filter(is_pack) {
            let promised = pack.with_extension("promisor").exists().then_some("--promisor");
            self.real.git(&["index-pack", "--stdin"]).args(promised).input_file(File::open(pack)?).run()?;
        }
        let (theirs, ours) = (shared.join("lfs/objects"), self.real.common_dir.join("lfs/objects"));
        let is_new =
            |path: &Path| path.is_dir() || path.strip_prefix(&theirs).is_ok_and(|name| !ours.join(name).exists());
        Ok(copy(&theirs, &ours, &|path| is_no_link(path) && is_new(path))?)
    }
}

/// An agent's symlink must not have us copy a file that is hidden from it.
fn is_no_link(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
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
