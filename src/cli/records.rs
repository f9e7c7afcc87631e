//! The arguments of the commands that work on recorded runs.

use std::num::{NonZeroU64, NonZeroUsize};

use clap::Args;

#[derive(Debug, Args)]
pub struct Filter {
    /// Only this engine's runs
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// At most this many
    #[arg(long, value_name = "N", default_value = "20")]
    pub limit: NonZeroUsize,
}

#[derive(Debug, Args)]
pub struct RunsArgs {
    /// Only running and stale runs
    #[arg(long, group = "which")]
    pub active: bool,
    /// Only running runs
    #[arg(long, group = "which")]
    pub running: bool,
    /// Only runs whose supervisor died
    #[arg(long, group = "which")]
    pub stale: bool,
    /// Runs of any status, as is the default
    #[arg(long, group = "which")]
    pub recent: bool,
    /// Show which run started which, with usage summed over descendants
    #[arg(long)]
    pub tree: bool,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Debug, Args)]
pub struct PsArgs {
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Debug, Args)]
pub struct Target {
    /// An alias such as codex-3, a run id, or ENGINE or ENGINE:MODEL for the latest such run
    pub handle: Option<String>,
    /// This engine's latest run
    #[arg(long, value_name = "ENGINE")]
    pub latest: Option<String>,
}

#[derive(Debug, Args)]
pub struct RunOutputArgs {
    #[command(flatten)]
    pub target: Target,
    /// The report, as is the default where there is one
    #[arg(long)]
    pub completion_report: bool,
    /// The end of the harness's stdout
    #[arg(long)]
    pub stdout: bool,
    /// The end of its stderr
    #[arg(long)]
    pub stderr: bool,
    /// This many lines of a log [default: 80]
    #[arg(long, value_name = "N")]
    pub tail: Option<NonZeroUsize>,
    /// At most this many characters of a log [default: 60000]
    #[arg(long, value_name = "N")]
    pub max_chars: Option<NonZeroUsize>,
    /// Whole logs
    #[arg(long, conflicts_with_all = ["tail", "max_chars"])]
    pub raw: bool,
}

#[derive(Debug, Args)]
pub struct WaitArgs {
    /// Aliases, run ids, or engines for their latest runs
    #[arg(value_name = "HANDLE")]
    pub handles: Vec<String>,
    /// This engine's latest run
    #[arg(long, value_name = "ENGINE")]
    pub latest: Option<String>,
    /// Stop waiting after this long, with exit code 124. The runs go on
    #[arg(long, value_name = "SECONDS", default_value = "3600")]
    pub timeout: NonZeroU64,
    /// Return as soon as one of them has ended
    #[arg(long)]
    pub any: bool,
    /// Has no effect: nothing is polled
    #[arg(long, value_name = "SECONDS", hide = true)]
    pub interval: Option<f64>,
    /// Print each run's report too
    #[arg(long)]
    pub completion_report: bool,
}

#[derive(Debug, Args)]
pub struct CancelArgs {
    /// Aliases, run ids, or engines for their latest runs
    #[arg(value_name = "HANDLE")]
    pub handles: Vec<String>,
}

#[derive(Debug, Args)]
pub struct LogsArgs {
    #[command(flatten)]
    pub target: Target,
    /// Go on printing until the run ends
    #[arg(long, short)]
    pub follow: bool,
}

#[derive(Debug, Args)]
pub struct CleanArgs {
    /// Only what has been idle for this long
    #[arg(long, value_name = "DAYS", default_value = "7")]
    pub older_than: u32,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct LedgerArgs {
    /// Only the latest entries
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
}
