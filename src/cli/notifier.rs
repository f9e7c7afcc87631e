//! The process that runs the user's `notify` command, with a run's envelope on its stdin.

use std::io::{Seek, Write};
use std::os::fd::AsFd;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::env_vars::DELEGATE_BROKERED;
use crate::prelude::*;
use crate::process::{self, block_on};
use crate::run::{Launched, Notice};
use crate::view::envelope::Envelope;
use crate::view::{Format, Presenter};

const PATIENCE: Duration = Duration::from_secs(60);

/// Its stderr, which the command prints to as well, is the record's `notify.log`.
pub fn serve() -> Result<()> {
    process::leave_the_caller();
    let failed = "the notify command failed";
    let Notice { notify, finished } = json::from_reader(io::stdin().lock()).context(Code::ChildLaunchFailed, failed)?;
    let (presenter, detached) = (Presenter::new(Format::Json, true), finished.run.is_live);
    let launched = Launched { finished, reused: false, detached };
    let envelope = presenter.json_line(&Envelope::new(&launched, &presenter.redactor));
    let run = async {
        let mut input = tempfile::tempfile()?;
        input.write_all(envelope.as_bytes()).and_then(|()| input.rewind())?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", "--", &notify.command]).current_dir(&notify.folder).env_remove(DELEGATE_BROKERED);
        let mut child =
            shell.process_group(0).stdin(input).stdout(io::stderr().as_fd().try_clone_to_owned()?).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        match tokio::time::timeout(PATIENCE, child.wait()).await {
            Ok(Ok(status)) if !status.success() => Err(io::Error::other(status.to_string())),
            Ok(waited) => waited.map(drop),
            Err(late) => {
                group.map_or(Ok(()), |group| Ok(kill_process_group(group, Signal::KILL)?)).and(Err(late.into()))
            }
        }
    };
    block_on(async { run.await.context(Code::ChildLaunchFailed, failed) })
}
