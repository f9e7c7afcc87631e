//! `verify`.

use std::num::NonZeroU64;

use crate::cli::prelude::*;
use crate::core::Target;
use crate::model::Options;

#[derive(Debug, Args)]
pub struct VerifyArgs {
    /// An alias, a run id, or an engine for its latest work run
    handle: Option<String>,
    /// A shell command. By default, the run's latest check
    #[arg(value_name = "COMMAND")]
    check: Option<String>,
    /// End the check after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = crate::numbers::whole::<NonZeroU64>)]
    timeout: Option<NonZeroU64>,
}

pub fn run(app: &App, VerifyArgs { handle, check, timeout }: VerifyArgs) -> Result<Reply> {
    let handle = handle.ok_or_else(Project::missing_handle)?;
    let options = Options { timeout, group: app.global.group.clone(), ..Options::default() };
    super::launch::run(app, &app.project()?.verify_request(Target::Handle(&handle), check, options)?)
}
