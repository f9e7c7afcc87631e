//! Cancelling a run from another process.

use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;

use rustix::fs::{Mode, OFlags};

use crate::error::{Code, Error};
use crate::store::{Failure, FailureKind, Phase, Stored};

/// Asks a live run's supervisor to end it.
pub fn request_cancel(Stored { record, run }: &Stored) -> io::Result<()> {
    // The channel of an ended run may by now be that of the run that resumed it.
    if !record.is_supervised() {
        return Ok(());
    }
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut control = std::fs::File::from(rustix::fs::open(run.spec().scratch.control(), flags, Mode::empty())?);
    // The path comes from a record, which must not be able to make us write to a file.
    if !control.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("its control channel is not a FIFO"));
    }
    control.write_all(b"c")
}

/// Closes a lost run, which takes it off the list of active ones.
pub fn seal_as_cancelled(stored: &mut Stored) -> io::Result<()> {
    let Some(state) = &mut stored.run.state else { return Ok(()) };
    if let Phase::Ended(outcome) = &mut state.phase {
        let error = Error::new(Code::CancelledByUser, "the run was cancelled after its supervisor had died");
        outcome.failure = Some(Failure { kind: FailureKind::Cancelled, error, exit_code: 1 });
    }
    stored.record.write_state(state)
}
