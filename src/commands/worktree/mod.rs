//! `worktree list|show|remove|prune|gc`.

mod entry;
mod gc;
mod list;
mod prune;
mod remove;
mod show;

use std::path::{Path, PathBuf};

pub use self::prune::auto_prune;
use super::Session;
use super::open_files::allow_many_open_records;
use crate::cli::{Target, WorktreeAction};
use crate::config::check_engine_name;
use crate::error::{Code, Context, Error, Result};
use crate::git::Repo;
use crate::output::Reply;
use crate::store::{Chain, RunId, Store};
use crate::supervisor;
use crate::workspace::worktree::{Audit, Site};

pub fn run(session: &Session, action: &WorktreeAction) -> Result<Reply> {
    match action {
        WorktreeAction::List(args) => list::run(session, args),
        WorktreeAction::Show(target) => show::run(session, target),
        WorktreeAction::Remove(args) => remove::run(session, args),
        WorktreeAction::Prune(args) => prune::run(session, args),
        WorktreeAction::Gc { dry_run } => gc::run(session, *dry_run),
    }
}

/// A workspace's worktrees, and the repository that they belong to.
pub struct Yard {
    pub store: Store,
    repo: Option<Repo>,
    source_head: Option<String>,
}

impl Yard {
    pub fn open(session: &Session) -> Result<Self> {
        allow_many_open_records();
        let store = session.store()?;
        let repo = Repo::at(store.root());
        let head =
            repo.as_ref().filter(|_| store.existing_section("runs").is_some()).map(|repo| repo.commit_named("HEAD"));
        let source_head = head.transpose().context(Code::MergeCheckFailed, "cannot read HEAD")?.flatten();
        Ok(Self { store, repo, source_head })
    }

    /// Every chain that has, or had, a worktree, newest first, and warnings about those that cannot be read.
    fn chains(&self, engine: Option<&str>, group: Option<&str>) -> Result<(Vec<Chain>, Vec<String>)> {
        engine.map_or(Ok(()), |name| check_engine_name(name, Code::InvalidHarness))?;
        let (mut chains, mut warnings) = (Vec::new(), Vec::new());
        for stored in self.store.runs()? {
            let Ok(stored) = stored.map_err(|warning| warnings.push(warning)) else { continue };
            if stored.run.spec().worktree().is_some() {
                let run = supervisor::inspect(stored).run;
                let spec = run.spec();
                if spec.resumes.is_none()
                    && engine.is_none_or(|engine| spec.engine == engine)
                    && (group.is_none() || spec.group.as_deref() == group)
                {
                    chains.extend(self.store.chain(&spec.id).map_err(|error| warnings.push(error.message)));
                }
            }
        }
        warnings.extend(self.unrecorded());
        Ok((chains, warnings))
    }

    /// Warnings about our worktrees that git knows and the store does not, as after `git clean -x`.
    fn unrecorded(&self) -> impl Iterator<Item = String> {
        let folders = self.repo.iter().flat_map(Repo::registrations).map(|registration| registration.worktree);
        let is_unrecorded = |folder: &PathBuf| owner_of(folder).is_some_and(|id| self.store.record(&id).is_err());
        folders.filter(is_unrecorded).filter(|folder| folder.is_dir()).map(|folder| {
            format!("the worktree {} has no record in this workspace; its work is untouched", folder.display())
        })
    }

    /// The first run of the worktree that `target` names, by a handle or by its path.
    fn resolve(&self, session: &Session, target: &Target) -> Result<RunId> {
        let from_path =
            |handle: &String| Some(owner_of(Path::new(handle)).filter(|_| handle.contains('/'))?.to_string());
        let handle = target.handle.as_ref().map(|handle| from_path(handle).unwrap_or_else(|| handle.clone()));
        let target = Target { handle, latest: target.latest.clone() };
        let run = session.target(&target, Code::InvalidOptionCombination, |spec| spec.worktree().is_some())?.stored.run;
        if run.spec().worktree().is_none() {
            return Err(Error::new(Code::NotWorktreeRun, format!("{} has no worktree", run.manifest.alias))
                .hint("`delegate worktree list` shows those that do."));
        }
        Ok(run.spec().first_run().clone())
    }

    pub fn site<'a>(&'a self, chain: &'a Chain) -> Result<Site<'a>> {
        let spec = chain.first().run.spec();
        // A nested run can have a worktree of another repository than the one that its record is in.
        let source = if spec.source.root == spec.store_root { &self.repo } else { &spec.source.repo };
        let (source, worktree) = source.as_ref().zip(spec.worktree()).ok_or_else(|| {
            Error::new(
                Code::WorktreeRequiresGit,
                format!("{} is no longer a git repository", self.store.root().display()),
            )
            .hint(format!("The worktree's files are untouched in {}.", spec.workspace.display()))
        })?;
        Ok(Site {
            source,
            worktree,
            path: &spec.workspace,
            provenance: &chain.state.worktree,
            applied: chain.state.is_applied,
        })
    }

    pub fn audit(&self, chain: &Chain) -> Result<Audit> {
        self.site(chain)?.audit(self.source_head.as_deref())
    }
}

/// The run that made a worktree, which ends the name of its folder.
fn owner_of(folder: &Path) -> Option<RunId> {
    format!("del_{}", folder.file_name()?.to_str()?.rsplit('-').next()?).parse().ok()
}
