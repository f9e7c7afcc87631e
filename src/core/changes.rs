//! What a work run and its resumes changed.

use super::project::recovered_chain;
use super::{Project, Target};
use crate::model::{Changes, Delta, Mode, RepoPath, RunId, Source, Spec};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::store::{Chain, Part, Run, seal_warning};
use crate::text::some_of;
use crate::workspace::changeset::{Captured, Changeset};
use crate::workspace::{self, Workbench};

const UNREADABLE: &str = "cannot read the run's changes";

pub struct Diff {
    pub chain: Chain,
    /// Of submodules, and then of files.
    pub deltas: Vec<Delta>,
    pub patch: Option<Vec<u8>>,
    /// About what it leaves out.
    pub warnings: Vec<String>,
}

/// For git in a folder that the chain's agents could write to. It runs the filters that they may have left.
pub(super) fn git_rules(chain: &Chain) -> Option<Rules> {
    chain.runs.iter().rev().find_map(|run| crate::run::git_rules(run.spec(), run.engine().sandbox))
}

impl Project {
    pub fn diff(&self, target: Target, with_patch: bool) -> Result<Diff> {
        let chain = recovered_chain(&self.store, &self.work_chain(target)?)?;
        chain.require_ended()?;
        let (changes, patch) = if with_patch {
            let changeset = self.changeset_of(&chain, &self.destination(&chain)?)?;
            let (whole, patch) = (changeset.whole(), changeset.patch());
            (
                whole.context(Code::ChangesUnavailable, UNREADABLE)?,
                Some(patch.context(Code::ChangesUnavailable, UNREADABLE)?),
            )
        } else {
            (self.changes_of(&chain)?, None)
        };
        let mut warnings = gaps_in(&chain, &changes.without_diff);
        let note =
            |delta: &Delta| format!("the patch has the files of the submodule {}, but not its commit", delta.path);
        warnings.extend(changes.submodules.iter().filter(|_| with_patch).map(note));
        Ok(Diff { chain, deltas: [changes.submodules, changes.deltas].concat(), patch, warnings })
    }

    /// All that a chain's runs changed. Mostly its last record says, and no content is read.
    pub fn changes_of(&self, chain: &Chain) -> Result<Changes> {
        let mut runs = captures_of(chain, &[Part::Changes])?;
        match runs.pop() {
            Some((last, _)) if runs.iter().all(|(earlier, _)| earlier.shares_baseline(&last)) => Ok(last),
            _ => self
                .changeset_of(chain, &self.destination(chain)?)?
                .whole()
                .context(Code::ChangesUnavailable, UNREADABLE),
        }
    }

    /// The first run of the work run's chain.
    pub(super) fn work_chain(&self, target: Target) -> Result<RunId> {
        let run = self.find(target, |spec| spec.mode == Mode::Work)?.run;
        if run.spec().mode != Mode::Work {
            let message = format!("{} is a {} run, which changes nothing", run.alias(), run.spec().mode);
            return Err(Error::new(Code::NotWorkRun, message).hint(run.command("run-output")));
        }
        Ok(run.spec().first_run().clone())
    }

    /// The checkout that the chain was started in or, if that is gone, another of its project.
    pub(super) fn origin(&self, chain: &Chain) -> Result<Source> {
        let Spec { source, workspace: own, .. } = chain.first().spec();
        let others = [source.project_root(), &self.source.root];
        let located = [&*source.root].into_iter().chain(others).filter_map(|root| workspace::locate(Some(root)).ok());
        let is_checkout = |found: &Source| source.repo.iter().all(|repo| repo.common_dir != found.root);
        let mut fitting = located.filter(|found| found.project_root() == source.project_root()).filter(is_checkout);
        fitting.find(|found| found.root == source.root || found.root != *own).ok_or_else(|| {
            err!(WorktreeRequiresGit, "{} is gone, or is no longer a git repository", source.root.display())
                .hint(format!("The run's files are untouched in {}.", own.display()))
        })
    }

    /// Where the chain's work would go: to the checkout that the command is in, unless that is its own worktree
    /// or a bare repository.
    pub(super) fn destination(&self, chain: &Chain) -> Result<Source> {
        let spec = chain.first().spec();
        let is_its_own = spec.worktree().is_some() && self.source.root == spec.workspace;
        let is_bare =
            self.source.repo.is_none() && spec.source.repo.iter().any(|repo| repo.common_dir == self.source.root);
        if is_its_own || is_bare { self.origin(chain) } else { Ok(self.source.clone()) }
    }

    /// All that a chain's runs changed, with its content, to be brought into `source`.
    pub(super) fn changeset_of(&self, chain: &Chain, source: &Source) -> Result<Changeset> {
        let runs = captures_of(chain, &[Part::Changes, Part::Pack])?;
        Changeset::assemble(self.bench(chain, source)?, runs).context(Code::ChangesUnavailable, UNREADABLE)
    }

    pub(super) fn bench(&self, chain: &Chain, source: &Source) -> Result<Workbench> {
        // An agent that had a private git directory has had no hand in the user's checkout.
        let was_kept_out = |run: &Run| {
            run.engine().guarantees.is_some()
                && run.engine().sandbox.is_ours()
                && run.spec().worktree().is_some()
                && !run
                    .spec()
                    .reach()
                    .iter()
                    .any(|folder| folder.starts_with(&source.root) || source.root.starts_with(folder))
        };
        let rules = if chain.runs.iter().all(was_kept_out) { None } else { git_rules(chain) };
        Workbench::open(source, rules, &self.host).context(Code::ChangesUnavailable, UNREADABLE)
    }
}

/// What each run's record has, if these `parts` of it are as the run left them.
pub(super) fn captures_of(chain: &Chain, parts: &[Part]) -> Result<Vec<Captured>> {
    for run in &chain.runs {
        if let Some(problem) = seal_warning(&run.altered(parts)) {
            let hint = format!("The work itself was done in {}.", run.spec().workspace.display());
            return Err(err!(ChangesUnavailable, "{}: {problem}", run.alias()).hint(hint));
        }
    }
    let captures: Vec<Captured> = chain.runs.iter().filter_map(Run::captured).collect();
    match gaps_in(chain, &[]).first().filter(|_| captures.is_empty()) {
        Some(problem) => {
            Err(Error::new(Code::ChangesUnavailable, problem).hint("`git status` there shows what is uncommitted."))
        }
        None => Ok(captures),
    }
}

/// Says what the chain's runs did that no diff has.
pub(super) fn gaps_in(chain: &Chain, without_diff: &[RepoPath]) -> Vec<String> {
    // A capture covers every run since its baseline was taken.
    let (mut gaps, mut covered_from) = (Vec::new(), None);
    let workspace = chain.first().spec().workspace.display();
    for run in chain.runs.iter().rev() {
        if covered_from.is_none() && run.is_uncaptured() {
            gaps.push(format!("not all that {} changed was captured; look in {workspace}", run.alias()));
        } else if covered_from.is_none() {
            covered_from = run.captured().and_then(|(changes, _)| changes.measured_from);
        }
        covered_from.take_if(|first| first == run.id());
    }
    if !without_diff.is_empty() {
        gaps.push(format!(
            "these changed too, but have no diff, and are only in {workspace}: {}",
            some_of(without_diff, 20)
        ));
    }
    gaps
}
