//! `worktree list`.

use std::convert::Infallible;
use std::num::NonZeroUsize;

use super::entry::Entry;
use crate::cli::prelude::*;
use crate::model::Presence;
use crate::store::Chain;
use crate::threads::in_parallel;

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Only this engine's
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// Only those in this state
    #[arg(long)]
    pub status: Option<Presence>,
    /// At most this many
    #[arg(long, value_name = "N", default_value = "100", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub limit: NonZeroUsize,
    /// Do not prune first, even if worktrees.autoPrune is on
    #[arg(long)]
    pub no_auto_prune: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.worktree-list.v1")]
struct WorktreeList {
    limit: usize,
    entries: Vec<Entry>,
    summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip)]
    shows_removed: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    total_persistent_worktrees: usize,
    matched: usize,
    visible: usize,
    status_counts: BTreeMap<Presence, usize>,
    all_status_counts: BTreeMap<Presence, usize>,
    registry_status_drift_count: usize,
    warning_count: usize,
    auto_prune_mode: &'static str,
    read_only: bool,
}

pub fn run(app: &App, args: &ListArgs) -> Result<Reply> {
    let config = Config::load(&Host::current()?)?;
    let prunes = config.settings.worktrees.auto_prune.enabled && !args.no_auto_prune;
    let project = app.project()?;
    let pruned = if prunes { project.auto_prune(None) } else { Vec::new() };
    let (mut chains, mut warnings) = project.worktree_chains(args.harness.as_deref(), app.global.group.as_deref())?;
    warnings.extend(pruned.iter().map(|alias| format!("auto-prune removed the worktree of {alias}")));
    let counts = |chains: &[Chain]| {
        let mut counts = BTreeMap::new();
        chains.iter().for_each(|chain| *counts.entry(chain.presence()).or_insert(0) += 1);
        counts
    };
    let (total, all_status_counts) = (chains.len(), counts(&chains));
    chains.retain(|chain| args.status.is_none_or(|status| chain.presence() == status));
    let (matched, status_counts) = (chains.len(), counts(&chains));
    // Those that are gone must not push those that hold work off the list.
    chains.sort_by_key(|chain| chain.presence() == Presence::Removed);
    chains.truncate(args.limit.get());

    let audit = |chain: &Chain| {
        let audit = project.on_disk(chain).and_then(|on_disk| {
            if chain.live_run().is_none() {
                on_disk.settle();
            }
            project.audit_of(chain, &on_disk)
        });
        Ok::<_, Infallible>(Entry::new(chain, &audit))
    };
    let Ok(entries) = in_parallel(chains.iter(), audit);
    let has_drifted = |entry: &&Entry| entry.worktree_status != entry.registry_worktree_status;
    let unattempted = if args.no_auto_prune { "suppressed" } else { "disabled" };
    let summary = Summary {
        total_persistent_worktrees: total,
        matched,
        visible: entries.len(),
        status_counts,
        all_status_counts,
        registry_status_drift_count: entries.iter().filter(has_drifted).count(),
        warning_count: entries.iter().map(|entry| entry.warnings.len()).sum(),
        auto_prune_mode: if prunes { "attempted" } else { unattempted },
        read_only: !prunes,
    };
    let shows_removed = args.status == Some(Presence::Removed);
    Ok(app.presenter.reply(&WorktreeList { limit: args.limit.get(), entries, summary, warnings, shows_removed }))
}

impl View for WorktreeList {
    fn text(&self, page: &mut Page) {
        let shown =
            self.entries.iter().filter(|entry| self.shows_removed || entry.worktree_status != Presence::Removed);
        let row = |entry: &Entry| {
            let (name, branch) = (entry.named.alias.clone(), entry.named.branch.clone().unwrap_or_default());
            let (folder, active) = (entry.worktree_status.to_string(), entry.last_activity_at.ago());
            [(STRONG, name), (PLAIN, folder), (PLAIN, entry.standing()), (PLAIN, active), (FAINT, branch)]
        };
        match shown.map(row).collect::<Vec<_>>() {
            rows if rows.is_empty() => _ = page.note(FAINT, "no worktrees in this project", ""),
            rows => table(page, ["RUN", "FOLDER", "WORK", "ACTIVE", "BRANCH"], rows),
        }
        self.entries.iter().fold(page.warnings(&self.warnings), |page, entry| page.warnings(&entry.warnings));
    }
}
