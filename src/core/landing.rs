//! `apply --commit` and `apply --branch`.

use super::changes::git_rules;
use super::locked_checkout::LockedCheckout;
use super::{Applied, ApplyOptions};
use crate::git::{self, Repo};
use crate::host::normalise;
use crate::model::{Action, Delta, RepoPath};
use crate::prelude::*;
use crate::store::{Chain, Part, Run};
use crate::text::{count, gist, shell_path, shell_word, some_of};
use crate::workspace::apply::{Committable, MergePlan, Uncommittable};
use crate::workspace::changeset::Changeset;

const SUBJECT_BYTES: usize = 70;
/// Where the usual hook managers find what to run.
const HOOK_SETTINGS: [&str; 4] = [".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml"];
const UNPLANNED: &str = "cannot work out the commit, so nothing was changed";

/// Carries `plan` out and commits the same change, or does neither. Gives what could not be done to submodules.
pub fn on_head(
    locked: &mut LockedCheckout,
    changeset: &Changeset,
    selected: &dyn Fn(&Delta) -> bool,
    plan: &MergePlan,
    options: &ApplyOptions,
    applied: &mut Applied,
) -> Result<Vec<String>> {
    let (repo, last) = (repo_of(locked)?, locked.chain.author().clone());
    let has_conflicts =
        repo.tracked_files().context(Code::CommitFailed, UNPLANNED)?.iter().any(|file| file.is_in_conflict());
    if let Some(operation) = repo.unfinished_operation().or(has_conflicts.then_some("conflict")) {
        return Err(err!(CommitFailed, "git is in the middle of a {operation}, so nothing was changed")
            .hint("Finish that first, or use --branch."));
    }
    refuse_planted_hooks(&repo, &locked.chain, plan)?;
    let committable = Committable::new(changeset, selected).context(Code::CommitFailed, UNPLANNED)?;
    let committing = committable.on_head(plan, &last.spec().workspace).map_err(|cause| refusal(cause, &last))?;
    applied.warnings.extend(ignored_warning(&committable));
    applied.noop &= committing.is_empty();
    if options.check {
        applied.message += if committing.is_empty() { "" } else { "; it can be committed" };
        return Ok(Vec::new());
    }
    let problems = locked.write(Action::Apply, plan, &changeset.bench)?;
    if committing.is_empty() {
        return Ok(problems);
    }
    let message = options.message.clone().unwrap_or_else(|| summary(&locked.chain, changeset, &repo));
    match committing.commit(&message) {
        Ok(commit) => {
            applied.message =
                format!("applied {}, and committed it as {commit:.8}: {}", last.alias(), subject(&message));
            applied.commit = Some(commit);
            if !plan.is_empty() {
                locked.amend(&changeset.bench)?;
            }
            Ok(problems)
        }
        Err(cause) => {
            let rewritten = if plan.is_empty() { Vec::new() } else { locked.retract(&changeset.bench)? };
            if !rewritten.is_empty() {
                applied.message = format!("applied {}, but did not commit it: {cause}", last.alias());
                applied.warnings.push(format!(
                    "a hook rewrote {}, so the files stay; commit them with git",
                    some_of(&rewritten, 10)
                ));
                applied.error = Some(Code::CommitFailed);
                return Ok(problems);
            }
            let hint = format!("To get the files without a commit: {}", last.command("apply"));
            Err(Error::caused(Code::CommitFailed, "nothing was applied or committed", cause).hint(hint))
        }
    }
}

/// Makes the branch `name`, from the commit that the chain began at.
pub fn on_branch(
    locked: &LockedCheckout,
    changeset: &Changeset,
    selected: &dyn Fn(&Delta) -> bool,
    name: &str,
    options: &ApplyOptions,
) -> Result<Applied> {
    let (repo, last) = (repo_of(locked)?, locked.chain.author());
    let unplanned = |cause: git::GitError| Error::caused(Code::CommitFailed, UNPLANNED, cause);
    if !repo.is_branch_name(name).map_err(unplanned)? {
        return Err(
            err!(InvalidBranch, "{:?} cannot name a branch", gist(name, 80)).hint("Give a name such as fix/parser.")
        );
    }
    let (alias, base) = (last.alias(), changeset.base_commit());
    let committable = Committable::new(changeset, selected).map_err(unplanned)?;
    let tree = committable.tree_on(base, &last.spec().workspace).map_err(|cause| refusal(cause, last))?;
    let is_whole = |commit: Option<&str>| committable.has_tree(commit, &tree).map_err(unplanned);
    let mut applied = Applied { warnings: Vec::from_iter(ignored_warning(&committable)), ..Applied::nothing(last) };
    applied.complete = options.paths.is_none() && applied.warnings.is_empty();
    if is_whole(base)? {
        return Ok(Applied {
            message: format!("nothing to do: {alias} changed nothing that git would commit"),
            ..applied
        });
    }

    let existing = repo.branch_tip(name).map_err(unplanned)?;

    let is_current = existing.is_some() && is_whole(existing.as_deref())?;
    (applied.branch, applied.noop) = (Some(name.to_owned()), is_current);
    // One that is as an earlier apply left it takes what has come since.
    let is_ours = existing == locked.chain.state.branch_tip && !repo.is_checked_out(name).map_err(unplanned)?;
    if is_current {
        (applied.commit, applied.message) = (existing, format!("nothing to do: {alias} is already on {name}"));
    } else if existing.is_some() && !is_ours {
        return Err(err!(InvalidBranch, "the branch {name} exists, and has something else").hint("Give a new name."));
    } else if options.check {
        return Ok(Applied { message: format!("{alias} would go on the branch {name}"), ..applied });
    } else {
        let follows_on =
            |own: &String| options.paths.is_none() && existing.as_ref().is_none_or(|tip| repo.is_ancestor(tip, own));
        let tip = match own_commit(changeset, &repo).filter(follows_on) {
            Some(own) if is_whole(Some(&own))? => {
                applied.warnings.extend(
                    options
                        .message
                        .as_ref()
                        .map(|_| "the agent committed all of it, so --message was not needed".to_owned()),
                );
                own
            }
            own => {
                let message = options.message.clone().unwrap_or_else(|| task_subject(&locked.chain));
                let parent = own.as_deref().or(existing.as_deref()).or(base);
                committable.commit(&tree, parent, &message).context(Code::CommitFailed, "no branch was made")?
            }
        };
        let made = match &existing {
            Some(earlier) => repo.move_ref(&format!("refs/heads/{name}"), earlier, &tip, "delegate apply"),
            None => repo.create_branch(name, &tip),
        };
        made.context(Code::InvalidBranch, format!("cannot make the branch {name}"))?;
        let commits = count(repo.commits_since(base, &[&tip]).map_err(unplanned)?.len(), "commit");
        (applied.commit, applied.message) = (Some(tip), format!("put {alias} on the branch {name}, as {commits}"));
    }
    applied.next_actions = publishing(&repo, name, last);
    Ok(applied)
}

/// A hook that a confined agent wrote must not run outside its sandbox unseen.
fn refuse_planted_hooks(repo: &Repo, chain: &Chain, plan: &MergePlan) -> Result<()> {
    if git_rules(chain).is_none() {
        return Ok(());
    }
    let own_folder = repo.hooks_path().context(Code::CommitFailed, UNPLANNED)?.map(|folder| normalise(&folder));
    let places: Vec<PathBuf> = HOOK_SETTINGS.iter().map(|name| repo.root.join(name)).chain(own_folder).collect();
    let is_hook = |path: &&RepoPath| places.iter().any(|place| repo.root.join(path).starts_with(place));
    match Vec::from_iter(plan.merge.written().map(|(path, _)| path).filter(is_hook)).as_slice() {
        [] => Ok(()),
        hooks => Err(err!(
            CommitFailed,
            "nothing was changed, as the commit would run hooks that a confined agent changed: {}",
            some_of(hooks, 10)
        )
        .hint(format!("Run `{}`, read them, and then give --commit again.", chain.author().command("apply")))),
    }
}

fn repo_of(LockedCheckout { source, .. }: &LockedCheckout) -> Result<Repo> {
    source.repo.as_ref().map(Repo::from).ok_or_else(|| {
        err!(CommitFailed, "{} is not in a git repository", source.root.display()).hint("Drop --commit and --branch.")
    })
}

/// The agent's last commit, unless git has collected it.
fn own_commit(changeset: &Changeset, repo: &Repo) -> Option<String> {
    repo.commit_named(changeset.parts.last()?.own_commit.as_ref()?).ok()?
}

/// The agent's message if it made one commit, and otherwise the task, with the subject of each.
fn summary(chain: &Chain, changeset: &Changeset, repo: &Repo) -> String {
    let base = changeset.base_commit().map(|base| format!("^{base}"));
    let history =
        own_commit(changeset, repo).and_then(|own| repo.history(&Vec::from_iter(base.into_iter().chain([own]))).ok());
    let messages: Vec<String> =
        history.iter().flatten().map(|(_, commit)| String::from_utf8_lossy(&commit.message).into_owned()).collect();
    match messages.as_slice() {
        [only] if !only.trim().is_empty() => only.clone(),
        _ => messages.iter().fold(task_subject(chain) + "\n", |all, message| format!("{all}\n- {}", subject(message))),
    }
}

fn task_subject(chain: &Chain) -> String {
    let task = chain.first().record.read_text(Part::Prompt).unwrap_or_default();
    // Git may take a line that starts with this for a comment.
    let subject = subject(task.trim_start_matches(['#', ' ']));
    if subject.is_empty() { format!("Apply {}", chain.author().alias()) } else { subject }
}

fn subject(message: &str) -> String {
    gist(message.trim_start().lines().next().unwrap_or_default(), SUBJECT_BYTES)
}

fn ignored_warning(committable: &Committable) -> Option<String> {
    let ignored = committable.left_out();
    (!ignored.is_empty()).then(|| format!("git ignores these, so they are in no commit: {}", some_of(&ignored, 10)))
}

/// The commands that push the branch, and open a pull request for it.
fn publishing(repo: &Repo, name: &str, last: &Run) -> Vec<String> {
    let (remotes, preferred) = (repo.remotes().unwrap_or_default(), repo.setting("remote.pushDefault").ok().flatten());
    let usual = remotes.iter().find(|remote| *remote == "origin").or(remotes.first());
    let remote = preferred.as_ref().or(usual).map_or("origin", String::as_str);
    let worktree = last.spec().worktree().filter(|worktree| worktree.carries_changes());
    let target = worktree.and_then(|worktree| worktree.source_ref.as_ref()?.strip_prefix("refs/heads/"));
    let (root, name) = (shell_path(&repo.root), shell_word(name));
    let target = target.map(|branch| format!(" --base {}", shell_word(branch))).unwrap_or_default();
    vec![
        format!("git -C {root} push -u {} {name}", shell_word(remote)),
        format!("gh pr create --fill --head {name}{target}"),
    ]
}

fn refusal(problem: Uncommittable, last: &Run) -> Error {
    let (paths, remedy) = match &problem {
        Uncommittable::Git(_) => return Error::caused(Code::CommitFailed, UNPLANNED, problem),
        Uncommittable::BoundUp(paths) => (paths, "Commit your own changes first, and use --commit"),
        Uncommittable::InSubmodule(paths) => (paths, "Apply them, and commit them there"),
    };
    err!(CommitConflict, "nothing was changed, as these edits of {} {problem}: {}", last.alias(), some_of(paths, 20))
        .hint(format!("{remedy}, or name the other files after --."))
        .hint(format!("To get the files without a commit: {}", last.command("apply")))
        .detail("paths", paths.iter().map(|path| path.text()).collect::<Vec<_>>())
}
