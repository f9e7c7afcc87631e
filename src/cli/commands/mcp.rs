//! `mcp`.

use std::io::IsTerminal;

use crate::cli::app::Global;
use crate::cli::prelude::*;
use crate::mcp::{Roots, Server};

#[derive(Debug, Args)]
pub struct McpArgs {
    /// How long a tool call waits for its run, before it gives the alias back
    #[arg(long, value_name = "TIME", default_value = "45", value_parser = crate::numbers::seconds::<u64>)]
    wait: u64,
}

pub fn run(app: &App, McpArgs { wait }: McpArgs) -> Result<Reply> {
    if std::io::stdin().is_terminal() {
        return Err(err!(McpFailed, "this is a server for an agent to start, and stdin is a terminal")
            .hint("Register it, as in `claude mcp add delegate -- delegate mcp`."));
    }
    let Global { cwd, auth_profile, no_redact, .. } = &app.global;
    // As the server's folder, it is the default that a call's own `cwd` overrides.
    if let Some(cwd) = cwd {
        std::env::set_current_dir(cwd).context(Code::InvalidCwd, format!("cannot work in {}", cwd.display()))?;
    }
    let server = Server::new(auth_profile.clone(), !no_redact, Duration::from_secs(wait), Roots::new(cwd.is_none()));
    server.serve_stdio().map(|()| Reply::exit(0))
}
