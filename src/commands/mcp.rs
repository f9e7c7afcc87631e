//! `mcp`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::time::Duration;

use super::Session;
use crate::cli::Global;
use crate::error::{Code, Context, Error, Result};
use crate::mcp::Server;
use crate::output::Reply;

pub fn run(session: &Session, wait: u64) -> Result<Reply> {
    if std::io::stdin().is_terminal() {
        return Err(Error::new(Code::McpFailed, "this is a server for an agent to start, and stdin is a terminal")
            .hint("Register it, as in `claude mcp add delegate -- delegate mcp`."));
    }
    let Global { cwd, auth_profile, no_redact, .. } = &session.global;
    // As the server's folder, it is the default that a call's own `cwd` overrides.
    if let Some(cwd) = cwd {
        std::env::set_current_dir(cwd).context(Code::InvalidCwd, format!("cannot work in {}", cwd.display()))?;
    }
    let profile = auth_profile.iter().map(|name| format!("--auth-profile={name}"));
    let globals = profile.chain(no_redact.then(|| "--no-redact".to_owned())).map(OsString::from).collect();
    // Found now: after an upgrade, the system names the file that was replaced.
    let program = std::env::current_exe().context(Code::McpFailed, "cannot find delegate's own executable")?;
    Server { program, globals, patience: Duration::from_secs(wait) }.serve_stdio().map(|()| Reply::exit(0))
}
