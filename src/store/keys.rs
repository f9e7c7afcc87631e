//! `--key`: a launch that can be repeated without running twice.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{RunId, Store, section, unusable};
use crate::error::{Code, Error, Result};
use crate::text::sha256_hex;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    pub request_digest: String,
}

pub enum KeyClaim {
    /// The same request already has this run.
    Taken(RunId),
    /// Others with this key wait until the file is closed, by when the run must have its record.
    Granted(#[expect(dead_code, reason = "held for its lock")] File),
}

/// The run that has a key, and the digest of its request.
fn read_claim(mut file: &File) -> io::Result<Option<(RunId, String)>> {
    let mut claim = Vec::new();
    file.read_to_end(&mut claim)?;
    Ok(String::from_utf8_lossy(&claim).split_once(' ').and_then(|(id, digest)| Some((id.parse().ok()?, digest.into()))))
}

impl Store {
    /// Takes no lock, as the caller may hold a chain that the claimant is waiting for.
    pub fn key_holder(&self, key: &str) -> Option<RunId> {
        let file = self.existing_section("keys")?.open_file(&sha256_hex(key.as_bytes())).ok()?;
        Some(read_claim(&file).ok()??.0)
    }
}

impl Key {
    pub fn claim(&self, root: &Path, id: &RunId) -> Result<KeyClaim> {
        let io = |cause| unusable(root, &cause);
        let mut file =
            section(root, "keys").and_then(|keys| keys.lock(&sha256_hex(self.name.as_bytes()))).map_err(io)?;
        let claim = read_claim(&file).map_err(io)?;
        let store = Store::open(root)?;
        // A claim whose run has no record is one that failed or was cleaned away.
        let holder = claim.and_then(|(id, digest)| Some((store.load(&id)?.run, digest == self.request_digest)));
        match holder {
            Some((run, true)) => Ok(KeyClaim::Taken(run.id().clone())),
            Some((run, false)) => Err(Error::new(
                Code::KeyConflict,
                format!("this key already started {}, with another request", run.manifest.alias),
            )
            .hint("Repeat that request exactly, or use a new key.")
            .detail("alias", run.manifest.alias.as_str())
            .detail("runId", run.id().as_str())),
            None => {
                file.set_len(0)
                    .and_then(|()| file.write_all(format!("{id} {}", self.request_digest).as_bytes()))
                    .map_err(io)?;
                Ok(KeyClaim::Granted(file))
            }
        }
    }
}
