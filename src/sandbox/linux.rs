//! Landlock, which needs no privileges and no helper program.

use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::NOT_ENFORCED;
use crate::model::Sandbox;
use crate::prelude::*;

/// Not all of `/dev`: as root, that would include the disks.
const DEVICES: [&str; 9] = [
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts",
    "/dev/shm",
];

pub fn available() -> Sandbox {
    if ruleset().is_ok() { Sandbox::Landlock } else { Sandbox::None }
}

/// Every kind of write must be covered. Renames across folders, truncation and signals are, where the kernel can.
fn ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V1))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(ABI::V3))?
        .scope(Scope::Signal)?
        .create()
}

#[expect(unsafe_code, reason = "the rules must take hold between fork and exec")]
pub fn command(program: &Path, writable: &[PathBuf], protected: &[PathBuf]) -> io::Result<Command> {
    let devices = DEVICES.iter().map(Path::new).filter(|device| !protected.iter().any(|path| path.starts_with(device)));
    let rules = path_beneath_rules(devices.chain(writable.iter().map(PathBuf::as_path)), AccessFs::from_write(ABI::V3));
    let mut ruleset = Some(ruleset().and_then(|ruleset| ruleset.add_rules(rules)).map_err(io::Error::other)?);
    let mut command = Command::new(program);
    // SAFETY: the ruleset is already built. Applying it is two system calls, with no lock and no allocation.
    unsafe {
        command.pre_exec(move || match ruleset.take().map(RulesetCreated::restrict_self) {
            Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(NOT_ENFORCED.into()),
        });
    }
    Ok(command)
}
