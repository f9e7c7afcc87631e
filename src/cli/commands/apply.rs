//! `apply` and `undo`.

use crate::cli::prelude::*;
use crate::core::{Applied, ApplyOptions, Conflict};

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    options: ApplyOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Merged {
    schema: &'static str,
    #[serde(flatten)]
    applied: Applied,
    exit_code: u8,
}

pub fn run(app: &App, args: &ApplyArgs) -> Result<Reply> {
    let commits = args.options.commit || args.options.branch.is_some();
    let chosen = args.target.choose(app, Wanted::ToApply { commits })?;
    let applied = chosen.project.apply(chosen.target(), &args.options)?;
    Ok(app.presenter.reply(&Merged { schema: "delegate.apply.v1", exit_code: applied.error.is_some().into(), applied }))
}

pub fn undo(app: &App, target: &TargetArgs) -> Result<Reply> {
    let chosen = target.choose(app, Wanted::ToUndo)?;
    let applied = chosen.project.undo(chosen.target())?;
    Ok(app.presenter.reply(&Merged { schema: "delegate.undo.v1", exit_code: applied.error.is_some().into(), applied }))
}

impl View for Merged {
    fn text(&self, page: &mut Page) {
        let is_clean = |path: &&String| !self.applied.conflicts.iter().any(|conflict| conflict.path == **path);
        let [write, delete, mark] = if self.applied.check {
            ["to write", "to delete", "it would get markers"]
        } else {
            ["written", "deleted", "it has markers"]
        };
        let written = self.applied.written.iter().filter(is_clean).map(|path| (write, path));
        for (word, path) in written.chain(self.applied.deleted.iter().map(|path| (delete, path))) {
            page.span(GOOD, format!("{word:<10}")).block(path);
        }
        for Conflict { path, reason, marked } in &self.applied.conflicts {
            let state = if *marked { mark } else { "yours is left as it is" };
            page.span(BAD, "conflict  ").span(PLAIN, format!("{path}: {}; {state}\n", reason.explain()));
        }
        for (alias, recovery) in &self.applied.discarded {
            page.span(CAUTION, "discarded ").block(alias);
            recovery.iter().for_each(|note| _ = page.note(FAINT, format!("{alias}: "), note));
        }
        page.block(&self.applied.message).warnings(&self.applied.warnings);
        self.applied.next_actions.iter().for_each(|action| _ = page.note(FAINT, "next: ", action));
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}
