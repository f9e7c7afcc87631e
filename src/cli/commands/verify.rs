//! `verify`.

use std::num::NonZeroU64;

use crate::cli::app::split_handle;
use crate::cli::prelude::*;
use crate::core::Target;
use crate::model::Options;

#[derive(Debug, Args)]
pub struct VerifyArgs {
    /// An alias, a name, a run id, or an engine for its latest work run. By default, the latest
    handle: Option<String>,
    /// A shell command. By default, the run's latest check
    #[arg(value_name = "COMMAND")]
    check: Option<String>,
    /// End the check after this long
    #[arg(long, value_name = "TIME", value_parser = crate::numbers::seconds::<NonZeroU64>)]
    timeout: Option<NonZeroU64>,
}

pub fn run(app: &App, VerifyArgs { handle, check, timeout }: VerifyArgs) -> Result<Reply> {
    let words = Vec::from_iter(handle.into_iter().chain(check));
    let (handle, check) = split_handle(&words);
    let (project, handle) = app.locate(handle, Wanted::Work)?;
    let options = Options { timeout, group: app.global.group.clone(), ..Options::default() };
    super::launch::run(app, &project.verify_request(Target::Handle(&handle), check.last().cloned(), options)?)
}
