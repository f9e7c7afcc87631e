//! Frees space, and never touches a live run or work that has not come back.

use std::collections::HashSet;
use std::fmt::Display;

use rustix::fs::MetadataExt;

use super::Project;
use super::project::{locked_chain, recovered_chain};
use super::worktrees::owner_of;
use crate::config::Config;
use crate::files::{remove, size_on_disk, walk};
use crate::git::Tip;
use crate::model::{Action, Presence, Retention, RunId};
use crate::prelude::*;
use crate::run::{recover, sweep};
use crate::store::{Chain, Part, Run, Store, Workflow, WorkflowStatus, days_ago, mirror};
use crate::workspace::copy;
use crate::workspace::worktree::{self, Forcing};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleaned {
    pub dry_run: bool,
    pub older_than_days: u32,
    pub freed_bytes: u64,
    pub removed: Vec<Leftover>,
    pub kept: Vec<Kept>,
    /// The branches of the runs that went, which have commits that HEAD lacks.
    pub kept_branches: Vec<String>,
    /// The refs that keep their agents' stashes.
    pub kept_stashes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Leftover {
    pub kind: LeftoverKind,
    path: PathBuf,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftoverKind {
    Record,
    Workflow,
    Artifacts,
    Worktree,
    KeptCopy,
    RawLog,
}

#[derive(Serialize)]
pub struct Kept {
    pub alias: String,
    pub reason: String,
}

impl Project {
    /// Cleans this project or just one group of it, and the projects that no longer exist.
    pub fn clean(&self, older_than_days: u32, group: Option<&str>, dry_run: bool) -> Result<Cleaned> {
        let config = Config::load(&self.host)?;
        let (retention, data_home) = (config.settings.tracking.retention, crate::plan::data_home(&config, &self.host));
        let (cutoff, mut cleaned) =
            (days_ago(older_than_days), Cleaned { dry_run, older_than_days, ..Cleaned::default() });
        Cleaner { store: &self.store, project: Some(self), group, cutoff, cleaned: &mut cleaned }.run(retention)?;
        // These belong to no group.
        if group.is_none() {
            let age = Duration::from_hours(u64::from(older_than_days) * 24);
            // One that has only moved, or whose disk is not mounted, gets that long to turn up again.
            let is_given_up =
                |store: &Store| store.folder() != self.store.folder() && store.missed_for(!dry_run) >= age;
            for store in Store::of_missing_projects(&self.host).filter(is_given_up) {
                let done =
                    Cleaner { store: &store, project: None, group, cutoff, cleaned: &mut cleaned }.run(retention);
                cleaned.warnings.extend(done.err().map(|error| error.to_string()));
            }
            for idle in copy::idle_copies(&self.host, age) {
                cleaned.remove(LeftoverKind::KeptCopy, &idle, || copy::discard_idle(&idle));
            }
            for idle in worktree::idle_spares(&data_home, age) {
                cleaned.remove(LeftoverKind::KeptCopy, &idle, || worktree::discard_spare(&data_home, &idle));
            }
        }
        if !dry_run {
            sweep(&self.host);
        }
        Ok(cleaned)
    }
}

impl Cleaned {
    /// Counts `path` as freed, once `act` has done that or would have.
    fn remove<T, E: Display>(&mut self, kind: LeftoverKind, path: &Path, act: impl FnOnce() -> Result<T, E>) -> bool {
        let bytes = size_on_disk(path);
        if !self.dry_run
            && let Err(error) = act()
        {
            self.warnings.push(format!("cannot remove {}: {error}", path.display()));
            return false;
        }
        self.freed_bytes += bytes;
        self.removed.push(Leftover { kind, path: path.to_owned(), bytes });
        true
    }
}

struct Cleaner<'a> {
    store: &'a Store,
    /// `None` if it has been deleted, or has moved and not been used since.
    project: Option<&'a Project>,
    group: Option<&'a str>,
    cutoff: Timestamp,
    cleaned: &'a mut Cleaned,
}

impl Cleaner<'_> {
    fn run(&mut self, retention: Retention) -> Result<()> {
        let (store, group, cutoff) = (self.store, self.group, self.cutoff);
        if !self.cleaned.dry_run {
            store.finish_discards().map_err(|cause| store.unusable(cause))?;
        }
        let is_selected = |run: &Run| group.is_none() || run.spec().group.as_deref() == group;
        let readable =
            store.runs()?.filter_map(|read| read.map_err(|warning| self.cleaned.warnings.push(warning)).ok());
        let runs: Vec<Run> = readable.filter(is_selected).map(recover).collect();
        let unfinished = self.workflows();
        let is_needed = |run: &Run| run.spec().group.as_ref().is_some_and(|group| unfinished.contains(group));

        for run in runs.iter().filter(|run| !is_needed(run)) {
            let done = if run.spec().resumes.is_none() { self.chain(run.id()) } else { self.stray_resume(run) };
            self.cleaned.warnings.extend(done.err().map(|error| error.to_string()));
        }

        for record in store.incomplete_records()?.iter().filter(|record| group.is_none() && record.id.is_before(cutoff))
        {
            self.remove_folder(LeftoverKind::Record, &record.folder(), &store.checkout.root);
        }
        for id in store.ids_in("artifacts")?.into_iter().filter(|id| id.is_before(cutoff)) {
            let run = runs.iter().find(|run| *run.id() == id);
            if run.map_or(group.is_none(), |run| !is_needed(run) && !run.is_live) {
                let root = &run.map_or(&store.checkout, |run| &run.spec().checkout).root;
                if let Ok(copy) = mirror::open(root, &["artifacts", id.as_str()]) {
                    self.cleaned.remove(LeftoverKind::Artifacts, copy.path(), || {
                        remove(&store.artifacts_of(&id)).and(remove(copy.path()))
                    });
                } else {
                    self.remove_folder(LeftoverKind::Artifacts, &store.artifacts_of(&id), root);
                }
            }
        }
        let gone: HashSet<PathBuf> = self.cleaned.removed.iter().map(|removed| removed.path.clone()).collect();
        // A review goes with the last of its runs.
        for review in store.reviews_before(cutoff)? {
            let is_selected = group.is_none() || review.plan().is_ok_and(|plan| plan.options.group.as_deref() == group);
            let is_needed = || review.runs().iter().any(|run| !gone.contains(&run.record.folder()));
            if is_selected && review.is_live().is_ok_and(|is_live| !is_live) && !is_needed() {
                self.remove_folder(LeftoverKind::Record, &review.folder(), &store.checkout.root);
            }
        }
        for run in store.expiring_logs(retention).filter(|run| is_selected(run) && !gone.contains(&run.record.folder()))
        {
            for log in Part::LOGS.into_iter().filter(|log| run.record.has(*log)) {
                self.cleaned.remove(LeftoverKind::RawLog, &run.record.path(log), || Ok::<_, Error>(()));
            }
            if !self.cleaned.dry_run {
                run.expire_logs();
            }
        }
        if self.project.is_none() && !self.cleaned.dry_run {
            store.forget_if_empty()?;
        }
        Ok(())
    }

    /// A folder of the store, and its copy in the mirror under `root`.
    fn remove_folder(&mut self, kind: LeftoverKind, folder: &Path, root: &Path) {
        let name =
            |path: Option<&Path>| path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
        self.cleaned.remove(kind, folder, || {
            mirror::discard(root, &name(folder.parent()), &name(Some(folder)));
            remove(folder)
        });
    }

    fn keep(&mut self, alias: &str, reason: &str) {
        let (project, store) = (&self.store.checkout.root, self.store.folder());
        let reason = match self.project {
            Some(_) => reason.to_owned(),
            None => format!("{reason}; {} is gone, and its records are in {}", project.display(), store.display()),
        };
        self.cleaned.kept.push(Kept { alias: alias.to_owned(), reason });
    }

    /// Removes the old, finished ones. Gives the groups of those that may yet go on, and would then look for their runs.
    fn workflows(&mut self) -> HashSet<String> {
        // One that cannot be read may be paused.
        let mut unfinished = HashSet::from_iter(self.store.names_in("workflows").unwrap_or_default());
        for workflow in Workflow::all(self.store) {
            let (id, is_old) = (workflow.settings.wf_id.to_string(), workflow.last_activity() <= self.cutoff);
            if self.group.is_some_and(|group| group != id) {
                continue;
            }
            // The lock keeps a resume from starting in a folder that is going.
            if is_old
                && let Ok((workflow, _lock)) = Workflow::lock(self.store, &workflow.settings.wf_id)
                && workflow.status.is_finished()
            {
                self.remove_folder(LeftoverKind::Workflow, workflow.folder(), &workflow.settings.workspace);
                unfinished.remove(&id);
            } else if is_old {
                self.keep(&id, "it has not finished, so its runs stay too; `delegate workflow kill` ends it");
            } else if workflow.status == WorkflowStatus::Succeeded {
                unfinished.remove(&id);
            }
        }
        unfinished
    }

    /// A chain goes whole, since each run's changes build on those before.
    fn chain(&mut self, first: &RunId) -> Result<()> {
        let last = self.store.chain(first)?.last().clone();
        let idle_since = if last.is_live { last.manifest.started_at } else { last.last_activity() };
        if idle_since > self.cutoff {
            return Ok(());
        }
        let chain = recovered_chain(self.store, first)?;
        if let Some(reason) = self.reason_to_keep(&chain) {
            self.keep(chain.first().handle(), &reason);
            return Ok(());
        }
        let (project, folder) = (self.project, &chain.first().spec().workspace);
        let remove_worktree = || match project {
            Some(project) => project.remove_worktree(&chain, Forcing::default()).map(drop),
            None => worktree::dispose(folder).context(Code::WorktreeRemoveFailed, "it has no repository"),
        };
        if chain.first().spec().worktree().is_some()
            && !chain.is_removed()
            && !self.cleaned.remove(LeftoverKind::Worktree, folder, remove_worktree)
        {
            return Ok(());
        }
        let chain = if self.cleaned.dry_run { chain } else { locked_chain(self.store, first)? };
        self.name_refs_left_by(&chain);
        for run in &chain.runs[1..] {
            self.cleaned.remove(LeftoverKind::Record, &run.record.folder(), || Ok::<_, Error>(()));
        }
        self.cleaned.remove(LeftoverKind::Record, &chain.first().record.folder(), || self.store.discard_chain(&chain));
        Ok(())
    }

    /// Once its records are gone, nothing else would tell of them.
    fn name_refs_left_by(&mut self, chain: &Chain) {
        let Some(on_disk) = self.project.and_then(|project| project.on_disk(chain).ok()) else { return };
        let own = on_disk.worktree.branch();
        let would_go = self.cleaned.dry_run
            && !chain.is_removed()
            && self.project.is_some_and(|project| project.audit(chain).is_ok_and(|audit| audit.branch_merged));
        let (submodules, mut names) = (on_disk.source.submodules().unwrap_or_default(), BTreeSet::new());
        for repo in [&on_disk.source].into_iter().chain(&submodules) {
            let folder = repo.root.strip_prefix(&on_disk.source.root).ok().filter(|folder| *folder != Path::new(""));
            let place = folder.map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
            // `delegate/fix-2` is another run's, and `delegate/fix-0a1b2c3d` holds a commit of this one.
            let is_own = |name: &String| {
                let rest = name.strip_prefix(&own).unwrap_or(name);
                rest.is_empty()
                    || rest.starts_with('.')
                    || (rest.len() == 9 && rest.bytes().skip(1).all(|it| it.is_ascii_hexdigit()))
            };
            let branches = repo.branches_starting(&own).unwrap_or_default().into_iter().filter(is_own);
            names.extend(branches.map(|name| name + &place));
            let stashes = repo.kept_stashes_of(&own).unwrap_or_default();
            self.cleaned.kept_stashes.extend(stashes.into_iter().map(|name| name + &place));
        }
        // The agent may have made one of its own.
        for Tip { name, commit: tip, .. } in on_disk.source.tips_without(None).unwrap_or_default() {
            let is_its_work = chain.state.worktree.captured_heads.contains(&tip) && tip != on_disk.worktree.base_commit;
            if is_its_work && !on_disk.source.is_ancestor(&tip, "HEAD") {
                names.extend(name.strip_prefix("refs/heads/").map(str::to_owned));
            }
        }
        self.cleaned.kept_branches.extend(names.into_iter().filter(|name| !would_go || *name != own));
    }

    /// A resume whose supervisor died before it joined its chain. It did nothing, and no chain would take it along.
    fn stray_resume(&mut self, run: &Run) -> Result<()> {
        let (first, is_there) = (run.spec().first_run(), |id: &RunId| self.store.record(id).folder().exists());
        if run.outcome().is_none() || run.has_started() || run.last_activity() > self.cutoff || !is_there(run.id()) {
            return Ok(());
        }
        if !is_there(first) || !self.store.chain(first)?.state.resumes.contains(run.id()) {
            self.remove_folder(LeftoverKind::Record, &run.record.folder(), &run.spec().checkout.root);
        }
        Ok(())
    }

    /// Its work is in the checkout, unless it was taken out again.
    fn reason_to_keep_in_place(&self, chain: &Chain) -> Option<String> {
        let was_undone = chain.writes().map_or(true, |writes| writes.iter().any(|write| write.action == Action::Undo));
        let is_missed = self.project.map_or(was_undone, |project| {
            if was_undone { !project.has_come_back(chain) } else { project.is_taken_away(chain) }
        });
        is_missed.then(|| "your tree no longer has its work, and no commit does".to_owned())
    }

    fn reason_to_keep(&self, chain: &Chain) -> Option<String> {
        if chain.live_run().is_some() {
            return Some("running".to_owned());
        }
        let Some(presence) = chain.first().worktree_presence() else { return self.reason_to_keep_in_place(chain) };
        let state = &chain.state;
        let was_merged = presence == Presence::Removed && state.worktree.was_integrated && !chain.was_ever_applied();
        let came_back = match self.project {
            Some(project) => {
                // With the folder gone, the record may be the only place that has the work.

                let needs_record = || {
                    presence != Presence::Present && chain.has_changes() && !was_merged && !project.has_come_back(chain)
                };
                (presence == Presence::Removed || project.audit(chain).is_ok_and(|audit| audit.is_integrated()))
                    && !needs_record()
            }
            // With the project gone, only the record can say.
            None => {
                let was_taken = state.is_applied || !chain.has_changes();
                if presence == Presence::Present && !(was_taken && is_as_left(chain)) {
                    let folder = chain.first().spec().workspace.display();
                    return Some(format!("{folder} may have work that exists nowhere else"));
                }
                presence != Presence::Unknown && (was_taken || was_merged)
            }
        };
        if !came_back {
            let reason = if chain.was_ever_applied() {
                "it was applied, but your tree does not have all of it"
            } else {
                "its work has not been applied or merged"
            };
            return Some(reason.to_owned());
        }
        let salvage = chain.first().record.folder().join("salvage");
        salvage.exists().then(|| format!("{} has files saved from a forced removal", salvage.display()))
    }
}

/// With no repository, git cannot say what a worktree holds. It is known only if nothing has been touched since the
/// last run, and nobody edited it between runs.
fn is_as_left(chain: &Chain) -> bool {
    let (first, ended) = (chain.first(), chain.last().last_activity());
    let is_ours =
        owner_of(&first.spec().workspace).as_ref() == Some(first.id()) && !first.spec().workspace.is_symlink();
    let is_captured = |run: &Run| run.outcome().is_some_and(|outcome| outcome.changes.is_some());
    let changed = |found: &fs::Metadata| i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec());
    is_ours
        && chain.runs.iter().all(is_captured)
        && chain.state.worktree.edited_between_runs.is_empty()
        && walk(&first.spec().workspace).all(|found| found.is_ok_and(|found| changed(&found) <= ended.as_nanosecond()))
}
