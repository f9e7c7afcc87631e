//! The arguments of the commands that bring work back.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Target;
use crate::workspace::worktree::Presence;

#[derive(Debug, Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub target: Target,
    /// A line for each file, instead of the patch
    #[arg(long)]
    pub stat: bool,
}

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub target: Target,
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

#[derive(Debug, Subcommand)]
pub enum WorktreeAction {
    /// List the worktrees, and whether their work has come back
    List(ListArgs),
    /// Show one worktree's changes and commits
    Show(Target),
    /// Remove a worktree and its branch, unless work would be lost
    Remove(RemoveArgs),
    /// Remove the worktrees that are merged, applied or old
    Prune(PruneArgs),
    /// Bring the records in line with the disk. Removes no worktree
    Gc {
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Only this engine's
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// Only those in this state
    #[arg(long)]
    pub status: Option<Presence>,
    /// At most this many
    #[arg(long, value_name = "N", default_value = "100")]
    pub limit: NonZeroUsize,
    /// Do not prune first, even if worktrees.autoPrune is on
    #[arg(long)]
    pub no_auto_prune: bool,
}

#[derive(Debug, Default, Args)]
pub struct ForceArgs {
    /// Remove it even with uncommitted work, which is saved in the run's record
    #[arg(long)]
    pub discard_uncommitted: bool,
    /// Delete its branch even with unmerged commits
    #[arg(long)]
    pub force_branch: bool,
    /// Both of the above
    #[arg(long)]
    pub force: bool,
    /// Cancel a run that is still going on in it
    #[arg(long)]
    pub kill_live: bool,
}

#[derive(Debug, Args)]
pub struct RemoveArgs {
    /// An alias, a run id, an engine for its latest worktree, or the worktree's path
    pub handle: Option<String>,
    #[command(flatten)]
    pub force: ForceArgs,
    /// Keep its branch
    #[arg(long, conflicts_with_all = ["force_branch", "force"])]
    pub keep_branch: bool,
}

#[derive(Debug, Default, Args)]
pub struct PruneArgs {
    /// Those whose work is merged or applied
    #[arg(long)]
    pub merged: bool,
    /// Those that have been idle for this long. An unmerged branch is kept
    #[arg(long, value_name = "DAYS")]
    pub older_than: Option<u32>,
    /// Only this engine's
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// Also those made while your HEAD was detached
    #[arg(long)]
    pub include_detached: bool,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub force: ForceArgs,
}
