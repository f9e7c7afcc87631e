//! The typed API that the command line, the MCP server and workflows all call. It parses and prints nothing.
//!
//! | To | Use |
//! |---|---|
//! | Start runs | [`Group`], [`Scheduler`], [`Project::resume_request`], [`Project::verify_request`] |
//! | Find them | [`Project::find`], [`Project::select`], [`Project::list`] |
//! | Follow and control them | [`events`], [`wait`], [`Project::cancel`] |
//! | Bring work back | [`Project::diff`], [`Project::apply`], [`Project::undo`] |
//! | Tidy up | [`Project::remove_worktree`], [`Project::plan_prune`], [`Project::reconcile`], [`Project::clean`] |

mod apply;
mod changes;
mod clean;
mod events;
mod group;
mod judgement;
mod landing;
mod project;
mod removal;
mod resume;
mod scheduler;
mod undo;
mod wait;
mod worktrees;
mod writing;

pub use self::apply::{Applied, ApplyOptions, Conflict};
pub use self::changes::Diff;
pub use self::clean::{Cleaned, Kept, LeftoverKind};
pub use self::events::{LOGS_EXPIRED, events};
pub use self::group::{Group, Update, check_launch, plan_launch};
pub use self::project::{Filter, Project, Selection, Target};
pub use self::removal::{Prune, Removed, SkipReason};
pub use self::resume::FollowUp;
pub use self::scheduler::{Scheduler, Slot};
pub use self::wait::{Until, cancel_runs, wait};
pub use self::worktrees::Finding;
