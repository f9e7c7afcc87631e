//! Merges a chain's changes into a checkout.

use clap::Args;
use schemars::JsonSchema;

use super::changes::gaps_in;
use super::locked_checkout::{Access, LockedCheckout};
use super::worktrees::owner_of;
use super::{Applied, Conflict, Project, Target, landing};
use crate::host::{normalise, resolve_existing};
use crate::model::ChangeSummary;
use crate::model::{Action, Delta, Presence, RepoPath, Source};
use crate::prelude::*;
use crate::store::{Chain, Run};
use crate::text::{count, some_of};
use crate::workspace::apply::MergePlan;
use crate::workspace::changeset::Changeset;

#[derive(Debug, Default, Args, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[command(about = None, long_about = None)]
pub struct ApplyOptions {
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub check: bool,
    /// Write conflict markers, instead of refusing
    #[arg(long)]
    pub conflicts: bool,
    /// Also commit the agent's change, and nothing else
    #[arg(long)]
    pub commit: bool,
    /// Put it on this new branch instead, and touch no working file
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The message of the commit. By default, the agent's own, or the start of the task
    #[arg(long, short, allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Then remove the worktrees of the other runs of its fan-out
    #[arg(long)]
    pub discard_others: bool,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    pub paths: Option<Vec<PathBuf>>,
}

impl ApplyOptions {
    fn check_combination(&self) -> Result<()> {
        let commits = self.commit || self.branch.is_some();
        let clashes = [
            (self.commit && self.branch.is_some(), "--branch makes a commit of its own, so it takes no --commit"),
            (
                commits && self.conflicts,
                "conflict markers cannot be committed, so --conflicts takes no --commit or --branch",
            ),
            (!commits && self.message.is_some(), "--message is for --commit or --branch"),
            (self.message.as_ref().is_some_and(|text| text.trim().is_empty()), "--message is empty"),
        ];
        match clashes.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, message)) => Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop that option.")),
            None => Ok(()),
        }
    }
}

impl Project {
    pub fn apply(&self, target: Target, options: &ApplyOptions) -> Result<Applied> {
        let winner = options.discard_others.then(|| self.contestant(target)).transpose()?;
        let mut applied = self.apply_one(target, options)?;
        if let Some(winner) = winner.filter(|_| !options.check) {
            self.discard_others(&winner, &mut applied)?;
        }
        Ok(applied)
    }

    fn apply_one(&self, target: Target, options: &ApplyOptions) -> Result<Applied> {
        options.check_combination()?;
        if (options.commit || options.branch.is_some()) && self.confining_run().is_some() {
            return Err(err!(
                EscalationRefused,
                "a commit would run hooks and a signing program outside this run's sandbox"
            )
            .hint("Apply it without --commit and --branch, and commit it with git."));
        }
        let access = if options.check || options.branch.is_some() { Access::Read } else { Access::Write };
        let mut locked = self.lock_checkout(target, access, Code::ApplyFailed)?;
        if let Some(base) = super::fix::lacking_base(&locked.chain, &locked.source).filter(|_| options.branch.is_none())
        {
            let run = locked.chain.author();
            return Err(err!(
                ApplyConflict,
                "{} is a fix to {base:.12}, which is not checked out, so nothing was changed",
                run.alias()
            )
            .hint("Check out the branch that was reviewed, and apply it there.")
            .hint(format!("Or put it on a new branch: {} --branch NAME", run.command("apply"))));
        }
        let changeset = self.changeset_of(&locked.chain, &locked.source)?;
        let selection =
            self.select_paths(options.paths.as_deref().unwrap_or_default(), &changeset, locked.chain.author())?;
        let is_within =
            |file: &RepoPath| selection.is_empty() || selection.iter().any(|path| file.as_ref().starts_with(path));
        let selected = |delta: &Delta| is_within(&delta.path) || is_within(delta.old_path());

        let mut applied = match &options.branch {
            Some(name) => landing::on_branch(&locked, &changeset, &selected, name, options)?,
            None => self.apply_to_files(&mut locked, &changeset, &selected, options)?,
        };
        let gaps = gaps_in(&locked.chain, &changeset.without_diff());
        // With paths, only those were asked for.
        if selection.is_empty() {
            applied.note_gaps(gaps, Code::ApplyIncomplete);
        } else {
            applied.complete &= gaps.is_empty();
            applied.warnings.extend(gaps);
        }
        let LockedCheckout { chain, source, .. } = &mut locked;
        applied
            .warnings
            .extend(doubt_about(chain).into_iter().chain(dependencies_left_out(chain)).chain(discarded_work(chain)));
        if options.branch.is_some() && !applied.noop && !options.check {
            chain.state.branch_tip.clone_from(&applied.commit);
            chain.save()?;
        }
        if applied.complete && !options.check {
            chain.state.commit = applied.commit.clone().or(chain.state.commit.take());
            self.note_applied(chain, source)?;
            self.suggest_removal(chain, &mut applied);
        }
        Ok(Applied { check: options.check, ..applied })
    }

    fn apply_to_files(
        &self,
        locked: &mut LockedCheckout,
        changeset: &Changeset,
        selected: &dyn Fn(&Delta) -> bool,
        options: &ApplyOptions,
    ) -> Result<Applied> {
        let (last, began) = (locked.chain.author().clone(), locked.chain.first().manifest.started_at);
        let plan_for = |selected: &dyn Fn(&Delta) -> bool| {
            MergePlan::to_apply(changeset, selected, last.alias(), began)
                .context(Code::ApplyFailed, "cannot work out the merge, so no file was changed")
        };
        let plan = plan_for(selected)?;
        let leaves_some = options.paths.is_some() && plan_for(&|delta| !selected(delta))?.pending().next().is_some();
        let mut applied = Applied::by(&plan, &last);
        if !applied.conflicts.is_empty() && !options.conflicts {
            return Err(refusal(&last, &plan, applied.conflicts));
        }
        let (alias, mut files) = (last.alias(), count(applied.written.len() + applied.deleted.len(), "file"));
        if locked.source.root != self.source.root {
            files += &format!(" in {}", locked.source.root.display());
        }
        applied.message = match (options.check, plan.is_empty(), applied.conflicts.len()) {
            (_, true, 0) if locked.has_finished_earlier => {
                format!("finished the apply of {alias}, which had been interrupted")
            }
            (_, true, 0) if changeset.is_empty() => format!("nothing to do: {alias} changed nothing"),
            (_, true, 0) => format!("nothing to do: {alias} is already applied"),
            (true, _, 0) => format!("{alias} would apply cleanly, to {files}"),
            (false, _, 0) => format!("applied {alias} to {files}; nothing is committed"),
            (true, _, left) => format!("{alias} would apply with {} to resolve", count(left, "conflict")),
            (false, _, left) => format!("applied {alias}, with {} to resolve", count(left, "conflict")),
        };
        applied.complete = applied.conflicts.is_empty() && !leaves_some;
        applied.error = (!applied.conflicts.is_empty()).then_some(Code::ApplyConflict);
        let ignored: Vec<&RepoPath> =
            plan.merge.written().map(|(path, _)| path).filter(|path| changeset.is_ignored(path)).collect();
        if !ignored.is_empty() && !options.commit {
            applied
                .warnings
                .push(format!("git ignores these, so `git status` will not show them: {}", some_of(&ignored, 10)));
        }
        let problems = match options {
            ApplyOptions { commit: true, .. } => {
                landing::on_head(locked, changeset, selected, &plan, options, &mut applied)?
            }
            ApplyOptions { check: true, .. } => Vec::new(),
            _ => locked.write(Action::Apply, &plan, &changeset.bench)?,
        };
        applied.note_gaps(problems, Code::ApplyIncomplete);
        Ok(applied)
    }

    fn note_applied(&self, chain: &mut Chain, source: &Source) -> Result<()> {
        let spec = chain.author().spec();
        let elsewhere = Some(source.root.clone()).filter(|root| *root != spec.source.root);
        // Work that only goes into another run's workspace has not come back to the user.
        let is_a_workspace = self.parent.is_some() || owner_of(&source.root).is_some();
        if elsewhere.is_some() && source.root != spec.checkout.root && is_a_workspace {
            return Ok(());
        }
        (chain.state.is_applied, chain.state.applied_elsewhere) = (true, elsewhere);
        chain.save()
    }

    /// Unless the worktree still has something that no run made.
    fn suggest_removal(&self, chain: &Chain, applied: &mut Applied) {
        if chain.author().worktree_presence() != Some(Presence::Present) {
            return;
        }
        let audit = self.on_disk(chain).and_then(|on_disk| self.audit_as(&on_disk, true));
        match audit.map(|audit| audit.unsaved).unwrap_or_default().as_slice() {
            [] => applied.next_actions.push(chain.author().command("worktree remove")),
            names => {
                let (names, verify) = (some_of(names, 10), chain.author().command("verify"));
                applied.warnings.push(format!(
                    "edits made in the worktree since its last run were left out: {names}; `{verify}` takes them in"
                ));
            }
        }
    }

    /// The paths from the checkout's root. Each must have a change.
    fn select_paths(&self, paths: &[PathBuf], changeset: &Changeset, last: &Run) -> Result<Vec<PathBuf>> {
        let select = |path: &PathBuf| {
            let selected = from_root(path, &self.source);
            if changeset
                .files
                .keys()
                .chain(changeset.submodules.keys())
                .any(|file| file.as_ref().starts_with(&selected))
            {
                return Ok(selected);
            }
            Err(err!(UnknownPath, "{} changed no file or folder named {}", last.alias(), path.display())
                .hint(format!("{} --stat", last.command("diff"))))
        };
        paths.iter().map(select).collect()
    }
}

/// Says so if the run that left the work as it is did not succeed.
fn doubt_about(chain: &Chain) -> Option<String> {
    // In place, a later check may have passed by edits of the user's, which are no part of the change.
    let speaks_for_it = |run: &&Run| {
        let is_mistyped_check = run.spec().is_check_only && run.check().is_some_and(|check| check.could_not_start);
        run.changes().is_some()
            && !is_mistyped_check
            && (run.spec().worktree().is_some() || !run.spec().is_check_only || run.failure().is_some())
    };
    let run = chain.runs.iter().rev().find(speaks_for_it)?;
    let how = match (run.failure()?, &run.spec().verify, run.check()) {
        (_, _, Some(check)) if check.could_not_start => "was not checked, as its check could not start".to_owned(),
        (_, _, Some(check)) if check.exit_code != Some(0) => "failed its check".to_owned(),
        (failure, Some(_), None) => format!("ended with {}, before its check", failure.error.code),
        (failure, ..) => format!("ended with {}", failure.error.code),
    };
    let author = if run.spec().is_check_only { chain.author() } else { run };
    Some(format!("this is the work as {} left it, which {how}", author.alias()))
}

fn discarded_work(chain: &Chain) -> Option<String> {
    let files = &chain.runs.iter().rev().find_map(Run::changes)?.discarded;
    let undo = chain.author().command("undo");
    (!files.is_empty())
        .then(|| format!("{}: {}; this brings it back: {undo}", ChangeSummary::DISCARDED, some_of(files, 10)))
}

fn dependencies_left_out(chain: &Chain) -> Option<String> {
    let edited = &chain.runs.iter().rev().find_map(Run::changes)?.edited_dependencies;
    (!edited.is_empty()).then(|| format!("these edits to dependencies are left out: {}", some_of(edited, 10)))
}

fn refusal(last: &Run, plan: &MergePlan, mut conflicts: Vec<Conflict>) -> Error {
    conflicts.iter_mut().for_each(|conflict| conflict.marked = false);
    let reasons: String =
        plan.merge.conflicts.iter().take(20).map(|(path, kind)| format!("\n  {path}: {}", kind.explain())).collect();
    let files = count(conflicts.len(), "file");
    err!(ApplyConflict, "{} conflicts with your tree in {files}, so no file was changed{reasons}", last.alias())
        .hint(format!("To get conflict markers: {} --conflicts", last.command("apply")))
        .hint(format!("To take some files only: {} -- PATH...", last.command("apply")))
        .detail("paths", conflicts.iter().map(|conflict| conflict.path.as_str()).collect::<Vec<_>>())
        .detail("conflicts", json!(conflicts))
}

/// As in git, a path starts from the folder that the user is in.
fn from_root(path: &Path, source: &Source) -> PathBuf {
    if path.is_absolute() {
        let parts = path.parent().zip(path.file_name());
        let real = parts.map_or_else(|| path.to_owned(), |(folder, name)| resolve_existing(folder).join(name));
        return real.strip_prefix(&source.root).unwrap_or(&real).to_owned();
    }
    normalise(&source.started_in.join(path))
}
