//! How a `delegate` that an agent starts learns which run it is inside.

use std::io;
use std::path::{Path, PathBuf};

use crate::env_vars::DELEGATE_PARENT;
use crate::error::{Code, Error, Result};
use crate::host::Host;
use crate::plan::Spec;
use crate::sandbox::Sandbox;
use crate::workspace::Scratch;

/// In the scratch folder, which unlike the record is out of an agent's way and a confined one's reach.
const FILE: &str = "spec.json";

pub fn publish(spec: &Spec) -> io::Result<()> {
    std::fs::write(spec.scratch.root.join(FILE), serde_json::to_vec(spec)?)
}

/// The live run that this process is inside. Ancestry comes first, since an agent can change its environment.
pub fn enclosing_run() -> Result<Option<Spec>> {
    if let Some(scratch) = super::tree::enclosing_supervisor() {
        return read(&scratch).map(Some).map_err(|cause| {
            Error::new(
                Code::EscalationRefused,
                format!("this command is inside a run whose limits cannot be read: {cause}"),
            )
            .hint("Run it from outside that run.")
        });
    }
    // Ancestry is hidden inside another pid namespace. A variable left over from an ended run means nothing.
    let named = std::env::var_os(DELEGATE_PARENT).map(PathBuf::from);
    Ok(named.and_then(|scratch| read(&scratch).ok()).filter(|spec| spec.scratch.is_in_use()))
}

/// The enclosing run, if it has a sandbox.
pub fn confining_run() -> Result<Option<Spec>> {
    Ok(enclosing_run()?.filter(|parent| parent.sandbox != Sandbox::None))
}

/// This user's live runs, in any workspace.
pub fn live_runs(host: &Host) -> impl Iterator<Item = Spec> {
    Scratch::folders(host).filter_map(|folder| read(&folder.path()).ok()).filter(|spec| spec.scratch.is_in_use())
}

pub(super) fn read(scratch: &Path) -> io::Result<Spec> {
    Ok(serde_json::from_slice(&std::fs::read(scratch.join(FILE))?)?)
}
