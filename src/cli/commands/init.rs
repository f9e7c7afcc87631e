//! `init`.

use std::io::Write;

use crate::cli::prelude::*;
use crate::config::PROJECT_FILE;
use crate::host::Host;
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

const RETRIES: u32 = 2;

pub fn run(app: &App, InitArgs { check }: InitArgs) -> Result<Reply> {
    let root = app.source()?.root;
    let path = root.join(PROJECT_FILE);
    if path.symlink_metadata().is_ok() {
        return Err(err!(ConfigExists, "{} already exists", path.display()).hint("Edit it, or remove it first."));
    }
    let given = check.filter(|check| !check.trim().is_empty());
    let is_guessed = given.is_none();
    let verify = given.or_else(|| test_command(&root)).ok_or_else(|| {
        err!(NoTestCommand, "found no test command in {}", root.display()).hint("Give it: delegate init './run-tests'")
    })?;
    let content = json!({"work": {"verify": verify, "retries": RETRIES}});
    let written = File::create_new(&path).and_then(|mut file| writeln!(file, "{content:#}"));
    written.context(Code::InvalidProjectConfig, format!("cannot write {}", path.display()))?;
    let warnings = Vec::from_iter(missing_program(&verify, &Host::current()?).filter(|_| is_guessed));
    Ok(app.presenter.reply(&Written { path, verify, warnings }))
}

/// A warning, if the first word of `check` is no program on PATH.
fn missing_program(check: &str, host: &Host) -> Option<String> {
    let program = check.split(' ').next().filter(|word| !word.contains('/') && host.find_program(word).is_none())?;
    Some(format!("{program} is not on PATH, so this check cannot start; install it, or edit {PROJECT_FILE}"))
}

impl View for Written {
    fn text(&self, page: &mut Page) {
        page.block(&format!("wrote {PROJECT_FILE}: work here is now checked with `{}`", self.verify));
        page.warnings(&self.warnings);
        page.note(FAINT, "next: ", "commit it, so that everyone has the same check");
    }
}
