//! `--key`: a launch that can be repeated without running twice.
//!
//! A key's file names its run, and that run's saved request says what was asked. There is no digest of the request,
//! which a new option could change.

use std::io::Write;

use super::{Run, Store, Unreadable};
use crate::model::Spec;
use crate::prelude::*;
use crate::text::sha256_hex;

pub enum KeyClaim {
    Taken(Box<Run>),
    /// Others with this key wait until the file is closed, by when the run must have its record.
    Granted(#[expect(dead_code, reason = "held for its lock")] File),
}

/// Each checkout has keys of its own, as the same words there are another request. A workflow's are unique anyway.
pub fn key_file(key_digest: &str, spec: &Spec) -> String {
    match spec.checkout.name.as_str() {
        name if name.is_empty() || spec.workflow_agent_key.is_some() => key_digest.to_owned(),
        name => format!("{key_digest}-{}", &sha256_hex(name.as_bytes())[..12]),
    }
}

impl Store {
    /// The run that has this key, if that is one of `like`'s checkout, or with `None` a workflow's. Takes no lock,
    /// as the caller may hold a chain that the claimant is waiting for.
    pub fn key_holder(&self, key: &str, like: Option<&Spec>) -> Result<Option<Run>> {
        let digest = sha256_hex(key.as_bytes());
        let name = like.map(|spec| key_file(&digest, spec)).unwrap_or(digest);
        let claim = fs::read_to_string(self.folder.join("keys").join(name)).unwrap_or_default();
        let Ok(record) = claim.parse().map(|id| self.record(&id)) else { return Ok(None) };
        match record.read() {
            // A claim whose run has no record is one that failed or was cleaned away.
            Err(Unreadable::Absent) => Ok(None),
            read => read.map(Some).map_err(|problem| record.unreadable("the run with this key", problem)),
        }
    }

    pub fn claim_key(&self, key: &str, spec: &Spec) -> Result<KeyClaim> {
        let (name, unusable) = (key_file(&sha256_hex(key.as_bytes()), spec), |cause| self.unusable(cause));
        let keys = self.section("keys").map_err(unusable)?;
        let mut file = keys.lock(&name, "another launch with this key").map_err(unusable)?;
        if let Some(holder) = self.key_holder(key, Some(spec))? {
            return Ok(KeyClaim::Taken(Box::new(holder)));
        }
        file.set_len(0).and_then(|()| file.write_all(spec.id.as_str().as_bytes())).map_err(unusable)?;
        Ok(KeyClaim::Granted(file))
    }
}
