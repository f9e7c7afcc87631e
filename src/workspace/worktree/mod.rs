//! Persistent worktrees: a branch and a folder in which work is done apart from the user's checkout.

mod audit;
mod carry;
mod create;
mod include;
mod provenance;
mod remove;
mod uncommitted;

use std::path::Path;

pub use self::audit::{Audit, Orphan, WorktreeOnDisk};
pub use self::create::{create, discard};
pub use self::remove::{Forcing, Removal};
pub use self::uncommitted::Uncommitted;
use crate::files::entries;

/// How many worktrees there are, of all repositories.
pub fn pool_size(data_home: &Path) -> usize {
    entries(data_home).map(|repository| entries(&repository.path()).count()).sum()
}
