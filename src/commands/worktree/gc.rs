//! `worktree gc`: brings the records in line with the disk. It deletes no worktree.

use serde::Serialize;

use super::entry::{Named, presence};
use super::{Session, Yard};
use crate::commands::chains::locked_chain;
use crate::error::{Code, Context, Result};
use crate::output::{FAINT, Page, Reply, View};
use crate::store::Chain;
use crate::workspace::worktree::{Orphan, Presence};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Collected {
    schema: &'static str,
    dry_run: bool,
    mode: &'static str,
    effects: Effects,
    pruned_source_roots: u8,
    would_prune_source_roots: u8,
    reconciled: usize,
    reconciled_entries: Vec<Reconciled>,
    orphans: Vec<Orphaned>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Effects {
    deletes_worktree_paths: bool,
    registry_writes: bool,
    runs_git_worktree_prune: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reconciled {
    #[serde(flatten)]
    named: Named,
    action: &'static str,
    reason: &'static str,
    worktree_status: Presence,
}

#[derive(Serialize)]
struct Orphaned {
    #[serde(flatten)]
    named: Named,
    reason: Orphan,
}

pub fn run(session: &Session, dry_run: bool) -> Result<Reply> {
    let yard = Yard::open(session)?;
    let (chains, warnings) = yard.chains(None, None)?;
    let mut collected = Collected {
        schema: "delegate.worktree-gc.v1",
        dry_run,
        mode: if dry_run { "dry-run" } else { "reconcile-registry" },
        effects: Effects {
            deletes_worktree_paths: false,
            registry_writes: !dry_run,
            runs_git_worktree_prune: !dry_run,
        },
        warnings,
        ..Collected::default()
    };
    for chain in chains.iter().filter(|chain| chain.live_run().is_none()) {
        if let Err(error) = collected.look_at(&yard, chain) {
            collected.warnings.push(format!("{}: {}", chain.first().run.manifest.alias, error.message));
        }
    }
    collected.reconciled = collected.reconciled_entries.len();
    let touched = u8::from(collected.reconciled > 0);
    (collected.pruned_source_roots, collected.would_prune_source_roots) =
        if dry_run { (0, touched) } else { (touched, 0) };
    Ok(session.presenter.reply(&collected))
}

impl Collected {
    fn look_at(&mut self, yard: &Yard, chain: &Chain) -> Result<()> {
        let named = Named::new(chain);
        match presence(chain) {
            Presence::Present => {
                let reason = match yard.site(chain) {
                    Ok(site) => site
                        .orphan(&chain.first().run.spec().source.root)
                        .context(Code::MergeCheckFailed, "cannot read its branch")?,
                    Err(_) => Some(Orphan::SourceRootMissing),
                };
                self.orphans.extend(reason.map(|reason| Orphaned { named, reason }));
            }
            Presence::Missing if chain.state.worktree.presence != Presence::Missing => {
                let site = yard.site(chain)?;
                // Git's note of the worktree is all that keeps a detached commit from being collected.
                let stranded = yard.audit(chain)?.stranded;
                self.warnings.extend(stranded.iter().map(|(_, commit)| {
                    format!("{} is gone, but git still holds its commit {commit}, which no branch has", named.alias)
                }));
                if !self.dry_run {
                    let mut locked = locked_chain(&yard.store, &named.run_id)?;
                    if stranded.is_empty()
                        && site.guard().is_ok()
                        && site.registration().is_some_and(|left| !left.is_locked() && !left.holds_clones())
                    {
                        site.source
                            .unregister(site.path)
                            .context(Code::WorktreeRemoveFailed, "cannot make git forget it")?;
                    }
                    locked.state.worktree.presence = Presence::Missing;
                    locked.save()?;
                }
                let action = if self.dry_run { "would_mark_missing" } else { "marked_missing" };
                self.reconciled_entries.push(Reconciled {
                    named,
                    action,
                    reason: "path_missing",
                    worktree_status: Presence::Missing,
                });
            }
            Presence::Missing | Presence::Removed | Presence::Unknown => {}
        }
        Ok(())
    }
}

impl View for Collected {
    fn text(&self, page: &mut Page) {
        for Reconciled { named, .. } in &self.reconciled_entries {
            page.block(&format!("{}: its folder is gone; its branch is kept", named.alias));
        }
        for Orphaned { named, reason } in &self.orphans {
            let reason = match reason {
                Orphan::SourceRootMissing => "its repository has moved or gone",
                Orphan::WorktreeMetadataMissing => "git has forgotten it",
                Orphan::DetachedBacklink => "its .git no longer leads to this repository",
                Orphan::BranchMissing => "its branch is gone",
            };
            page.block(&format!(
                "{}: {reason}; its files are untouched in {}",
                named.alias,
                named.execution_cwd.display()
            ));
        }
        if self.reconciled == 0 && self.orphans.is_empty() {
            page.note(FAINT, "the records match the disk", "");
        }
        page.warnings(&self.warnings);
    }
}
