//! The typed API that the command line, the MCP server and workflows all call. It parses and prints nothing.
//!
//! | To | Use |
//! |---|---|
//! | Start runs | [`Group`], [`Scheduler`], [`Project::resume_request`], [`Project::verify_request`] |
//! | Review a change | [`Project::prepare_review`], [`Review`], [`Project::fix_request`] |
//! | Find them | [`Project::find`], [`Project::implied`], [`Project::select`], [`Project::list`], [`Project::spending`] |
//! | Follow and control them | [`events`], [`wait`], [`Project::steer`], [`Project::open_gate`], [`Project::cancel`] |
//! | Bring work back | [`Project::diff`], [`Project::apply`], [`Project::undo`] |
//! | Tidy up | [`Project::remove_worktree`], [`Project::plan_prune`], [`Project::reconcile`], [`Project::clean`] |

mod applied;
mod apply;
mod changes;
mod clean;
mod discard;
mod errand;
mod events;
mod fix;
mod group;
mod implied;
mod judgement;
mod landing;
mod locked_checkout;
mod pick;
mod project;
mod removal;
mod resume;
mod review;
mod review_runs;
mod scheduler;
mod spending;
mod steer;
mod undo;
mod wait;
mod worktrees;

pub use self::applied::{Applied, Conflict};
pub use self::apply::ApplyOptions;
pub use self::changes::Diff;
pub use self::clean::{Cleaned, Kept, LeftoverKind};
pub use self::errand::{ERRAND_WORD, serve_errand};
pub use self::events::{LOGS_EXPIRED, events, latest_events};
pub use self::group::{Group, Update, check_launch, plan_launch};
pub use self::implied::Wanted;
pub use self::pick::{await_decision, decision_of, is_undecided};
pub use self::project::{Filter, Project, Selection, Target};
pub use self::removal::{Prune, Removed, SkipReason};
pub use self::resume::FollowUp;
pub use self::review::{Prepared, ReviewOptions, ReviewRequest};
pub use self::review_runs::{Outcome, Review};
pub use self::scheduler::{Scheduler, Slot};
pub use self::spending::{Grouping, Total};
pub use self::steer::Sent;
pub use self::wait::{Until, cancel_runs, wait};
pub use self::worktrees::Finding;
