//! Has another process run a command in our place, with our folder and our open files.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_getfd, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::prelude::*;
use crate::threads::detach;

/// Above what any system allows for a command's arguments and variables.
const MOST_BYTES: u64 = 32 << 20;
/// A shell's redirections can name only those below 10.
const DESCRIPTORS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Forwarded {
    pub args: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    cwd: OsString,
    /// Those of the descriptors that come with it.
    numbers: Vec<RawFd>,
}

/// Gives the command's exit code.
#[expect(unsafe_code, reason = "nothing in Rust owns an inherited descriptor")]
pub fn forward(mut server: UnixStream, args: Vec<OsString>, variables: Vec<(OsString, OsString)>) -> io::Result<u8> {
    let open =
        (0..DESCRIPTORS as RawFd).filter(|number| Path::new(&format!("/dev/fd/{number}")).exists() || *number < 3);
    // SAFETY: each is open, and nothing in this process closes what it did not open itself.
    let open = open.map(|number| unsafe { BorrowedFd::borrow_raw(number) });
    let inherited = Vec::from_iter(open.filter(|file| fcntl_getfd(file).is_ok_and(|flags| flags.is_empty())));
    send_descriptors(&server, &inherited)?;
    let numbers = inherited.iter().map(AsRawFd::as_raw_fd).collect();
    let forwarded = Forwarded { args, variables, cwd: std::env::current_dir()?.into(), numbers };
    server.write_all(&serde_json::to_vec(&forwarded)?)?;
    let mut exit_code = [0];
    server.read_exact(&mut exit_code)?;
    Ok(exit_code[0])
}

/// Runs what `make` makes of a client's command, and tells the client how it ended. If the client dies first, the
/// command gets TERM and, after `grace`, KILL.
#[expect(unsafe_code, reason = "std places only the standard three descriptors")]
pub fn serve_forwarded(
    mut client: UnixStream,
    grace: Option<Duration>,
    make: impl FnOnce(&Forwarded) -> io::Result<Command>,
) -> io::Result<()> {
    // Out of the way of the numbers that they are to have.
    let raise = |file: OwnedFd| fcntl_dupfd_cloexec(file, DESCRIPTORS as RawFd);
    let files = receive_descriptors(&client)?.into_iter().map(raise).collect::<rustix::io::Result<Vec<_>>>()?;
    let mut message = serde_json::Deserializer::from_reader(io::BufReader::new((&client).take(MOST_BYTES)));
    let forwarded = Forwarded::deserialize(&mut message)?;
    let places = Vec::from_iter(forwarded.numbers.iter().copied().zip(files));
    let mut command = make(&forwarded)?;
    let place_all = move || {
        for (number, file) in places.iter().filter(|(number, _)| *number < DESCRIPTORS as RawFd) {
            // SAFETY: this replaces a descriptor of the forked child, which is about to become another program.
            if unsafe { libc::dup2(file.as_raw_fd(), *number) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: a few system calls, with no lock and no allocation.
    unsafe { command.pre_exec(place_all) };
    let mut child = command.current_dir(&forwarded.cwd).process_group(0).spawn()?;
    drop(command);

    let (mut watched, group, is_over) =
        (client.try_clone()?, Pid::from_child(&child), Arc::new(AtomicBool::new(false)));
    let has_ended = Arc::clone(&is_over);
    detach(move || {
        // The client says nothing more, so this returns only when it is gone.
        let _ = watched.read(&mut [0]);
        if !has_ended.load(Ordering::SeqCst) && kill_process_group(group, Signal::TERM).is_ok() {
            std::thread::sleep(grace?);
            let _ = kill_process_group(group, Signal::KILL);
        }
        Some(())
    })?;
    let status = child.wait()?;
    is_over.store(true, Ordering::SeqCst);
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    client.write_all(&[code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX)])
}

/// This allocates nothing, so a forked child may call it.
pub fn send_descriptors(socket: &UnixStream, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut attachment = SendAncillaryBuffer::new(&mut space);
    attachment.push(SendAncillaryMessage::ScmRights(files));
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(socket, &[IoSlice::new(b" ")], &mut attachment, SendFlags::empty())
    })?;
    Ok(())
}

/// Fails once the other end is closed.
pub fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    // Another thread may start a program before we can mark them ourselves.
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut attachment = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attachment, flags)
    })?;
    let Some(RecvAncillaryMessage::ScmRights(files)) = attachment.drain().next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    files.map(|file| Ok(fcntl_setfd(&file, FdFlags::CLOEXEC).map(|()| file)?)).collect()
}
