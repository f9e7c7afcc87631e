//! Removes a worktree. Work is never lost: it is refused, or kept elsewhere with a word on where.

use super::uncommitted::is_half_staged;
use super::{Audit, Uncommitted, WorktreeOnDisk};
use crate::files::create_private_dir;
use crate::git::{self, Repo};
use crate::model::{Presence, RepoPath, path_of};
use crate::prelude::*;
use crate::text::{count, shell_path, some_of};
use crate::workspace::artifacts;
use crate::workspace::paths::stamp_within;

#[derive(Debug, Clone, Copy, Default)]
pub struct Forcing {
    pub discard_uncommitted: bool,
    pub force_branch: bool,
    pub keep_branch: bool,
    /// Cancel a run that is still going on in it.
    pub kill_live: bool,
}

#[derive(Debug, Default)]
pub struct Removal {
    pub was_integrated: bool,
    pub path_removed: bool,
    pub branch_removed: bool,
    pub discarded: Vec<RepoPath>,
    /// How to get back what was forced away, and where commits were kept.
    pub recovery: Vec<String>,
}

impl WorktreeOnDisk<'_> {
    /// The refusal, if removing it needs more force than is given.
    pub fn check_removal(&self, audit: &Audit, forcing: Forcing) -> Result<()> {
        self.guard()?;
        super::mounts::refuse_mounts(self.path)
            .context(Code::WorktreeRemoveFailed, "it holds more than its own files")?;
        let registrations = self.source.registrations();
        if let Some(nested) = registrations.iter().find(|other| {
            other.worktree != self.path && other.worktree.starts_with(self.path) && other.worktree.exists()
        }) {
            return Err(err!(DirtyWorktree, "it holds another worktree, {}", nested.worktree.display())
                .hint("Move or remove that one first, with `git worktree`."));
        }
        if !forcing.discard_uncommitted
            && registrations.iter().any(|registration| registration.worktree == self.path && registration.is_locked())
        {
            return Err(err!(WorktreeRemoveFailed, "it is locked")
                .hint(format!("git worktree unlock {}", shell_path(self.path))));
        }
        if let Some(left) = self.registration().filter(|left| audit.uncommitted.is_none() && left.holds_clones())
            && !forcing.discard_uncommitted
            && !self.provenance.is_being_removed
        {
            let message = format!("its folder is gone, but {} still has its submodules' commits", left.dir.display());
            return Err(Error::new(Code::DirtyWorktree, message));
        }
        if !audit.unsaved.is_empty() && !forcing.discard_uncommitted {
            let names: Vec<String> = audit.unsaved.iter().map(|path| path.text().into_owned()).collect();
            let message = format!("it has uncommitted work in {}: {}", count(names.len(), "file"), some_of(&names, 5));
            return Err(Error::new(Code::DirtyWorktree, message).detail("dirtyPaths", &names[..names.len().min(50)]));
        }
        if audit.commits_are_integrated() || forcing.force_branch || forcing.keep_branch {
            return Ok(());
        }
        let message = match audit.stranded.first() {
            Some((_, commit)) => format!("it has the commit {commit}, which no branch has"),
            None if audit.branch_merged => "it is on another branch, with commits that are not merged".to_owned(),
            None => format!("its branch {} has commits that are not merged", self.worktree.branch()),
        };
        Err(Error::new(Code::UnmergedBranch, message))
    }

    /// `salvage` gives a new folder for the uncommitted work that is forced away. `begin` is called once
    /// nothing can be lost any more, before anything goes.
    pub fn remove(
        &self,
        audit: &Audit,
        forcing: Forcing,
        salvage: impl FnOnce() -> io::Result<PathBuf>,
        begin: impl FnOnce(&Removal) -> Result<()>,
    ) -> Result<Removal> {
        self.check_removal(audit, forcing)?;
        let cannot_remove = format!("cannot remove {}", self.path.display());
        let mut removal = Removal {
            path_removed: self.presence() == Presence::Present,
            was_integrated: audit.uncommitted.is_some() && audit.is_integrated(),
            discarded: audit.unsaved.clone(),
            ..Removal::default()
        };
        if !audit.unsaved.is_empty() {
            removal.recovery = self
                .save(audit, salvage)
                .context(Code::WorktreeRemoveFailed, "cannot save the uncommitted files, so nothing was removed")?;
        }
        for (repo, commit) in &audit.stranded {
            let branch = format!("{}-{}", self.worktree.branch(), &commit[..commit.len().min(8)]);
            if forcing.force_branch {
                removal.recovery.push(recreate_command(repo, &branch, commit));
            } else {
                repo.create_branch(&branch, commit)
                    .context(Code::WorktreeRemoveFailed, format!("cannot keep the commit {commit}"))?;
                removal
                    .recovery
                    .push(format!("Its detached commit is kept as the branch {branch} in {}", repo.root.display()));
            }
        }
        begin(&removal)?;
        super::dispose(self.path).context(Code::WorktreeRemoveFailed, &cannot_remove)?;
        unregister_everywhere(&self.source, self.path).context(Code::WorktreeRemoveFailed, &cannot_remove)?;
        if let Some(tip) = audit.branch_tip.as_ref().filter(|_| !forcing.keep_branch) {
            let branch = self.worktree.branch();
            self.remove_branch(tip, audit, forcing, &mut removal)
                .context(Code::BranchRemoveFailed, format!("cannot delete {branch}"))?;
        }
        Ok(removal)
    }

    /// Copies away what exists nowhere else, and says where to.
    fn save(&self, audit: &Audit, salvage: impl FnOnce() -> io::Result<PathBuf>) -> git::Result<Vec<String>> {
        let files = self.files_of(&audit.unsaved)?;
        let half_staged =
            |uncommitted: &&Uncommitted| uncommitted.files.values().any(|file| is_half_staged(&file.code));
        let staged_in =
            audit.uncommitted.as_ref().filter(half_staged).map_or(&[][..], |uncommitted| &uncommitted.repos);
        if files.is_empty() && staged_in.is_empty() {
            return Ok(Vec::new());
        }
        let folder = salvage()?;
        artifacts::keep(self.path, &files, &folder)?;
        let mut notes = vec![format!("The uncommitted files are saved in {}", folder.display())];
        for inner in staged_in.iter().filter(|inner| inner.head.is_some()) {
            let (patch, beside) = (inner.repo.staged_patch()?, folder.join(&inner.folder));
            if !patch.is_empty() {
                create_private_dir(&beside)?;
                fs::write(beside.join(".git.staged.patch"), patch)?;
                notes.push(format!("What was staged is in {}", beside.join(".git.staged.patch").display()));
            }
        }
        for (inner, repo) in &audit.histories {
            let bundle = folder.join(inner).join(".git.bundle");
            repo.bundle(&bundle)?;
            notes.push(format!("The commits of {inner} come back with: git clone {}", shell_path(&bundle)));
        }
        Ok(notes)
    }

    /// For a folder that git can no longer make sense of: what in it is work is unknown, so all of it is kept.
    pub fn set_aside(&self) -> Result<Removal> {
        self.guard()?;
        let aside = self.path.with_added_extension("discarded");
        fs::rename(self.path, &aside)
            .context(Code::WorktreeRemoveFailed, format!("cannot move {}", self.path.display()))?;
        let aside = aside.display();
        let recovery = vec![format!("Its state could not be read, so it was moved to {aside} and its branch was kept")];
        Ok(Removal { path_removed: true, recovery, ..Removal::default() })
    }

    fn remove_branch(&self, tip: &str, audit: &Audit, forcing: Forcing, removal: &mut Removal) -> git::Result<()> {
        let branch = &self.worktree.branch();
        if self.source.is_checked_out(branch)? {
            removal.recovery.push(format!("The branch {branch} is checked out elsewhere, so it was kept"));
            return Ok(());
        }
        // Even a branch with no commit of its own can be all that still reaches its base.
        let is_last_holder =
            !audit.branch_merged || (self.source.is_stranded(tip, Some(branch))? && !self.source_head_reaches(tip)?);
        if is_last_holder && !forcing.force_branch {
            removal.recovery.push(format!("The branch {branch} was kept, as your HEAD does not have its commits"));
            return Ok(());
        }
        self.source.delete_branch(branch, tip)?;
        removal.branch_removed = true;
        removal.recovery.extend(is_last_holder.then(|| recreate_command(&self.source, branch, tip)));
        Ok(())
    }

    fn source_head_reaches(&self, commit: &str) -> git::Result<bool> {
        self.source
            .commit_named("HEAD")?
            .map_or(Ok(false), |head| Ok(self.source.divergence(commit, &head)?.ahead == 0))
    }

    /// The files at or under these paths.
    fn files_of(&self, paths: &[RepoPath]) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths {
            let relative = path_of(&path.0);
            match stamp_within(self.path, path) {
                Some(stamp) if stamp.is_content() => files.push(relative.to_owned()),
                Some(_) => files.extend(artifacts::list(&self.path.join(path))?.iter().map(|file| relative.join(file))),
                None => {}
            }
        }
        Ok(files)
    }
}

fn recreate_command(repo: &Repo, branch: &str, commit: &str) -> String {
    let root = shell_path(&repo.root);
    format!("Until git collects them, its commits come back with: git -C {root} branch {branch} {commit}")
}

/// Submodules are worktrees too, each registered with the source's clone of it.
pub(super) fn unregister_everywhere(source: &Repo, path: &Path) -> git::Result<()> {
    source.unregister(path)?;
    source.submodules()?.iter().try_for_each(|submodule| submodule.unregister(path))
}
