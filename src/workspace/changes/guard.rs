//! Keeps the user's uncommitted changes out of an agent's commits while it works, since a push cannot be taken back.
//!
//! Each commit is made again at once, by `post-commit`, which `--no-verify` does not skip. `pre-push` refuses what got past.
//! Both run inside the agent's sandbox.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::ExitCode;

use super::Baseline;
use super::history::{copies_among, origins};
use super::rewrite::{LeftOut, Origins, Rewrite, UsersFiles};
use crate::files::remove;
use crate::git::{self, AgentHook, ObjectStore, Repo};
use crate::log;
use crate::prelude::*;
use crate::text::some_of;

const AFTER_COMMIT: &str = "post-commit";
const BEFORE_PUSH: &str = "pre-push";
/// A line for each commit that was made again. In capitals, it comes back from a private git directory.
const REPORTS: &str = "DELEGATE_LEFT_OUT";
const LONGEST_REPORTS: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Guard {
    users: UsersFiles,
    /// Where their content is.
    objects: PathBuf,
}

impl Baseline {
    /// Call before each turn.
    pub fn guard_commits(&self) -> git::Result<()> {
        if self.guarded_objects().is_none() {
            return Ok(());
        }
        let (mut guards, top) = (Vec::new(), &self.repo);
        let submodules = self.at_start.submodules.keys();
        let inner = submodules.filter_map(|folder| Some((folder.join(b"").0, top.related(&top.root.join(folder))?)));
        for (prefix, repo) in [(Vec::new(), top.clone())].into_iter().chain(inner) {
            if let Some(users) = self.users_files(&prefix).filter(|users| !users.uncommitted.is_empty()) {
                let guard = Guard { users, objects: self.store.objects() };
                guards.push((repo, serde_json::to_vec(&guard).map_err(io::Error::from)?));
            }
        }
        top.write_agent_hooks(&guards, &[AFTER_COMMIT, BEFORE_PUSH])
    }

    /// What the guard must be able to read, if there is one. It holds only versions of the worktree's own files.
    pub fn guarded_objects(&self) -> Option<PathBuf> {
        (self.scope.branch.is_some() && !self.carried().is_empty()).then(|| self.store.objects())
    }
}

pub(super) fn take_reports(repo: &Repo) -> Vec<LeftOut> {
    let (path, mut lines) = (repo.git_dir.join(REPORTS), Vec::new());
    if path.is_file() {
        let _ = File::open(&path).and_then(|file| file.take(LONGEST_REPORTS).read_to_end(&mut lines));
        let _ = remove(&path);
    }
    lines.split(|&byte| byte == b'\n').filter_map(|line| json::from_slice(line).ok()).collect()
}

/// Does our part of `hook`, and then becomes the project's own hook of that name.
pub fn serve_hook(hook: &AgentHook, args: &[OsString]) -> ExitCode {
    let mut input = None;
    let guarded = match hook.name() {
        // The commit is made either way, and a push will be refused.
        AFTER_COMMIT => with_guard(hook, clean_commit).map(|()| true).or(Ok(true)),
        BEFORE_PUSH => io::read_to_string(io::stdin())
            .map_err(git::GitError::from)
            .and_then(|refs| with_guard(hook, |repo, store, users| may_push(repo, store, users, input.insert(refs)))),
        _ => Ok(true),
    };
    match guarded.and_then(|is_allowed| if is_allowed { hook.hand_on(args, input).map(|()| true) } else { Ok(false) }) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(cause) => {
            log::notice(&format!("the {} hook failed: {cause}", hook.name()));
            ExitCode::FAILURE
        }
    }
}

fn with_guard<T>(
    hook: &AgentHook,
    work: impl FnOnce(&Repo, &ObjectStore, &UsersFiles) -> git::Result<T>,
) -> git::Result<T> {
    let Guard { users, objects } = json::from_slice(&hook.note()?).map_err(io::Error::from)?;
    let (repo, folder) = (hook.repo()?, tempfile::tempdir()?);
    work(&repo, &ObjectStore::on_top_of(&objects, &repo, folder.path())?, &users)
}

fn clean_commit(repo: &Repo, store: &ObjectStore, users: &UsersFiles) -> git::Result<()> {
    // The next step of a rebase needs the files as this one left them.
    if repo.unfinished_operation().is_some() {
        return Ok(());
    }
    let mut rewrite = Rewrite::new(repo, store, users)?;
    rewrite.origins = origins_in("HEAD", repo, store, users)?;
    let (Some(commit), left_out) = (rewrite.clean_ref("HEAD")?, rewrite.left_out) else { return Ok(()) };
    if left_out.files.is_empty() {
        return Ok(());
    }
    log::notice(&format!(
        "this commit was made again, as {commit}, without the user's uncommitted changes to {}. Leave those uncommitted.",
        some_of(&Vec::from_iter(&left_out.files), 10)
    ));
    if !left_out.inseparable.is_empty() {
        log::notice(&format!(
            "your edits to {} are bound up with those, so they stay uncommitted too. The user still gets them.",
            some_of(&Vec::from_iter(&left_out.inseparable), 10)
        ));
    }
    let mut reports = File::options().create(true).append(true).open(repo.git_dir.join(REPORTS))?;
    Ok(writeln!(reports, "{}", json!(left_out))?)
}

/// Each line of `refs` has a local ref and its commit first.
fn may_push(repo: &Repo, store: &ObjectStore, users: &UsersFiles, refs: &str) -> git::Result<bool> {
    let mut rewrite = Rewrite::new(repo, store, users)?;
    for pushed in BTreeSet::from_iter(refs.lines().filter_map(|line| line.rsplit(' ').nth(2))) {
        // A deletion has none.
        if let Some(commit) = repo.commit_named(pushed)? {
            rewrite.origins = origins_in(&commit, repo, store, users)?;
            rewrite.remake(pushed, &commit)?;
        }
    }
    let files = Vec::from_iter(&rewrite.left_out.files);
    if !files.is_empty() {
        log::notice(&format!(
            "nothing was pushed, as these commits have the user's uncommitted changes to {}. With the branch \
             checked out, `git commit --amend --no-edit` takes those out. Then push that branch.",
            some_of(&files, 10)
        ));
    }
    Ok(files.is_empty())
}

/// Which of the new files in `commit` were made from the user's.
fn origins_in(commit: &str, repo: &Repo, store: &ObjectStore, users: &UsersFiles) -> git::Result<Origins> {
    let (at_base, files) = (store.files_of(repo, &users.base)?, store.files_of(repo, commit)?);
    let versions = || users.uncommitted.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)));
    let gone = versions().filter(|(path, _)| repo.root.join(path).symlink_metadata().is_err());
    let new = files.iter().filter(|(path, _)| !at_base.contains_key(*path) && !users.uncommitted.contains_key(*path));
    let [gone, new] = [Vec::from_iter(gone), Vec::from_iter(new)]
        .map(|side| side.into_iter().map(|(path, blob)| (path.0.as_slice(), blob)));
    let deltas = store.compare(repo, gone, new)?;
    Ok(origins(&deltas, &copies_among(&deltas, versions().map(|(_, blob)| blob)), b""))
}
