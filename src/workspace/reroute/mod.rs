//! Whatever leads back into the source is made to lead to the workspace, so that a check tests the run's files.

pub(super) mod cargo;
pub(super) mod overlay;
pub(super) mod python;
mod routes;
mod variables;

pub(super) use self::routes::Routes;
pub use self::variables::Reroute;

/// In a workspace: our stand-ins for what the user has outside the source.
pub(super) const OWN_FOLDER: &str = crate::model::MIRROR_FOLDER;
