//! Persistent worktrees: a branch and a folder in which work is done apart from the user's checkout.

mod audit;
mod bring;
mod carry;
mod checkout;
mod create;
mod dependencies;
mod include;
mod mounts;
mod provenance;
mod relocate;
mod remove;
mod scrub;
mod slot;
mod spares;
mod uncommitted;
mod write;

use std::path::Path;

pub use self::audit::{Audit, Orphan, WorktreeOnDisk};
pub use self::create::{create, discard};
pub use self::remove::{Forcing, Removal};
pub use self::spares::{TIDY_WORD, discard_spare, dispose, idle_spares, serve_tidy};
pub use self::uncommitted::Uncommitted;
use crate::files::entries;

/// How many worktrees there are, of all repositories.
pub fn pool_size(data_home: &Path) -> usize {
    let repositories = entries(data_home).filter(|folder| folder.file_name() != spares::FOLDER);
    repositories.map(|repository| entries(&repository.path()).count()).sum()
}
