//! Merges a chain's changes into a checkout.

use std::path::Component;

use clap::Args;

use super::project::locked_chain;
use super::worktrees::owner_of;
use super::{Project, Target};
use crate::files::entries;
use crate::host::resolve_existing;
use crate::model::{ChainState, History, MIRROR_FOLDER, Presence, RepoPath, RunId, Source};
use crate::prelude::*;
use crate::store::{Chain, Dir, Run, mirror};
use crate::text::{count, some_of};
use crate::workspace::apply::{ConflictKind, Merge};
use crate::workspace::changeset::Changeset;

#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct ApplyOptions {
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub check: bool,
    /// Write conflict markers, instead of refusing
    #[arg(long)]
    pub conflicts: bool,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub alias: String,
    pub run_id: RunId,
    pub check: bool,
    /// The checkout already had all of it.
    pub noop: bool,
    /// Every change of the run is now in the checkout.
    pub complete: bool,
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    pub conflicts: Vec<Conflict>,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_actions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Conflict {
    pub path: String,
    pub reason: ConflictKind,
    /// It has conflict markers, as against being left alone.
    pub marked: bool,
}

impl Project {
    pub fn apply(&self, target: Target, options: &ApplyOptions) -> Result<Applied> {
        let mut chain = locked_chain(&self.store, &self.work_chain(target)?)?;
        let (source, last) = (self.destination(&chain)?, chain.last().clone());
        if let Some(parent) = self.confining_run() {
            parent.check_reach(&source.root)?;
        }
        let (changeset, mut warnings) = self.changes_of(&chain, &source)?;
        let selection = self.select_paths(&options.paths, &changeset, &last)?;
        let is_selected =
            |file: &RepoPath| selection.is_empty() || selection.iter().any(|path| file.as_ref().starts_with(path));

        // One apply at a time, or each would merge into files that the other is changing.
        let locked =
            self.store.section("apply").and_then(|folder| folder.lock("lock", "another apply in this project"));
        let _lock = locked.map_err(|cause| self.store.unusable(cause))?;
        let elsewhere = Some(source.root.clone()).filter(|root| *root != last.spec().source.root);
        let history =
            if chain.state.applied_elsewhere == elsewhere { chain.state.applied.clone() } else { History::new() };
        let merge = Merge::plan(&changeset, &history, is_selected, last.alias())
            .context(Code::ApplyFailed, "cannot work out the merge, so no file was changed")?;
        let conflict = |(path, &reason): (&RepoPath, _)| Conflict {
            path: path.text().into_owned(),
            reason,
            marked: options.conflicts && merge.edits.contains_key(path),
        };
        let conflicts: Vec<Conflict> = merge.conflicts.iter().map(conflict).collect();
        if !conflicts.is_empty() && !options.conflicts {
            return Err(refusal(&last, &merge, &conflicts));
        }

        let complete = warnings.is_empty() && merge.is_complete();
        if !options.check {
            let staging = staging_folder(&source.root)
                .context(Code::ApplyFailed, format!("cannot write to {}", source.root.display()))?;
            warnings.extend(left_by_interruptions(staging.path()));
            merge.write(&staging.path().join(RunId::generate().short())).context(Code::ApplyFailed, "cannot apply")?;
            // Work that only goes into another run's workspace has not come back to the user.
            let is_a_workspace = self.parent.is_some() || owner_of(&source.root).is_some();
            if elsewhere.is_none() || source.root == last.spec().checkout.root || !is_a_workspace {
                let ChainState { applied, is_applied, applied_elsewhere, .. } = &mut chain.state;
                (*applied, *is_applied, *applied_elsewhere) = (merge.history.clone(), complete, elsewhere);
                chain.save()?;
            }
        }

        let (deleted, written): (Vec<_>, Vec<_>) = merge.edits.iter().partition(|(_, edit)| edit.is_none());
        let paths = |edits: Vec<(&RepoPath, _)>| edits.iter().map(|(path, _)| path.text().into_owned()).collect();
        let (alias, mut files) = (last.alias(), count(merge.edits.len(), "file"));
        if source.root != self.source.root {
            files += &format!(" in {}", source.root.display());
        }
        let message = match (options.check, merge.edits.is_empty(), conflicts.len()) {
            (_, true, 0) if changeset.files.is_empty() => format!("nothing to do: {alias} changed nothing"),
            (_, true, 0) => format!("nothing to do: {alias} is already applied"),
            (true, _, 0) => format!("{alias} would apply cleanly, to {files}"),
            (false, _, 0) => format!("applied {alias} to {files}; nothing is staged or committed"),
            (true, _, left) => format!("{alias} would apply with {} to resolve", count(left, "conflict")),
            (false, _, left) => format!("applied {alias}, with {} to resolve", count(left, "conflict")),
        };
        let mut next_actions = Vec::new();
        if complete && !options.check && last.worktree_presence() == Some(Presence::Present) {
            match self.edits_by_hand(&chain) {
                Some(warning) => warnings.push(warning),
                None if conflicts.is_empty() => next_actions.push(last.command("worktree remove")),
                None => {}
            }
        }
        Ok(Applied {
            alias: alias.to_owned(),
            run_id: last.id().clone(),
            check: options.check,
            noop: merge.edits.is_empty() && conflicts.is_empty(),
            complete,
            written: paths(written),
            deleted: paths(deleted),
            conflicts,
            message,
            next_actions,
            warnings,
        })
    }

    /// The paths from the checkout's root. Each must have a change.
    fn select_paths(&self, paths: &[PathBuf], changeset: &Changeset, last: &Run) -> Result<Vec<PathBuf>> {
        let select = |path: &PathBuf| {
            let selected = from_root(path, &self.source);
            if changeset.files.keys().any(|file| file.as_ref().starts_with(&selected)) {
                return Ok(selected);
            }
            Err(err!(UnknownPath, "{} changed nothing at {}", last.alias(), path.display())
                .hint(format!("{} --stat", last.command("diff"))))
        };
        paths.iter().map(select).collect()
    }

    /// Says what an applied worktree still has that no run made.
    fn edits_by_hand(&self, chain: &Chain) -> Option<String> {
        let names = self.audit(chain).ok()?.unsaved;
        let folder = chain.last().spec().workspace.display();
        (!names.is_empty()).then(|| {
            format!("edits that no run made were not applied; copy them from {folder}: {}", some_of(&names, 10))
        })
    }
}

fn refusal(last: &Run, merge: &Merge, conflicts: &[Conflict]) -> Error {
    let reasons: String =
        merge.conflicts.iter().take(20).map(|(path, kind)| format!("\n  {path}: {}", kind.explain())).collect();
    let files = count(conflicts.len(), "file");
    err!(ApplyConflict, "{} conflicts with your tree in {files}, so no file was changed{reasons}", last.alias())
        .hint(format!("To get conflict markers: {} --conflicts", last.command("apply")))
        .hint(format!("To take some files only: {} -- PATH...", last.command("apply")))
        .detail("paths", conflicts.iter().map(|conflict| conflict.path.as_str()).collect::<Vec<_>>())
        .detail("conflicts", serde_json::json!(conflicts))
}

/// In the checkout, since files are put in place by renaming. `.delegate/` may be another user's.
fn staging_folder(root: &Path) -> io::Result<Dir> {
    let own = format!("{MIRROR_FOLDER}-{}", rustix::process::geteuid().as_raw());
    mirror::create(root, &["apply"]).or_else(|_| mirror::hidden_from_git(root, &own, &["apply"]))
}

/// An apply that ends removes its staging folder, so any that is there is of one that was killed.
fn left_by_interruptions(staging: &Path) -> impl Iterator<Item = String> {
    let folders = entries(staging).map(|entry| entry.path().join("old"));
    let left = folders.filter(|old| entries(old).next().is_some()).map(|old| old.display().to_string());
    left.map(|old| {
        format!("an earlier apply was interrupted; the files that it replaced are in {old} until you delete it")
    })
}

/// As in git, a path starts from the folder that the user is in.
fn from_root(path: &Path, source: &Source) -> PathBuf {
    if path.is_absolute() {
        let parts = path.parent().zip(path.file_name());
        let real = parts.map_or_else(|| path.to_owned(), |(folder, name)| resolve_existing(folder).join(name));
        return real.strip_prefix(&source.root).unwrap_or(&real).to_owned();
    }
    let mut relative = source.started_in.clone();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir || !relative.pop() {
            relative.push(part);
        }
    }
    relative
}
