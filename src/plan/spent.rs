//! Which accounts have hit a usage limit. Supervisors note it, and `auto` reads it.

use jiff::SignedDuration;

use crate::files::{create_private_dir, remove, replace_whole};
use crate::host::Host;
use crate::model::EngineSpec;
use crate::prelude::*;
use crate::text::{local_time, sha256_hex};

/// How long a limit is taken to last if the vendor does not say.
const ASSUMED_LENGTH: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    hit_at: Timestamp,
    resets_at: Option<Timestamp>,
}

impl Spent {
    /// The limit that `engine` is still under.
    pub fn find(engine: &EngineSpec, host: &Host) -> Option<Self> {
        let spent: Self = json::from_slice(&fs::read(file(engine, host)).ok()?).ok()?;
        (spent.until() > Timestamp::now()).then_some(spent)
    }

    /// Failing to remember only costs a failed attempt.
    pub fn note(engine: &EngineSpec, resets_at: Option<Timestamp>, host: &Host) {
        let spent = json!(Self { hit_at: Timestamp::now(), resets_at }).to_string();
        let _ = create_private_dir(&folder(host)).and_then(|()| replace_whole(&file(engine, host), spent.as_bytes()));
    }

    pub fn forget(engine: &EngineSpec, host: &Host) {
        let _ = remove(&file(engine, host));
    }

    pub fn until(&self) -> Timestamp {
        self.resets_at.unwrap_or_else(|| self.hit_at.saturating_add(ASSUMED_LENGTH).unwrap_or(self.hit_at))
    }

    /// To follow an engine's name.
    pub fn describe(&self) -> String {
        match self.resets_at {
            Some(time) => format!("whose usage limit resets at {}", local_time(time)),
            None => format!("which hit a usage limit at {}", local_time(self.hit_at)),
        }
    }
}

fn folder(host: &Host) -> PathBuf {
    host.cache.join("limits")
}

/// Another profile is another account, and another model may have another provider or a limit of its own.
fn file(engine: &EngineSpec, host: &Host) -> PathBuf {
    let whose = sha256_hex(json!([engine.profile, engine.model.resolved]).to_string().as_bytes());
    folder(host).join(format!("{}-{}.json", engine.name, &whose[..12]))
}
