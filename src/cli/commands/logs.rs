//! `logs`: one transcript for every harness.

use crate::cli::prelude::*;
use crate::core;
use crate::view::transcript::Line;

#[derive(Debug, Args)]
pub struct LogsArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// Go on printing until the run ends
    #[arg(long, short)]
    pub follow: bool,
}

pub fn run(app: &App, args: &LogsArgs) -> Result<Reply> {
    let run = args.target.choose(app, Wanted::Any)?.find()?.run;
    core::events(run, args.follow, |event, run| app.presenter.stream(&Line { event, run }))?;
    Ok(Reply::exit(0))
}
