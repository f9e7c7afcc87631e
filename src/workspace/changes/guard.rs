//! Keeps the user's uncommitted changes out of what an agent pushes, since a push cannot be taken back.
//!
//! As a push starts, the agent's commits are made again without them. One that would send any all the same is refused. This
//! runs inside the agent's sandbox.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::ExitCode;

use super::Baseline;
use super::history::{copies_among, origins};
use super::rewrite::{LeftOut, Origins, Rewrite, UsersFiles};
use crate::files::remove;
use crate::git::{self, Intercepted, ObjectStore, Repo, Stage};
use crate::host::Host;
use crate::log;
use crate::model::RepoPath;
use crate::prelude::*;
use crate::text::some_of;

/// In the baseline's folder.
const WRAPPER: &str = "git";
/// A line for each time that commits were made again. In capitals, it comes back from a private git directory.
const REPORTS: &str = "DELEGATE_LEFT_OUT";
const LONGEST_REPORTS: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Guard {
    /// The worktree's repositories by their top folders, innermost first.
    repos: Vec<(RepoPath, UsersFiles)>,
    /// Where the content of the user's files is.
    objects: RepoPath,
}

impl Baseline {
    /// Call before each turn.
    pub fn guard_pushes(&self, host: &Host) -> git::Result<()> {
        if self.read_by_guard().is_empty() {
            return Ok(());
        }
        let stored = |path: PathBuf| RepoPath(path.into_os_string().into_encoded_bytes());
        let prefixes =
            self.at_start.submodules.keys().rev().map(|folder| folder.join(b"")).chain([RepoPath(Vec::new())]);
        let repos = prefixes.filter_map(|prefix| {
            Some((stored(self.repo.root.join(&prefix).components().collect()), self.users_files(&prefix.0)?))
        });
        let note = json!(Guard { repos: repos.collect(), objects: stored(self.store.objects()) }).to_string();
        self.repo.write_wrapper(&self.store.folder().join(WRAPPER), note.as_bytes(), host)
    }

    /// Nothing, if there is no guard. The objects are only versions of the worktree's own files.
    pub fn read_by_guard(&self) -> Vec<PathBuf> {
        let is_needed = self.scope.branch.is_some() && !self.carried().is_empty();
        if is_needed { vec![self.store.objects(), self.store.folder().join(WRAPPER)] } else { Vec::new() }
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

/// The whole life of a process that the agent's `git` starts.
pub fn serve_guard(words: &[OsString]) -> ExitCode {
    let guarded =
        Intercepted::new(words).map_err(git::GitError::from).and_then(|mut command| match refusal(&mut command)? {
            Some(reason) => Ok(reason),
            None => Ok(command.go_on().map(|()| String::new())?),
        });
    log::notice(&format!("nothing was pushed: {}", guarded.unwrap_or_else(|cause| cause.to_string())));
    ExitCode::FAILURE
}

/// `None` if the command may go on.
fn refusal(command: &mut Intercepted) -> git::Result<Option<String>> {
    let Some(stage) = command.stage()? else { return Ok(None) };
    let Some(here) = command.repo() else { return Ok(None) };
    let Guard { repos, objects } = json::from_slice(&fs::read(command.note)?).map_err(io::Error::from)?;
    // It may be another checkout that the agent made, or a repository that has nothing to do with this one.
    let is_related = |(_, users): &&(RepoPath, UsersFiles)| here.commit_named(&users.base).is_ok_and(|it| it.is_some());
    let own = repos.iter().find(|(root, _)| root.as_ref() == here.root);
    let Some((_, users_here)) = own.or_else(|| repos.iter().find(is_related)) else { return Ok(None) };
    let mut all = Vec::from_iter(
        repos.iter().filter_map(|(root, users)| Some((Repo::as_agents_git_sees(root.as_ref())?, users))),
    );
    all.extend(own.is_none().then(|| (here.clone(), users_here)));

    let folder = tempfile::tempdir()?;
    let store = ObjectStore::on_top_of(objects.as_ref(), folder.path())?;
    store.borrow_from(all.iter().map(|(repo, _)| repo))?;
    let Stage::Sending(tips) = stage else { return clean_branches(&all, &store) };
    let mut rewrite = Rewrite::new(&here, &store, users_here)?;
    for commit in tips.iter().filter_map(|tip| here.commit_named(tip).transpose()) {
        let commit = commit?;
        rewrite.origins = origins_in(&commit, &here, &store, users_here)?;
        if let Some(remade) = rewrite.remake(&commit, &commit)? {
            let (files, new) = (listed(&rewrite.left_out.files), remade.new_tip);
            return Ok(Some(clean_branches(&all, &store)?.unwrap_or_else(|| {
                format!("{commit:.12} has the user's uncommitted changes to {files}. Without them it is {new:.12}, so push again, by the name of its branch")
            })));
        }
    }
    Ok(None)
}

/// Changes nothing, and says why, if an edit of the agent's would be lost from its commits.
fn clean_branches(repos: &[(Repo, &UsersFiles)], store: &ObjectStore) -> git::Result<Option<String>> {
    let (mut rewritten, mut planned) = (BTreeMap::new(), Vec::new());
    for (repo, users) in repos {
        let mut rewrite = Rewrite::new(repo, store, users)?;
        (rewrite.origins, rewrite.rewritten) = (origins_in("HEAD", repo, store, users)?, rewritten);
        rewrite.remake_refs()?;
        if !rewrite.left_out.inseparable.is_empty() {
            let files = listed(&rewrite.left_out.inseparable);
            return Ok(Some(format!(
                "your edits to {files} are bound up with the user's uncommitted changes, which are private. Leave the push to the user"
            )));
        }
        rewritten = rewrite.rewritten.clone();
        planned.push((repo, rewrite));
    }
    for (repo, mut rewrite) in planned {
        rewrite.move_refs()?;
        if !rewrite.left_out.files.is_empty() {
            log::notice(&format!(
                "your commits were made again without the user's uncommitted changes to {}. Those must stay as they are: \
                 do not commit, stash or discard them",
                listed(&rewrite.left_out.files)
            ));
            let mut reports = File::options().create(true).append(true).open(repo.git_dir.join(REPORTS))?;
            writeln!(reports, "{}", json!(rewrite.left_out))?;
        }
    }
    Ok(None)
}

fn listed(files: &BTreeSet<RepoPath>) -> String {
    some_of(&Vec::from_iter(files), 10)
}

/// Which of the new files in `commit` were made from the user's.
fn origins_in(commit: &str, repo: &Repo, store: &ObjectStore, users: &UsersFiles) -> git::Result<Origins> {
    if users.uncommitted.is_empty() || repo.commit_named(commit)?.is_none() {
        return Ok(Origins::new());
    }
    let (at_base, files) = (store.files_of(repo, &users.base)?, store.files_of(repo, commit)?);
    let versions = || users.uncommitted.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)));
    let gone = versions().filter(|(path, _)| repo.root.join(path).symlink_metadata().is_err());
    let new = files.iter().filter(|(path, _)| !at_base.contains_key(*path) && !users.uncommitted.contains_key(*path));
    let [gone, new] = [Vec::from_iter(gone), Vec::from_iter(new)]
        .map(|side| side.into_iter().map(|(path, blob)| (path.0.as_slice(), blob)));
    let deltas = store.compare(repo, gone, new)?;
    Ok(origins(&deltas, &copies_among(&deltas, versions().map(|(_, blob)| blob)), b""))
}
