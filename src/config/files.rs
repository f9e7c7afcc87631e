//! Which config files apply. A repository's own is never one of them: it has only `defaults`.

use crate::env_vars::{AI_PROFILE, DELEGATE_CONFIG};
use crate::host::Host;
use crate::prelude::*;

pub const EXAMPLE: &str = include_str!("../../config.example.json");

/// The values of `AI_PROFILE` that have an overlay file.
pub const OVERLAY_PROFILES: [&str; 2] = ["work", "personal"];

pub fn user_path(host: &Host) -> PathBuf {
    host.home.join(".delegate/config.json")
}

pub fn overlay_path(host: &Host, profile: &str) -> PathBuf {
    host.home.join(format!(".delegate/config.{profile}.json"))
}

/// The files to apply, lowest first.
pub(super) fn layers(host: &Host) -> Result<Vec<PathBuf>> {
    // A dangling link counts as present, so that it is reported instead of ignored.
    let mut layers: Vec<PathBuf> = [user_path(host)].into_iter().chain(overlay(host)).collect();
    layers.retain(|path| path.symlink_metadata().is_ok());
    if let Some(named) = host.var(DELEGATE_CONFIG) {
        let path = host.expand_home(named);
        crate::input::refuse_windows_path(&path)?;
        if !path.exists() {
            return Err(err!(ConfigNotFound, "{DELEGATE_CONFIG} names {named}, which does not exist")
                .hint(format!("Correct or unset {DELEGATE_CONFIG}.")));
        }
        layers.retain(|lower| *lower != path);
        layers.push(path);
    }
    Ok(layers)
}

fn overlay(host: &Host) -> Option<PathBuf> {
    let profile = host.var(AI_PROFILE).filter(|profile| OVERLAY_PROFILES.contains(profile))?;
    host.var(DELEGATE_CONFIG).is_none().then(|| overlay_path(host, profile))
}

/// Refuses to launch on whichever account happens to be logged in when the shell asks for a particular one.
pub fn require_overlay(host: &Host) -> Result<()> {
    match overlay(host) {
        Some(path) if !path.exists() => Err(err!(
            ProfileConfigMissing,
            "{AI_PROFILE} selects {}, which does not exist, so the run could use the wrong account",
            path.display()
        )
        .hint("Run `delegate config sync-profiles`, and put that account's variables in the file.")
        .hint(format!("Or unset {AI_PROFILE}."))),
        _ => Ok(()),
    }
}
