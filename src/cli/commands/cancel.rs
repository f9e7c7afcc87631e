//! `cancel`.

use crate::cli::prelude::*;
use crate::core::Target;
use crate::process::block_on;
use crate::view::runs::Snapshot;

#[derive(Debug, Args)]
pub struct CancelArgs {
    /// Aliases, names, run ids, or engines for their latest runs; or one review. By default, the latest that is running
    #[arg(value_name = "HANDLE")]
    pub handles: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.cancel.v1")]
struct Cancelled<'a> {
    runs: Vec<Snapshot<'a>>,
}

pub fn run(app: &App, args: &CancelArgs) -> Result<Reply> {
    let (project, group, mut handles) = (app.project()?, app.global.group.as_deref(), args.handles.clone());
    if handles.is_empty() && group.is_none() {
        handles.push(match project.sole_live_review()? {
            Some(review) => review.plan.alias,
            None => app.locate(None, Wanted::Live)?.1,
        });
    }
    let runs = match project.sole_review(&handles, group)? {
        Some(review) => block_on(review.cancel())?,
        None => block_on(project.cancel(project.select(handles.iter().map(|handle| Target::Handle(handle)), group)?))?,
    };
    let runs = runs.iter().map(|resolved| Snapshot::new(resolved, &app.presenter.redactor)).collect();
    Ok(app.presenter.reply(&Cancelled { runs }))
}

impl View for Cancelled<'_> {
    fn text(&self, page: &mut Page) {
        self.runs.iter().for_each(|snapshot| snapshot.brief(page));
    }
}
