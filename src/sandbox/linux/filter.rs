//! The seccomp filter: which system calls go to the monitor, and which are refused outright.

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::LazyLock;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter,
};
use rustix::io::Errno;

use super::{attributes, can_move_between_folders, writes};
use crate::prelude::*;
use crate::sandbox::{Network, Ring, Rules};

/// The kernel's `AUDIT_ARCH` for the system calls that we know. Elsewhere nothing is watched.
const ARCHITECTURE: Option<u32> = match () {
    () if cfg!(target_arch = "x86_64") => Some(0xc000_003e),
    () if cfg!(target_arch = "aarch64") => Some(0xc000_00b7),
    () => None,
};
/// Marks a call of the x32 kind, whose numbers are others.
const X32: u32 = 0x4000_0000;

/// `setxattrat`, `removexattrat` and `file_setattr`. Programs fall back on the older calls, which we watch.
const TOO_NEW: [c_long; 3] = [463, 466, 469];
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR` change a file that is open only for reading. `TIOCSTI` types on a terminal.
const REFUSED_IOCTLS: [u32; 3] = [0x4008_6602, 0x401c_5820, 0x5412];

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const ASK: u32 = libc::SECCOMP_RET_USER_NOTIF;
const PRETEND: u32 = libc::SECCOMP_RET_ERRNO;
const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const UNKNOWN: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

pub struct Filter(Vec<sock_filter>);

/// Whether a monitor works here. A process can have only one, and ours must be able to read its memory.
pub fn can_watch() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let may_read_memory = match scope.trim() {
            "2" => rustix::process::geteuid().is_root(),
            scope => scope != "3",
        };
        // A filter lasts as long as its thread.
        let trial = || rustix::thread::set_no_new_privs(true).is_ok() && Filter(vec![give(ALLOW)]).install().is_ok();
        let passes = || std::thread::Builder::new().spawn(trial).is_ok_and(|thread| thread.join().unwrap_or(false));
        ARCHITECTURE.is_some() && may_read_memory && passes()
    });
    *CAN
}

impl Filter {
    /// `foreign` is for the calls of another architecture.
    fn opening(foreign: u32) -> Self {
        let native = ARCHITECTURE.unwrap_or_default();
        let mut filter = Self(vec![
            load(4),
            jump(BPF_JEQ, native, 1, 0),
            give(foreign),
            load(0),
            jump(BPF_JGE, X32, 0, 1),
            give(UNKNOWN),
        ]);
        // Before Linux 6.2, Landlock lets a file that is opened only for reading be emptied.
        for &(call, flags) in writes::OPENS {
            let mask = sock_filter {
                code: (BPF_ALU | BPF_AND | BPF_K) as u16,
                jt: 0,
                jf: 0,
                k: (libc::O_ACCMODE | libc::O_TRUNC) as u32,
            };
            let body = [
                load(16 + 8 * flags),
                mask,
                jump(BPF_JSET, libc::O_TRUNC as u32, 0, 3),
                jump(BPF_JEQ, (libc::O_TRUNC | libc::O_WRONLY) as u32, 2, 0),
                jump(BPF_JEQ, (libc::O_TRUNC | libc::O_RDWR) as u32, 1, 0),
                give(REFUSE),
                load(0),
            ];
            filter.0.extend([jump(BPF_JEQ, call as u32, 0, body.len() as u8)].into_iter().chain(body));
        }
        // Its flags are out of a filter's sight.
        filter.always(&[libc::SYS_openat2], UNKNOWN);
        filter
    }

    /// For a reviewer with no monitor. It has no shell to build in, so its changes to modes and times can all be ignored.
    pub fn ignoring_attributes() -> Self {
        let mut filter = Self::opening(ALLOW);
        filter.always(&[libc::SYS_truncate], REFUSE);
        filter.always(attributes::CALLS, PRETEND);
        filter.always(&TOO_NEW, UNKNOWN);
        filter.0.push(give(ALLOW));
        filter
    }

    pub fn new(rules: &Rules) -> Self {
        let is_closed = rules.network != Network::Open;
        // A build may run 32-bit programs. A review has no need to, and they would go unwatched.
        let mut filter = Self::opening(if is_closed { UNKNOWN } else { ALLOW });
        filter.always(attributes::CALLS, ASK);
        filter.always(&TOO_NEW, UNKNOWN);
        // Its work is done without system calls.
        filter.always(&[libc::SYS_io_uring_setup], UNKNOWN);
        filter.when(libc::SYS_ioctl, 1, BPF_JEQ, &REFUSED_IOCTLS, REFUSE);
        // We could no longer read the arguments of a process that did this.
        filter.when(libc::SYS_prctl, 0, BPF_JEQ, &[libc::PR_SET_DUMPABLE as u32], PRETEND);
        if !rules.guarded.is_empty() {
            filter.always(writes::CALLS, ASK);
            for &(call, flags) in writes::OPENS {
                filter.when(call, flags, BPF_JSET, &[writes::WRITING], ASK);
            }
        }
        if !rules.guarded.is_empty() || !can_move_between_folders() {
            filter.always(writes::MOVES, ASK);
        }
        if is_closed {
            filter.always(&[libc::SYS_socket, libc::SYS_socketpair, libc::SYS_connect, libc::SYS_listen], ASK);
            // With this flag, sending connects.
            for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
                filter.when(call, flags, BPF_JSET, &[libc::MSG_FASTOPEN as u32], REFUSE);
            }
        }
        if matches!(rules.ring, Ring::Reviewer { .. }) {
            filter.always(&[libc::SYS_execve], ASK);
        }
        filter.0.push(give(ALLOW));
        filter
    }

    fn always(&mut self, calls: &[c_long], action: u32) {
        self.0.extend(calls.iter().flat_map(|&call| [jump(BPF_JEQ, call as u32, 0, 1), give(action)]));
    }

    /// Takes `action` if the low half of the call's `argument` passes `test` against one of `values`.
    fn when(&mut self, call: c_long, argument: u32, test: u32, values: &[u32], action: u32) {
        let mut body = vec![load(16 + 8 * argument)];
        body.extend(values.iter().flat_map(|&value| [jump(test, value, 0, 1), give(action)]));
        body.push(give(ALLOW));
        self.0.push(jump(BPF_JEQ, call as u32, 0, body.len() as u8));
        self.0.extend(body);
    }

    /// For this thread and all that it starts. Gives the descriptor on which their calls arrive.
    #[expect(unsafe_code, reason = "the kernel gives the descriptor as a number")]
    pub fn install(&self) -> rustix::io::Result<OwnedFd> {
        // From Linux 5.19, a signal need not interrupt a call that the monitor has begun to carry out.
        let listening = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener =
            self.apply(listening | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| self.apply(listening))?;
        // SAFETY: the kernel has just made this descriptor, for us alone.
        Ok(unsafe { OwnedFd::from_raw_fd(listener) })
    }

    #[expect(unsafe_code, reason = "rustix has no seccomp")]
    pub fn apply(&self, flags: libc::c_ulong) -> rustix::io::Result<i32> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Older kernels would otherwise slow every filtered process down, against speculation.
        let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` points at our instructions, which the kernel only copies.
        let result =
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
        i32::try_from(result).ok().filter(|&result| result >= 0).ok_or(Errno::NOSYS)
    }
}

/// A word of the kernel's `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: if_true, jf: if_false, k: value }
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}
