//! Landlock for files, and a seccomp filter for what Landlock cannot see. Neither needs privileges or a namespace.
//!
//! The filter stops a few system calls, and a thread of ours, the monitor, decides on each.

mod attributes;
mod caller;
mod filter;
mod monitor;
mod network;
mod writes;

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use self::filter::Filter;
pub use self::filter::can_watch;
use super::{NOT_ENFORCED, Network, Ring, Rules, Watch};
use crate::files::entries;
use crate::model::Sandbox;
use crate::prelude::*;

/// Not all of `/dev`: as root, that would include the disks.
const DEVICES: [&str; 9] = [
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",
    "/dev/shm",
];

/// What root keeps. Others would get round the rules, or read another process's variables.
const HARMLESS_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub fn available() -> Sandbox {
    if ruleset().is_ok() { Sandbox::Landlock } else { Sandbox::None }
}

/// Every kind of write must be covered. Renames across folders, truncation and signals are, where the kernel can.
fn ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V1) | AccessFs::ReadFile)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(ABI::V3))?
        .scope(Scope::Signal)?
        .create()
}

#[expect(unsafe_code, reason = "the rules must take hold between fork and exec")]
pub fn command(program: &OsStr, rules: &Rules, watch: &Watch) -> io::Result<Command> {
    let granted = ruleset()
        .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(to_read(rules), AccessFs::ReadFile)))
        .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(to_write(rules), AccessFs::from_write(ABI::V3))));
    let mut ruleset = Some(granted.map_err(io::Error::other)?);
    let is_watched = (rules.ring != Ring::Git || rules.network != Network::Open) && can_watch();
    let watched = is_watched.then(|| monitor::start(rules.clone(), watch.clone())).transpose()?;
    let watched = watched.map(|monitor| (Filter::new(rules), monitor));
    let unwatched = (!is_watched && matches!(rules.ring, Ring::Reviewer { .. })).then(Filter::ignoring_attributes);
    let CapabilitySets { effective, permitted, inheritable } = capabilities(None)?;
    let [effective, permitted, inheritable] =
        [effective, permitted, inheritable].map(|set| set & HARMLESS_CAPABILITIES);
    let mut confine = move || {
        set_capabilities(None, CapabilitySets { effective, permitted, inheritable }).ok()?;
        ruleset.take()?.restrict_self().ok().filter(|status| status.ruleset != RulesetStatus::NotEnforced)?;
        // A kernel with no seccomp at all still has Landlock to offer.
        let _ = unwatched.as_ref().map(|filter| filter.apply(0));
        watched.as_ref().map_or(Some(()), |(filter, monitor)| monitor.hand_over(filter.install().ok()?).ok())
    };
    let mut command = Command::new(program);
    // SAFETY: all is built already. Applying it takes a few system calls, with no lock and no allocation.
    unsafe { command.pre_exec(move || confine().ok_or_else(|| NOT_ENFORCED.into())) };
    Ok(command)
}

fn to_read(rules: &Rules) -> Vec<PathBuf> {
    let hidden = Vec::from_iter(rules.hidden.iter().filter(|path| !rules.may_read(path)).map(PathBuf::as_path));
    let mut granted = rules.writable.clone();
    for top in rules.readable.iter().chain(&rules.state).map(PathBuf::as_path).chain([Path::new("/")]) {
        grant_around(top, &hidden, &mut granted);
    }
    granted
}

fn to_write(rules: &Rules) -> Vec<PathBuf> {
    let is_clear =
        |device: &PathBuf| rules.may_read(device) && !rules.protected.iter().any(|path| path.starts_with(device));
    let devices = DEVICES.iter().map(PathBuf::from).filter(is_clear);
    let mut granted = Vec::from_iter(devices.chain(rules.writable.iter().cloned()));
    for top in &rules.state {
        // A source that is the harness's own folder cannot be protected from it.
        let protected = Vec::from_iter(rules.protected.iter().filter(|path| *path != top).map(PathBuf::as_path));
        grant_around(top, &protected, &mut granted);
    }
    granted
}

/// Rules can only grant, so a folder with one of `denied` inside is granted entry by entry.
fn grant_around(top: &Path, denied: &[&Path], granted: &mut Vec<PathBuf>) {
    let inside = Vec::from_iter(denied.iter().copied().filter(|path| path.starts_with(top)));
    if inside.is_empty() {
        return granted.push(top.to_owned());
    }
    if inside.contains(&top) {
        return;
    }
    // From the denied paths, since a folder such as `/home` may not be ours to list.
    let on_the_way = BTreeSet::from_iter(inside.iter().filter_map(|path| path.strip_prefix(top).ok()?.iter().next()));
    on_the_way.iter().for_each(|name| grant_around(&top.join(name), &inside, granted));
    let beside = entries(top).filter(|entry| !on_the_way.contains(&*entry.file_name()));
    granted.extend(beside.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|it| it.path()));
}

/// Before Linux 5.19, Landlock refuses every rename and link across folders.
#[expect(unsafe_code, reason = "the landlock crate does not tell the version before rules are in force")]
fn can_move_between_folders() -> bool {
    const ASK_FOR_VERSION: libc::c_long = 1;
    // SAFETY: with this flag, the kernel reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) >= 2 }
}
