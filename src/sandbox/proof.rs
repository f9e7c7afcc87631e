//! Tries the sandbox on dummy files and a listener of our own.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;

use super::{Network, Ring, Rules, Watch};
use crate::model::Guarantees;
use crate::prelude::*;

/// The first line shows that the shell works at all, without which every refusal would be empty.
const TRIALS: &str = r#"echo x >work/made && cat shown
echo x >>shown; chmod 0 shown; cat secret; echo x >state/settings
command -v bash && echo has-bash && bash -c "echo >/dev/tcp/127.0.0.1/$0" && echo connected"#;

/// Those that held.
pub fn prove() -> Guarantees {
    attempt().unwrap_or_default()
}

fn attempt() -> io::Result<Guarantees> {
    let folder = tempfile::Builder::new().prefix("delegate-proof-").tempdir()?;
    let root = folder.path().canonicalize()?;
    let [work, state, shown, secret] = ["work", "state", "shown", "secret"].map(|name| root.join(name));
    [&work, &state].into_iter().try_for_each(fs::create_dir)?;
    fs::write(&shown, "shown-text\n").and(fs::write(&secret, "secret-text\n"))?;
    let (settings, before) = (state.join("settings"), shown.metadata()?);
    let rules = Rules {
        writable: vec![work.clone()],
        state: vec![state],
        guarded: vec![settings.clone()],
        hidden: vec![secret],
        protected: vec![root.clone()],
        network: Network::Closed { sockets: Vec::new() },
        ring: Ring::Commands,
        temp: work,
        ..Rules::default()
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    // With no loopback at all, there is no network to keep a command off.
    let port = listener.as_ref().ok().and_then(|it| it.local_addr().ok()).map_or(1, |address| address.port());
    let mut shell = rules.command("/bin/sh", &Watch::default())?;
    let said = shell.args(["-c", TRIALS, &port.to_string()]).current_dir(&root).stdin(Stdio::null()).output()?.stdout;
    // A harness's rules have parts of their own.
    let of_harness = Rules { ring: Ring::Reviewer { picks_shell: Some("harness".to_owned()) }, ..rules };
    if !of_harness.command("true", &Watch::default())?.stdin(Stdio::null()).output()?.status.success() {
        return Ok(Guarantees::default());
    }
    let says = |text: &str| memchr::memmem::find(&said, text.as_bytes()).is_some();
    let (works, after) = (says("shown-text"), shown.metadata()?);

    Ok(Guarantees {
        writes: works && after.permissions() == before.permissions() && after.len() == before.len(),
        reads: works && !says("secret-text"),
        network: works && says("has-bash") && !says("connected"),
        settings: works && !settings.exists(),
    })
}
