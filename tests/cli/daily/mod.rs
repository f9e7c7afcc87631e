//! What makes a day's use short: implied engines and handles, defaults, listings, `watch`, `usage` and `notify`.

mod defaults;
mod handles;
mod notify;
mod overview;
mod release;
mod watch;

use crate::support::World;

/// `delegate --json ARGS` in a second repository, `other`.
fn elsewhere(world: &World, args: &[&str]) -> serde_json::Value {
    world.sh("[ -d ../other ] || git clone -q . ../other");
    world.json(&[&["--cwd", "../other"], args].concat()).ok()
}
