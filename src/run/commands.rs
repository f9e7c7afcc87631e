//! The supervisor's end of the [handover](crate::sandbox::handover) of a harness's commands.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use tokio::task::JoinSet;

use super::broker::accept_from_own_run;
use crate::env_vars::DELEGATE_RUN_ID;
use crate::files::{Stamp, remove};
use crate::host::Host;
use crate::model::Spec;
use crate::prelude::*;
use crate::process::{self, die_with_parent, send_descriptors};
use crate::sandbox::handover::{Handover, SERVER_WORD};
use crate::sandbox::{Rules, Watch};

/// It serves until the result is dropped.
pub fn listen(spec: &Spec, rules: &Rules, watch: &Watch, host: &Host) -> io::Result<JoinSet<()>> {
    let git_config = host.home.join(".gitconfig");
    let socket = Handover::socket(&spec.scratch);
    remove(&socket)?;
    let listener = tokio::net::UnixListener::bind(socket)?;
    let (spec, rules, watch) = (spec.clone(), rules.clone(), watch.clone());
    Ok(JoinSet::from_iter([async move {
        let (mut server, mut retired, mut seen) = (None, Vec::new(), Stamp::at(&git_config));
        loop {
            let client = accept_from_own_run(&listener, &spec.scratch.root).await;
            watch.note_command();
            // Git replaces this file to change it, and the new one is not among those that the ring was granted.
            if std::mem::replace(&mut seen, Stamp::at(&git_config)) != seen {
                retired.extend(server.take());
            }
            let pass_to = |server: &UnixStream| send_descriptors(server, &[client.as_fd()]).is_ok();
            // It is started only when needed, and again if a command has killed it. A client that gets no answer says so.
            server = server.filter(pass_to).or_else(|| {
                let started = start_server(&spec, &rules, &watch);
                started.inspect_err(|cause| tracing::warn!(%cause, "no ring for commands")).ok().filter(pass_to)
            });
        }
    }]))
}

/// It is our child, so it is reaped with the rest of the run. It exits when the result is dropped.
fn start_server(spec: &Spec, rules: &Rules, watch: &Watch) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut server = rules.command(process::own_program()?, watch)?;
    server.arg(SERVER_WORD).env_clear().env(DELEGATE_RUN_ID, spec.id.as_str()).current_dir("/");
    die_with_parent(&mut server);
    server.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(|_| ours)
}
