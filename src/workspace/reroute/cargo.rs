//! Cargo tells the checkouts that share a target folder apart by mtime alone, so one can pass for another.

use crate::env_vars::{CARGO_BUILD_BUILD_DIR, CARGO_BUILD_TARGET_DIR, CARGO_HOME, CARGO_TARGET_DIR};
use crate::host::Host;
use crate::prelude::*;

/// Each setting's key in a config file, and its variables, the strongest first.
const SETTINGS: [(&str, &[&str]); 2] =
    [("target-dir", &[CARGO_TARGET_DIR, CARGO_BUILD_TARGET_DIR]), ("build-dir", &[CARGO_BUILD_BUILD_DIR])];

/// The variables to set so that cargo builds in a folder of the workspace's own. `is_own` says whether an absolute
/// path is, or will be, in the workspace.
pub fn shared_folders(workspace: &Path, host: &Host, is_own: impl Fn(&Path) -> bool) -> Vec<&'static str> {
    let leaves = |folder: &Path| folder.starts_with("..") || folder.is_absolute();
    let is_shared = |key: &str, variables: &[&str]| {
        if let Some(folder) = variables.iter().find_map(|name| host.var(name)).map(Path::new) {
            return leaves(folder) && !is_own(folder);
        }
        match configured(&workspace.join(".cargo"), key, host) {
            Some(folder) => leaves(folder.as_ref()),
            None => configured(&host.dir(CARGO_HOME, ".cargo"), key, host)
                .is_some_and(|folder| !folder.contains("{workspace")),
        }
    };
    SETTINGS.iter().filter(|(key, variables)| is_shared(key, variables)).map(|(_, variables)| variables[0]).collect()
}

fn configured(folder: &Path, key: &str, host: &Host) -> Option<String> {
    let config = ["config", "config.toml"].iter().find_map(|name| host.read_settings(&folder.join(name)))?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.find(|(name, _)| name.trim().trim_start_matches("build.") == key)?;
    value.split(['"', '\'']).nth(1).map(str::to_owned)
}
