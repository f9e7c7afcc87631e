//! `snapshot`.

use super::Session;
use crate::cli::Target;
use crate::error::{Code, Result};
use crate::output::Reply;
use crate::output::runs::Snapshot;

pub fn run(session: &Session, target: &Target) -> Result<Reply> {
    let resolved = session.target(target, Code::AmbiguousSnapshotTarget, |_| true)?;
    Ok(session.presenter.reply(&Snapshot::new(&resolved, &session.presenter.redactor)))
}
