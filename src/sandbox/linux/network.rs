//! A closed network that still has the run's own sockets, so that its tests can start a server and talk to it.
//!
//! We connect and listen for the caller, with our own copy of the address, which it therefore cannot change.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, getsockname, socket_with, sockopt};

use super::caller::{Answer, Caller, Held, checked};
use crate::prelude::{File, Path, io};
use crate::sandbox::{Network, Refusal, Rules, Watch};

/// The C library tries these by itself, and does without.
const TRIED_IN_PASSING: [&str; 4] = ["nscd", "systemd", "sss", "dbus"];

/// Only streams, since a datagram names its address each time that it is sent.
pub fn create(caller: &Caller) -> Result<Answer> {
    let kind = caller.number(1) & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    match (caller.number(0), kind, caller.number(2)) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _)
        | (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
        | (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Ok(Answer::Proceed),
        _ => Err(Errno::ACCESS),
    }
}

/// What the run listens on. A Unix socket with a path is told by its folder instead.
#[derive(Default)]
pub struct Listeners {
    /// Each with its socket's inode.
    ports: Vec<(SocketAddr, u64)>,
    abstract_names: Vec<Vec<u8>>,
}

impl Listeners {
    pub fn listen(&mut self, caller: &Caller, watch: &Watch) -> Result<Answer> {
        let socket = caller.descriptor(caller.number(0)).map_err(|_| Errno::ACCESS)?;
        let is_unix = sockopt::socket_domain(&socket)? == AddressFamily::UNIX;
        if !is_unix && !SocketAddr::try_from(getsockname(&socket)?).is_ok_and(|it| it.ip().to_canonical().is_loopback())
        {
            keep_to_loopback(&socket)?;
        }
        rustix::net::listen(&socket, caller.number(1))?;
        let name = getsockname(&socket)?;
        if let Ok(address) = SocketAddr::try_from(name.clone()) {
            let inode = rustix::fs::fstat(&socket)?.st_ino;
            self.ports.push((SocketAddr::new(address.ip().to_canonical(), address.port()), inode));
            if address.ip() == Ipv6Addr::UNSPECIFIED && !sockopt::ipv6_v6only(&socket)? {
                self.ports.push(((Ipv4Addr::UNSPECIFIED, address.port()).into(), inode));
            }
            // A test may have been waiting for its server to start.
            watch.forget(&Refusal::Network(Some(address.port())));
        } else if let Ok(address) = SocketAddrUnix::try_from(name) {
            self.abstract_names.extend(address.abstract_name().map(<[u8]>::to_vec));
        }
        Ok(Answer::Done)
    }

    pub fn connect(&self, caller: &Caller, rules: &Rules, watch: &Watch) -> Result<Answer> {
        let length = usize::try_from(caller.number(2)).ok().filter(|&length| length <= 128).ok_or(Errno::INVAL)?;
        let bytes = caller.bytes(1, length)?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_UNIX, [0, name @ ..]) if self.abstract_names.iter().any(|known| known == name) => {
                Ok(connect_to_path(SocketAddrUnix::new_abstract_name(name)?, None))
            }
            (libc::AF_UNIX, [1..=u8::MAX, ..]) => {
                let path = rest.split(|&byte| byte == 0).next().unwrap_or_default();
                let socket = Held::open(&caller.reach(libc::AT_FDCWD, path), true)?;
                check_path(&socket.place()?, rules, watch)?;
                Ok(connect_to_path(SocketAddrUnix::new(socket.handle())?, Some(socket)))
            }
            (libc::AF_INET, &[high, low, a, b, c, d, ..]) => {
                self.connect_to_port((Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low])).into(), watch)
            }
            (libc::AF_INET6, [high, low, _, _, _, _, rest @ ..]) => {
                let ip = Ipv6Addr::from(*rest.first_chunk::<16>().ok_or(Errno::INVAL)?);
                self.connect_to_port((ip, u16::from_be_bytes([*high, *low])).into(), watch)
            }
            _ => Err(Errno::ACCESS),
        }
    }

    fn connect_to_port(&self, address: SocketAddr, watch: &Watch) -> Result<Answer> {
        let ip = match address.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip if ip.is_loopback() => ip,
            _ => {
                watch.note(Refusal::Network(None));
                return Err(Errno::NETUNREACH);
            }
        };
        let mut on_port = self.ports.iter().filter(|(own, _)| own.port() == address.port()).peekable();
        if on_port.peek().is_none() {
            watch.note(Refusal::Network(Some(address.port())));
        }
        let covers = |own: &SocketAddr| own.ip() == ip || (own.ip().is_unspecified() && own.is_ipv4() == ip.is_ipv4());
        if !on_port.any(|(own, inode)| covers(own) && still_listens(*inode)) {
            return Err(Errno::CONNREFUSED);
        }
        Ok(Answer::Later(Box::new(move |caller| rustix::net::connect(caller.descriptor(caller.number(0))?, &address))))
    }
}

/// Once it is closed, a server of the user's may take its port.
fn still_listens(inode: u64) -> bool {
    const LISTENING: &str = "0A";
    let holds_it = |table: &str| {
        let rows = File::open(table)
            .into_iter()
            .flat_map(|table| BufReader::new(table).lines().skip(1).map_while(io::Result::ok));
        // Those that listen come first.
        let mut listening = rows.take_while(|row| row.split_whitespace().nth(3) == Some(LISTENING));
        listening.any(|row| row.split_whitespace().nth(9).and_then(|it| it.parse().ok()) == Some(inode))
    };
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().any(holds_it)
}

fn check_path(place: &Path, rules: &Rules, watch: &Watch) -> Result<()> {
    let Network::Closed { sockets } = &rules.network else { return Ok(()) };
    if rules.writable.iter().chain(sockets).any(|allowed| place.starts_with(allowed)) {
        return Ok(());
    }
    if !place.iter().any(|name| TRIED_IN_PASSING.iter().any(|tried| name == *tried)) {
        watch.note(Refusal::Socket(place.to_owned()));
    }
    Err(Errno::ACCESS)
}

/// `held` is the file that `address` leads to, if it has one.
fn connect_to_path(address: SocketAddrUnix, held: Option<Held>) -> Answer {
    Answer::Later(Box::new(move |caller| {
        let (_held, number) = (held, caller.number(0));
        if let Ok(socket) = caller.descriptor(number) {
            return rustix::net::connect(socket, &address);
        }
        // Where we cannot have its socket, it gets ours, and so can still reach its supervisor.
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        rustix::net::connect(&socket, &address)?;
        rustix::fs::fcntl_setfl(&socket, caller.flags_of(number) & OFlags::NONBLOCK)?;
        caller.replace_descriptor(number, socket)
    }))
}

/// A server that listens on every address must not be reached from another machine.
#[expect(unsafe_code, reason = "rustix has no SO_BINDTODEVICE")]
fn keep_to_loopback(socket: &OwnedFd) -> Result<()> {
    const INDEX: libc::c_int = 1;
    let (mut bound, mut size) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let (socket, level, option) = (socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX);
    // SAFETY: the option is an int, as is `bound`.
    checked(unsafe { libc::getsockopt(socket, level, option, (&raw mut bound).cast(), &raw mut size) })?;
    if bound == INDEX {
        return Ok(());
    }
    // SAFETY: the same.
    checked(unsafe { libc::setsockopt(socket, level, option, std::ptr::from_ref(&INDEX).cast(), size) })
}
