//! `init`.

use std::io::Write;

use crate::cli::prelude::*;
use crate::config::PROJECT_FILE;
use crate::workspace::test_command;

#[derive(Debug, Args)]
pub struct InitArgs {
    /// The shell command that checks work here. By default, the project's own test command
    #[arg(value_name = "COMMAND")]
    check: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.init.v1")]
struct Written {
    path: PathBuf,
    verify: String,
}

const RETRIES: u32 = 2;

pub fn run(app: &App, InitArgs { check }: InitArgs) -> Result<Reply> {
    let root = app.source()?.root;
    let path = root.join(PROJECT_FILE);
    if path.symlink_metadata().is_ok() {
        return Err(err!(ConfigExists, "{} already exists", path.display()).hint("Edit it, or remove it first."));
    }
    let verify = check.filter(|check| !check.trim().is_empty()).or_else(|| test_command(&root)).ok_or_else(|| {
        err!(NoTestCommand, "found no test command in {}", root.display()).hint("Give it: delegate init './run-tests'")
    })?;
    let content = json!({"work": {"verify": verify, "retries": RETRIES}});
    let written = File::create_new(&path).and_then(|mut file| writeln!(file, "{content:#}"));
    written.context(Code::InvalidProjectConfig, format!("cannot write {}", path.display()))?;
    Ok(app.presenter.reply(&Written { path, verify }))
}

impl View for Written {
    fn text(&self, page: &mut Page) {
        page.block(&format!("wrote {PROJECT_FILE}: work here is now checked with `{}`", self.verify));
        page.note(FAINT, "next: ", "commit it, so that everyone has the same check");
    }
}
