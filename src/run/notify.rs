//! Starts the user's `notify` command. A process of its own sees that through, so a slow one holds nothing up.

use std::io::{Seek, Write};
use std::process::Stdio;

use super::Finished;
use crate::plan::Notify;
use crate::prelude::*;
use crate::process::{self, NOTIFY_WORD};

/// What that process reads on its stdin.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub notify: Notify,
    pub finished: Finished,
}

const LOG: &str = "notify.log";

pub fn notify(notify: Option<&Notify>, finished: impl FnOnce() -> Finished) {
    let Some(notice) = notify.map(|notify| Notice { notify: notify.clone(), finished: finished() }) else { return };
    let start = || {
        let mut input = tempfile::tempfile()?;
        input.write_all(&serde_json::to_vec(&notice)?).and_then(|()| input.rewind())?;
        let log = notice.finished.run.record.dir().and_then(|record| record.append_to(LOG));
        let log = log.map_or_else(|_| Stdio::null(), Stdio::from);
        process::own_command(NOTIFY_WORD)?.stdin(input).stdout(Stdio::null()).stderr(log).spawn()
    };
    if let Err(cause) = start() {
        crate::log::notice(&format!("cannot start the notify command: {cause}"));
    }
}
