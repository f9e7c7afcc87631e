//! Lets a confined agent delegate.
//!
//! From inside its sandbox, `delegate` can read no record and no other harness can start. So it hands its arguments
//! and open files to the run's supervisor, which runs the same command beside the sandbox: still inside the run, with
//! the supervisor's environment, and held to an [`Enclosure`](crate::sandbox::Enclosure).

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use tokio::net::UnixListener;
use tokio::task::JoinSet;

use crate::env_vars::{DELEGATE_BROKERED, DELEGATE_PARENT};
use crate::model::{Sandbox, Spec};
use crate::plan::{Parent, Plan};
use crate::prelude::*;
use crate::process::{self, Forwarded, die_with_parent};

/// The first argument of a process that serves one such command.
pub const ENTRY_WORD: &str = "__broker";

fn socket_of(spec: &Spec) -> PathBuf {
    spec.scratch.temp.join(".delegate")
}

/// If the socket cannot be made, only nested commands fail, and they say why.
/// It listens until the result is dropped.
pub fn listen(plan: &Plan) -> JoinSet<()> {
    let spec = &plan.spec;
    let scratch = spec.scratch.root.clone();
    let accept = |listener: UnixListener| async move {
        loop {
            let client = accept_from_own_run(&listener, &scratch).await;
            // It is our child, so it is reaped and ended with the rest of the run.
            let _ = process::own_command(ENTRY_WORD).and_then(|mut broker| {
                broker.env(DELEGATE_PARENT, &scratch).stdin(OwnedFd::from(client)).stderr(Stdio::null()).spawn()
            });
        }
    };
    // A harness that takes over may be confined where the first was not.
    if spec.pure || plan.launches.iter().all(|launch| launch.engine.sandbox == Sandbox::None) {
        return JoinSet::new();
    }
    JoinSet::from_iter(UnixListener::bind(socket_of(spec)).map(accept))
}

/// The next client that is not of another run, which would get this one's rights. `scratch` is this run's.
pub(super) async fn accept_from_own_run(listener: &UnixListener, scratch: &Path) -> UnixStream {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Such as for want of descriptors, which passes.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // For a command with no network, it is we who connect.
        let peer = client
            .peer_cred()
            .ok()
            .and_then(|peer| peer.pid())
            .filter(|&pid| pid.cast_unsigned() != std::process::id());
        if peer.and_then(process::supervisor_above).is_none_or(|run| run == scratch)
            && let Ok(client) = client.into_std()
            && client.set_nonblocking(false).is_ok()
        {
            return client;
        }
    }
}

/// Has the supervisor of `parent` run this process's command, and gives its exit code.
pub fn forward(parent: &Parent) -> io::Result<u8> {
    // A sandbox that cuts off the network forbids this socket too. A way round it would give the network back.
    let socket = UnixStream::connect(socket_of(&parent.spec)).map_err(|cause| match cause.kind() {
        io::ErrorKind::PermissionDenied if parent.engine.sandbox == Sandbox::Native => io::Error::other(format!(
            "{}'s sandbox allows no connections in this run, so it cannot delegate",
            parent.engine.name
        )),
        _ => cause,
    })?;
    process::forward(socket, std::env::args_os().skip(1).collect(), Vec::new())
}

/// The whole life of a broker process. The client is on its stdin.
pub fn serve() -> Result<()> {
    let command_of = |forwarded: &Forwarded| {
        let parent = Parent::find().map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)?;
        let mut command = Command::new(process::own_program()?);
        // Those would make it a supervisor or a driver.
        if forwarded.args.first().is_some_and(|word| word.as_encoded_bytes().starts_with(b"__")) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        command.args(&forwarded.args).env(DELEGATE_BROKERED, fs::read_to_string(parent.spec.scratch.enclosure())?);
        die_with_parent(&mut command);
        Ok(command)
    };
    // A client that dies cancels the command, as it would its own.
    let served =
        io::stdin().as_fd().try_clone_to_owned().and_then(|it| process::serve_forwarded(it.into(), None, command_of));
    served.context(Code::ChildLaunchFailed, "cannot run a nested command")
}
