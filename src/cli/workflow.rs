//! The arguments of `workflow`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Debug, Subcommand)]
pub enum WorkflowAction {
    /// Start a script in the background, or go on with one that stopped
    Run(WorkflowRunArgs),
    /// Compile a script without running it
    Check {
        /// A Python script
        script: Option<PathBuf>,
    },
    /// Keep a script under a name, for --name and workflow()
    Save {
        /// A Python script
        script: Option<PathBuf>,
        /// The name to keep it under
        #[arg(long)]
        name: Option<String>,
    },
    /// List this workspace's workflows, and the saved scripts
    List,
    /// Show where a workflow stands, and how many of its calls failed
    Status(Which),
    /// Wait until a workflow ends, or pauses at a gate
    Wait {
        #[command(flatten)]
        which: Which,
        /// Stop waiting after this long, with exit code 124
        #[arg(long, value_name = "SECONDS", default_value = "3600")]
        timeout: NonZeroU64,
    },
    /// Print what the script returned
    Result {
        #[command(flatten)]
        which: Which,
        /// Only this key of it
        #[arg(long, value_name = "KEY")]
        field: Option<String>,
    },
    /// Print a workflow's journal
    Events(EventsArgs),
    /// Print its journal as it grows, until it ends or pauses
    Watch(EventsArgs),
    /// Let a paused workflow through its gate
    Approve(Which),
    /// Stop a workflow, and cancel its runs
    Kill(Which),
}

#[derive(Debug, Args)]
pub struct Which {
    /// The workflow's id. By default, the latest
    pub id: Option<String>,
}

#[derive(Debug, Args)]
pub struct EventsArgs {
    #[command(flatten)]
    pub which: Which,
    /// Only the entries after this one
    #[arg(long, value_name = "SEQ", default_value = "0")]
    pub since: u64,
}

#[derive(Debug, Args)]
pub struct WorkflowRunArgs {
    /// A Python script
    pub script: Option<PathBuf>,
    /// A saved script
    #[arg(long)]
    pub name: Option<String>,
    /// Go on with this workflow, repeating no call
    #[arg(long, value_name = "ID", conflicts_with_all = ["args", "dry_run"])]
    pub resume: Option<String>,
    /// The script's `args`
    #[arg(long, value_name = "JSON")]
    pub args: Option<String>,
    /// At most this many calls
    #[arg(long, value_name = "N")]
    pub budget: Option<NonZeroUsize>,
    /// Show the calls that it would make. The script itself does run
    #[arg(long)]
    pub dry_run: bool,
}
