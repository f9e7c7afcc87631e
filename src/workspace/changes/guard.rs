//! Keeps the user's uncommitted changes out of what an agent pushes, since a push cannot be taken back.
//!
//! As a push starts, the agent's commits are made again without them. One that would send any all the same is refused. This
//! runs inside the agent's sandbox.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use super::Baseline;
use super::rewrite::{Moment, Rewrite};
use super::sieve::LeftOut;
use super::users_files::UsersFiles;
use crate::files::{read_plain, remove};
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

#[derive(Serialize, Deserialize)]
struct Guard {
    /// Innermost first.
    repos: Vec<Guarded>,
    /// Where the content of the user's files is.
    objects: RepoPath,
}

/// One of the worktree's repositories.
#[derive(Serialize, Deserialize)]
struct Guarded {
    users: UsersFiles,
    /// See [`Moment::BeforePush`].
    earlier: BTreeSet<String>,
}

impl Guarded {
    fn rewrite<'a>(
        &'a self,
        repo: &'a Repo,
        store: &'a ObjectStore,
        whole_worktree: &'a UsersFiles,
        rewritten: BTreeMap<String, String>,
    ) -> git::Result<Rewrite<'a>> {
        Rewrite::new(repo, store, &self.users, whole_worktree, Moment::BeforePush { earlier: &self.earlier }, rewritten)
    }
}

impl Baseline {
    /// Call before each turn. Gives the folder of the agent's `git`, if the worktree has anything of the user's.
    pub fn guard_pushes(&self, temp: &Path, host: &Host) -> git::Result<Option<PathBuf>> {
        if self.read_by_guard().is_empty() {
            return Ok(None);
        }

        let (top, folder, mut repos) = (&self.repo, self.store.folder().join(WRAPPER), Vec::new());
        let mut held = Vec::new();
        let submodules = self.at_start.submodules.keys().rev();
        let inner = submodules.filter_map(|path| Some((path.join(b"").0, top.related(&top.root.join(path))?)));
        for (prefix, repo) in inner.chain([(Vec::new(), top.clone())]) {
            let Some(users) = self.users_files(&prefix) else { continue };
            let tips = repo.tips_without(None)?.into_iter();
            let earlier = tips.filter(|tip| !users.is_branch_of_run(&tip.name)).map(|tip| tip.commit).collect();
            repos.push(Guarded { users, earlier });
            held.push(repo);
        }
        let objects = RepoPath(self.store.objects().into_os_string().into_encoded_bytes());
        let note = json!(Guard { repos, objects }).to_string();
        git::write_wrapper(&folder, note.as_bytes(), &held, temp, host).map(|()| Some(folder))
    }

    /// Nothing, if there is no guard. The objects are only versions of the worktree's own files.
    pub fn read_by_guard(&self) -> Vec<PathBuf> {
        let is_needed = self.scope.branch.is_some() && !(self.carried().is_empty() && self.scope.excluded.is_empty());
        if is_needed { vec![self.store.objects(), self.store.folder().join(WRAPPER)] } else { Vec::new() }
    }
}

pub(super) fn take_reports(repo: &Repo) -> Vec<LeftOut> {
    let path = repo.git_dir.join(REPORTS);
    let lines = read_plain(&path).inspect(|_| _ = remove(&path)).unwrap_or_default();
    lines.lines().filter_map(|line| json::from_str(line).ok()).collect()
}

/// The whole life of a process that the agent's `git` starts.
pub fn serve_guard(words: &[OsString]) -> ExitCode {
    let reason = || {
        let mut command = Intercepted::new(words)?;
        let Some(reason) = refusal(&mut command)? else { match command.go_on()? {} };
        git::Result::Ok(reason)
    };
    log::notice(&format!("nothing was pushed: {}", reason().unwrap_or_else(|cause| cause.to_string())));
    ExitCode::FAILURE
}

/// `None` if the command may go on.
fn refusal(command: &mut Intercepted) -> git::Result<Option<String>> {
    let Some(stage) = command.stage()? else { return Ok(None) };
    let Some(here) = command.repo() else { return Ok(None) };
    let Guard { repos, objects } = json::from_slice(&fs::read(command.note)?).map_err(io::Error::from)?;
    // It may be another checkout that the agent made, or a repository that has nothing to do with this one.
    let is_related = |guarded: &&Guarded| here.commit_named(&guarded.users.base).is_ok_and(|base| base.is_some());
    let own = repos.iter().find(|guarded| guarded.users.root() == here.root);
    let guarded_here = own.or_else(|| repos.iter().find(is_related));
    let Some((guarded_here, Guarded { users: whole_worktree, .. })) = guarded_here.zip(repos.last()) else {
        return Ok(None);
    };
    let mut all = Vec::from_iter(repos.iter().filter_map(|it| Some((Repo::as_agents_git_sees(&it.users.root())?, it))));
    let is_among_them = all.iter().any(|(repo, _)| repo.git_dir == here.git_dir);
    all.extend((!is_among_them).then(|| (here.clone(), guarded_here)));

    let folder = tempfile::tempdir()?;
    let store = ObjectStore::on_top_of(objects.as_ref(), folder.path())?;
    store.borrow_from(all.iter().map(|(repo, _)| repo))?;
    let Stage::Sending(tips) = stage else { return clean_branches(&all, &store, whole_worktree) };
    let mut rewrite = guarded_here.rewrite(&here, &store, whole_worktree, BTreeMap::new())?;
    for tip in tips.iter().filter(|tip| !guarded_here.earlier.contains(*tip)) {
        let Some(commit) = here.commit_named(tip)? else { continue };
        if let Some(remade) = rewrite.remake(&commit, &commit)? {
            let (files, new) = (listed(&rewrite.left_out.files), remade.new_tip);
            return Ok(Some(clean_branches(&all, &store, whole_worktree)?.unwrap_or_else(|| {
                format!("{commit:.12} has the user's uncommitted changes to {files}. It is {new:.12} without them, and your branches have moved there. Push again")
            })));
        }
    }
    Ok(None)
}

/// Changes nothing, and says why, if an edit of the agent's would be lost from its commits.
fn clean_branches(
    repos: &[(Repo, &Guarded)],
    store: &ObjectStore,
    whole_worktree: &UsersFiles,
) -> git::Result<Option<String>> {
    let (mut rewritten, mut planned) = (BTreeMap::new(), Vec::new());
    for (repo, guarded) in repos {
        let mut rewrite = guarded.rewrite(repo, store, whole_worktree, rewritten)?;
        rewrite.remake_refs()?;
        if !rewrite.left_out.inseparable.is_empty() {
            let files = listed(&rewrite.left_out.inseparable);
            return Ok(Some(format!(
                "your edits to {files} are bound up with the user's uncommitted changes, which are private. If you do not \
                 need them, take them back in another commit. Otherwise leave the push to the user"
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
