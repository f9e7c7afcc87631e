//! Merges a run's changes into the working tree as it is now. The index and HEAD play no part.
//!
//! Everything is decided first, in [`merge`], and only then does [`write`] touch a file.

mod merge;
mod write;

use serde::Serialize;

pub use self::merge::Merge;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    /// Both changed the same lines.
    Content,
    /// Both changed it, and it is binary or a symlink.
    NotText,
    DeletedByYou,
    DeletedByAgent,
    /// The agent made a file where the user has something else.
    InTheWay,
    /// It lies in `.git` or `.delegate`, or outside the checkout.
    Forbidden,
}

impl ConflictKind {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Content => "you both changed the same lines",
            Self::NotText => "you both changed it, and it cannot be merged as text",
            Self::DeletedByYou => "the agent changed it, and you deleted or moved it",
            Self::DeletedByAgent => "the agent deleted it, and you changed it",
            Self::InTheWay => "something of yours is in its way",
            Self::Forbidden => "nothing may be written there",
        }
    }
}
