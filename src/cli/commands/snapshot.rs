//! `snapshot`.

use crate::cli::app::{App, TargetArgs};
use crate::error::{Code, Result};
use crate::view::Reply;
use crate::view::runs::Snapshot;

pub fn run(app: &App, target: &TargetArgs) -> Result<Reply> {
    let resolved = app.project()?.find(target.one(Code::AmbiguousSnapshotTarget)?, |_| true)?;
    Ok(app.presenter.reply(&Snapshot::new(&resolved, &app.presenter.redactor)))
}
