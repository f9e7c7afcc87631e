//! The thread that answers the system calls which the filter stops. It ends with the last process that has the filter.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::caller::{Answer, Caller};
use super::network::Listeners;
use super::{attributes, network, writes};
use crate::prelude::*;
use crate::process::{receive_descriptors, send_descriptors};
use crate::sandbox::{Ring, Rules, Watch};

/// Shells that read no file of ours before they run a command, and so cannot hand it over.
const UNHOOKED_SHELLS: [&str; 7] = ["sh", "dash", "ash", "busybox", "pwsh", "powershell", "cmd"];

/// How a forked child gives its filter's descriptor to the monitor.
pub struct Monitor(UnixStream);

/// It must be under way before the fork, since the child's `exec` may be the first call that it answers.
pub fn start(rules: Rules, watch: Watch) -> io::Result<Monitor> {
    let (ours, theirs) = UnixStream::pair()?;
    std::thread::Builder::new().name("monitor".to_owned()).spawn(move || {
        let listener = receive_descriptors(&ours).ok()?.pop()?;
        drop(ours);
        serve(&Arc::new(listener), &rules, &watch)
    })?;
    Ok(Monitor(theirs))
}

impl Monitor {
    pub fn hand_over(&self, listener: OwnedFd) -> io::Result<()> {
        send_descriptors(&self.0, &[listener.as_fd()])
    }
}

fn serve(listener: &Arc<OwnedFd>, rules: &Rules, watch: &Watch) -> Option<()> {
    let mut listeners = Listeners::default();
    Caller::prepare(listener);
    loop {
        let mut waiting = [PollFd::new(listener, PollFlags::IN)];
        match poll(&mut waiting, None) {
            Err(Errno::INTR) => continue,
            Ok(_) if waiting[0].revents().contains(PollFlags::IN) => {}
            _ => return None,
        }
        // The caller may have been killed meanwhile.
        let Ok(caller) = Caller::next(listener) else { continue };
        let answer = match caller.call {
            libc::SYS_socket | libc::SYS_socketpair => network::create(&caller),
            libc::SYS_listen => listeners.listen(&caller, watch),
            libc::SYS_connect => listeners.connect(&caller, rules, watch),
            libc::SYS_execve => start_program(&caller, rules, watch),
            call if attributes::CALLS.contains(&call) => attributes::change(&caller, rules),
            call if writes::MOVES.contains(&call) => writes::relink(&caller, rules),
            _ => writes::check(&caller, rules),
        };
        caller.answer(answer);
    }
}

/// Keeps a reviewer's code out of the harness's ring, which has the login and the network.
fn start_program(caller: &Caller, rules: &Rules, watch: &Watch) -> rustix::io::Result<Answer> {
    let Ring::Reviewer { picks_shell } = &rules.ring else { return Ok(Answer::Proceed) };
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (starter, named) = (name_of(&caller.program()?), caller.named_at(libc::AT_FDCWD, 0)?);
    let names = [named.clone(), crate::host::resolve_existing(&named)];
    let is_refused = match picks_shell {
        // A command may have named a filter or a monitor in the copy's config.
        _ if starter == "git" => watch.has_run_commands() && name_of(&named) != "git",
        Some(harness) if starter.starts_with(harness) => names.iter().any(|path| {
            UNHOOKED_SHELLS.contains(&&*name_of(path)) || rules.writable.iter().any(|it| path.starts_with(it))
        }),
        _ => false,
    };
    if is_refused { Err(Errno::ACCESS) } else { Ok(Answer::Proceed) }
}
