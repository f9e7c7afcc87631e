//! Workflows: Python scripts whose `agent()` calls become ordinary runs.
//!
//! Each call is a detached run with a key made from its place in the script. So after any kill, running
//! the script again finds each run that it had started, live or ended, instead of repeating it.

mod blank;
mod call;
mod control;
mod dispatch;
mod driver;

mod dry_run;
mod script;
mod shim;

pub use self::call::Budget;
pub use self::control::{approve, kill, open_project, start};
pub use self::driver::{ENTRY_WORD, serve};
pub use self::dry_run::{DryRunResult, PlannedCall, dry_run};
pub use self::script::Script;
