//! What a work run and its resumes changed.

use super::project::recovered_chain;
use super::{Project, Target};
use crate::model::{Changes, Delta, Mode, RunId, Source, Spec};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::store::{Chain, Part, seal_warning};
use crate::workspace;
use crate::workspace::changeset::Changeset;

pub struct Diff {
    pub chain: Chain,
    pub deltas: Vec<Delta>,
    pub patch: Option<Vec<u8>>,
    /// About what it leaves out.
    pub warnings: Vec<String>,
}

/// For git in a folder that the chain's agents could write to. It runs the filters that they may have left.
pub(super) fn git_rules(chain: &Chain) -> Option<Rules> {
    chain.runs.iter().rev().find_map(|run| Rules::after_agent(run.spec(), run.engine().sandbox))
}

impl Project {
    pub fn diff(&self, target: Target, with_patch: bool) -> Result<Diff> {
        let chain = recovered_chain(&self.store, &self.work_chain(target)?)?;
        chain.require_ended()?;
        let (changeset, warnings) = self.changes_of(&chain, &self.destination(&chain)?)?;
        let unreadable = "cannot read the run's changes";
        let deltas = changeset.deltas().context(Code::ChangesUnavailable, unreadable)?;
        let patch =
            if with_patch { Some(changeset.patch().context(Code::ChangesUnavailable, unreadable)?) } else { None };
        Ok(Diff { chain, deltas, patch, warnings })
    }

    /// The same files, where they are worth having but can be done without.
    pub fn deltas_of(&self, chain: &Chain) -> Option<Vec<Delta>> {
        self.changes_of(chain, &self.destination(chain).ok()?).ok()?.0.deltas().ok()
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

    /// All that a chain's runs changed, and warnings about what that leaves out.
    pub(super) fn changes_of(&self, chain: &Chain, source: &Source) -> Result<(Changeset, Vec<String>)> {
        let (mut runs, mut warnings) = (Vec::new(), Vec::new());
        for run in &chain.runs {
            let (alias, workspace) = (run.alias(), run.spec().workspace.display());
            if let Some(problem) = seal_warning(&run.altered(&[Part::Changes, Part::Pack])) {
                return Err(err!(ChangesUnavailable, "{alias}: {problem}")
                    .hint(format!("The work itself was done in {workspace}.")));
            }
            let Ok(changes) = run.record.read_json::<Changes>(Part::Changes) else {
                if run.has_started() {
                    warnings.push(format!("what {alias} changed was not captured; look in {workspace}"));
                }
                continue;
            };
            let without_diff = changes.without_diff.iter().take(20);
            warnings.extend(without_diff.map(|path| format!("{alias} also changed {path}, which has no diff")));
            let pack = if changes.deltas.is_empty() { Ok(Vec::new()) } else { fs::read(run.record.path(Part::Pack)) };
            let pack = pack.context(Code::ChangesUnavailable, format!("cannot read the changes of {alias}"))?;
            runs.push((changes, pack));
        }
        if let Some(problem) = warnings.first().filter(|_| runs.is_empty()) {
            return Err(
                Error::new(Code::ChangesUnavailable, problem).hint("`git status` there shows what is uncommitted.")
            );
        }
        let changeset = Changeset::assemble(source, runs, git_rules(chain), &self.host);
        Ok((changeset.context(Code::ChangesUnavailable, "cannot read the run's changes")?, warnings))
    }
}
