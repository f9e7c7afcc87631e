//! `diff`. A patch is never redacted: it must apply as it is.

use std::borrow::Cow;
use std::io::IsTerminal;

use crate::cli::prelude::*;
use crate::core::Diff;
use crate::model::{Delta, RunId};
use crate::store::Run;
use crate::view::Presenter;
use crate::view::changes::{ChangedFile, Stat, coloured_patch, stat_lines};

#[derive(Debug, Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// A line for each file, instead of the patch
    #[arg(long)]
    pub stat: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.diff.v1", rename_all = "camelCase")]
struct Changed<'a> {
    alias: &'a str,
    run_id: &'a RunId,
    /// The aliases of the runs whose changes these are.
    chain: Vec<&'a str>,
    files: Vec<ChangedFile>,
    stat: Stat,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip)]
    stat_of: Option<&'a [Delta]>,
}

pub fn run(app: &App, args: &DiffArgs) -> Result<Reply> {
    let Diff { chain, deltas, patch, mut warnings } =
        app.project()?.diff(args.target.one(Code::InvalidOptionCombination)?, !args.stat)?;
    let format = app.presenter.format;
    let (exact, shown) =
        if format == Format::Text && !std::io::stdout().is_terminal() { (patch, None) } else { (None, patch) };
    let shown = shown.as_deref().map(String::from_utf8_lossy);
    if format == Format::Json && matches!(shown, Some(Cow::Owned(_))) {
        warnings.push("some of the patch is not UTF-8, which JSON cannot hold; without --json it is exact".to_owned());
    }
    let diff = Changed {
        alias: chain.author().alias(),
        run_id: chain.author().id(),
        chain: chain.runs.iter().map(Run::alias).collect(),
        files: deltas.iter().map(ChangedFile::from).collect(),
        stat: Stat::of(&deltas),
        patch: shown,
        warnings,
        stat_of: args.stat.then_some(&deltas),
    };
    Ok(Presenter::new(format, false).reply(&diff).with_exact(exact.unwrap_or_default()))
}

impl View for Changed<'_> {
    fn text(&self, page: &mut Page) {
        if self.files.is_empty() {
            page.note(FAINT, format!("{} changed nothing", self.chain.join(", ")), "");
        } else if let Some(deltas) = self.stat_of {
            stat_lines(deltas, page);
            page.block(&format!(" {}", self.stat.raw));
        }
        coloured_patch(self.patch.as_deref().unwrap_or_default(), page);
        page.warnings(&self.warnings);
    }
}
