//! `clean`: frees space, and never touches a live run or work that has not come back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Session;
use super::chains::{changes_of, locked_chain};
use super::worktree::Yard;
use crate::cli::CleanArgs;
use crate::config::Config;
use crate::error::Result;
use crate::host::Host;
use crate::output::{FAINT, Page, Reply, View};
use crate::store::{Chain, Part, Run, RunId, Store, days_ago};
use crate::supervisor;
use crate::text::count;
use crate::workflow::{Stage, Workflow};
use crate::workspace::apply::Merge;
use crate::workspace::worktree::{Forcing, Presence};
use crate::workspace::{Source, copy, remove, size_of_tree};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cleaned {
    schema: &'static str,
    dry_run: bool,
    older_than_days: u32,
    freed_bytes: u64,
    removed: Vec<Item>,
    kept: Vec<Kept>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Item {
    kind: Kind,
    path: PathBuf,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Record,
    Workflow,
    Artifacts,
    Worktree,
    KeptCopy,
    RawLog,
}

#[derive(Serialize)]
struct Kept {
    alias: String,
    reason: &'static str,
}

pub fn run(session: &Session, args: &CleanArgs) -> Result<Reply> {
    let (host, yard, cutoff) = (Host::current()?, Yard::open(session)?, days_ago(args.older_than));
    let retention = Config::load(&host)?.settings.tracking.retention;
    let mut cleaned = Cleaned {
        schema: "delegate.clean.v1",
        dry_run: args.dry_run,
        older_than_days: args.older_than,
        ..Cleaned::default()
    };
    let readable = yard.store.runs()?.filter_map(|read| read.map_err(|warning| cleaned.warnings.push(warning)).ok());
    let group = session.global.group.as_ref();
    let runs: Vec<Run> = readable
        .filter(|stored| group.is_none() || stored.run.spec().group.as_ref() == group)
        .map(|stored| supervisor::inspect(stored).run)
        .collect();
    let resumable = cleaned.workflows(&yard.store, group, cutoff);
    let is_needed = |run: &Run| run.spec().group.as_ref().is_some_and(|group| resumable.contains(group));
    let needed: HashSet<&RunId> = runs.iter().filter(|run| is_needed(run)).map(Run::id).collect();
    for run in runs.iter().filter(|run| !needed.contains(run.id())) {
        let done = match &run.spec().resumes {
            None => cleaned.chain(&yard, run.id(), cutoff),
            Some(_) => cleaned.stray(&yard.store, run, cutoff),
        };
        cleaned.warnings.extend(done.err().map(|error| error.message));
    }
    for record in yard.store.stillborn().filter(|record| group.is_none() && record.id.is_before(cutoff)) {
        cleaned.remove(Kind::Record, record.folder());
    }
    let is_selected = |id: &RunId| group.is_none() || runs.iter().any(|run| run.id() == id);
    let is_live = |id: &RunId| needed.contains(id) || yard.store.record(id).is_ok_and(|record| record.is_supervised());
    for (id, folder) in yard.store.artifacts().filter(|(id, _)| id.is_before(cutoff) && is_selected(id) && !is_live(id))
    {
        cleaned.remove(Kind::Artifacts, &folder);
        if !args.dry_run {
            yard.store.forget_artifacts(&id);
        }
    }
    let gone: HashSet<PathBuf> = cleaned.removed.iter().map(|item| item.path.clone()).collect();
    for record in
        yard.store.expiring_logs(retention).filter(|record| is_selected(&record.id) && !gone.contains(record.folder()))
    {
        [Part::Stdout, Part::Stderr].into_iter().for_each(|part| cleaned.note(Kind::RawLog, &record.path(part)));
        if !args.dry_run {
            record.expire_logs();
        }
    }
    // Kept copies belong to no group.
    if group.is_none() {
        for idle in copy::idle_copies(&host, Duration::from_hours(u64::from(args.older_than) * 24)) {
            cleaned.note(Kind::KeptCopy, &idle);
            if !args.dry_run {
                copy::discard_idle(&idle);
            }
        }
    }
    if !args.dry_run {
        supervisor::sweep(&host);
    }
    Ok(session.presenter.reply(&cleaned))
}

impl Cleaned {
    /// Removes the old, finished ones. Gives the groups of those that may yet go on, and would then look for their runs.
    fn workflows(&mut self, store: &Store, group: Option<&String>, cutoff: Timestamp) -> HashSet<String> {
        let mut resumable = HashSet::new();
        for workflow in Workflow::all(store) {
            let id = workflow.settings.wf_id.to_string();
            if group.is_some_and(|group| *group != id) {
                continue;
            }
            let is_old = workflow.last_activity() <= cutoff;
            // The lock keeps a resume from starting in a folder that is going.
            let locked = is_old.then(|| Workflow::lock(store, &workflow.settings.wf_id).ok()).flatten();
            if let Some((workflow, _lock)) = locked.filter(|(workflow, _)| workflow.stage.is_finished()) {
                self.remove(Kind::Workflow, workflow.folder());
            } else if is_old || workflow.stage != Stage::Succeeded {
                let reason = "it has not finished, so its runs stay too; `delegate workflow kill` ends it";
                self.kept.extend(is_old.then(|| Kept { alias: id.clone(), reason }));
                resumable.insert(id);
            }
        }
        resumable
    }

    /// A chain goes whole, since each run's changes build on those before.
    fn chain(&mut self, yard: &Yard, first: &RunId, cutoff: Timestamp) -> Result<()> {
        let chain = yard.store.chain(first)?;
        if chain.last().last_activity() > cutoff {
            return Ok(());
        }
        if let Some(reason) = reason_to_keep(yard, &chain) {
            self.kept.push(Kept { alias: chain.first().run.manifest.alias.clone(), reason });
            return Ok(());
        }
        let run = &chain.first().run;
        if run.worktree_presence().is_some_and(|presence| presence != Presence::Removed) {
            let (path, bytes) = (run.spec().workspace.clone(), size_of_tree(&run.spec().workspace));
            if !self.dry_run {
                yard.remove(first, Forcing::default())?;
            }
            self.freed_bytes += bytes;
            self.removed.push(Item { kind: Kind::Worktree, path, bytes });
        }
        let chain = if self.dry_run { chain } else { locked_chain(&yard.store, first)? };
        chain.runs.iter().rev().for_each(|stored| self.remove(Kind::Record, stored.record.folder()));
        Ok(())
    }

    /// A resume whose supervisor died before it joined its chain. It did nothing, and no chain would take it along.
    fn stray(&mut self, store: &Store, run: &Run, cutoff: Timestamp) -> Result<()> {
        let never_started = run.outcome().is_some() && run.state.as_ref().is_some_and(|state| state.pid.is_none());
        let Some(record) = store.record(run.id()).ok().filter(|_| never_started && run.last_activity() <= cutoff)
        else {
            return Ok(());
        };
        let first = run.spec().first_run();
        if store.record(first).is_err() || !store.chain(first)?.state.resumes.contains(run.id()) {
            self.remove(Kind::Record, record.folder());
        }
        Ok(())
    }

    fn note(&mut self, kind: Kind, path: &Path) {
        let bytes = size_of_tree(path);
        self.freed_bytes += bytes;
        self.removed.push(Item { kind, path: path.to_owned(), bytes });
    }

    fn remove(&mut self, kind: Kind, path: &Path) {
        self.note(kind, path);
        if !self.dry_run
            && let Err(error) = remove(path)
        {
            self.freed_bytes -= self.removed.pop().map_or(0, |item| item.bytes);
            self.warnings.push(format!("cannot remove {}: {error}", path.display()));
        }
    }
}

fn reason_to_keep(yard: &Yard, chain: &Chain) -> Option<&'static str> {
    if chain.live_run().is_some() {
        return Some("running");
    }
    let came_back = match chain.first().run.worktree_presence()? {
        Presence::Present if chain.state.is_applied && is_undone(yard, chain).unwrap_or(true) => {
            return Some("it was applied, but your tree no longer has all of it; `worktree remove` gives it up");
        }
        Presence::Present => yard.audit(chain).is_ok_and(|audit| audit.is_integrated()),
        // With the folder gone, the record may be the only place that has the work.
        Presence::Removed => chain.state.worktree.was_integrated || !chain.has_unapplied_changes(),
        Presence::Missing | Presence::Unknown => {
            !chain.has_unapplied_changes() && yard.audit(chain).is_ok_and(|audit| audit.is_integrated())
        }
    };
    if !came_back {
        return Some("its work has not been applied or merged");
    }
    let has_salvage = chain.first().record.folder().join("salvage").exists();
    has_salvage.then_some("the folder `salvage` in its record has files saved from a forced removal")
}

/// Whether applying it again would change a file.
fn is_undone(yard: &Yard, chain: &Chain) -> Option<bool> {
    let source = Source::locate(Some(yard.store.root())).ok()?;
    let (changeset, _) = changes_of(chain, &source).ok()?;
    Some(!Merge::plan(&changeset, &chain.state.applied, |_| true, "").ok()?.edits.is_empty())
}

impl View for Cleaned {
    fn text(&self, page: &mut Page) {
        let kinds = [
            (Kind::Record, "record"),
            (Kind::Workflow, "workflow"),
            (Kind::Worktree, "worktree"),
            (Kind::Artifacts, "artifact folder"),
            (Kind::KeptCopy, "kept tree"),
            (Kind::RawLog, "raw log"),
        ];
        let counted =
            kinds.iter().map(|(kind, noun)| (self.removed.iter().filter(|item| item.kind == *kind).count(), noun));
        let parts: Vec<String> =
            counted.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
        let (verb, size) = (if self.dry_run { "would free" } else { "freed" }, indicatif::HumanBytes(self.freed_bytes));
        page.block(&if parts.is_empty() {
            format!("nothing to remove that has been idle for {}", count(self.older_than_days as usize, "day"))
        } else {
            format!("{verb} {size}: {}", parts.join(", "))
        });
        self.kept.iter().for_each(|Kept { alias, reason }| _ = page.span(FAINT, format!("kept {alias}: {reason}\n")));
        page.warnings(&self.warnings);
    }
}
