//! What a run may do beyond its mode's defaults.

use schemars::JsonSchema;

use super::check::ABSENT_ENGINE;
use super::invalid_key;
use crate::model::{Bypass, HarnessPolicy, Mode};
use crate::prelude::*;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Policies {
    profile: Preset,
    safe: Switches,
    work: Switches,
    harness: BTreeMap<String, ByMode>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Preset {
    #[default]
    Safe,
    TrustedHooks,
    ExternalSandbox,
    Custom,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct ByMode {
    safe: Switches,
    work: Switches,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Switches {
    network_access: Option<bool>,
    web_search: Option<bool>,
    bypass_approvals_and_sandbox: Option<bool>,
    bypass_hook_trust: Option<bool>,
}

impl Policies {
    pub(super) fn check(&self, file: &Path) -> Result<()> {
        if let Some(name) =
            self.harness.keys().find(|name| crate::harness::find(name).is_none() && *name != ABSENT_ENGINE)
        {
            return Err(invalid_key(file, &format!("policy.harness.{name}"), "no built-in engine has this name"));
        }
        let named = self.harness.iter().map(|(name, by_mode)| (format!("policy.harness.{name}.safe"), by_mode.safe));
        for (key, safe) in [("policy.safe".to_owned(), self.safe)].into_iter().chain(named) {
            let bypasses = [
                ("bypassApprovalsAndSandbox", safe.bypass_approvals_and_sandbox),
                ("bypassHookTrust", safe.bypass_hook_trust),
            ];
            if let Some((name, _)) = bypasses.iter().find(|(_, value)| *value == Some(true)) {
                return Err(invalid_key(file, &format!("{key}.{name}"), "nothing may weaken safe mode"));
            }
        }
        Ok(())
    }

    /// A call follows work's switches, or safe's if it is read-only, and never bypasses anything.
    pub fn resolve(&self, engine: &str, mode: Mode, read_only: bool) -> HarnessPolicy {
        let by_name = self.harness.get(engine).copied().unwrap_or_default();
        let (named, general) = if read_only { (by_name.safe, self.safe) } else { (by_name.work, self.work) };
        let bypass = match (named.bypass_approvals_and_sandbox, general.bypass_approvals_and_sandbox) {
            _ if mode != Mode::Work => Bypass::Off,
            (Some(true), _) => Bypass::ForThisHarness,
            (None, general) if general.unwrap_or(self.profile == Preset::ExternalSandbox) => Bypass::General,
            _ => Bypass::Off,
        };
        let trusts_hooks = matches!(self.profile, Preset::TrustedHooks | Preset::ExternalSandbox);
        HarnessPolicy {
            network_access: named.network_access.or(general.network_access).unwrap_or(!read_only),
            web_search: named.web_search.or(general.web_search).unwrap_or(false),
            bypass,
            bypass_hook_trust: mode == Mode::Work
                && named.bypass_hook_trust.or(general.bypass_hook_trust).unwrap_or(trusts_hooks),
        }
    }
}
