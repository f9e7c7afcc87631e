//! A process for work that spans several runs, and may outlive the command that asked for it.
//!
//! It takes a lock with it as its stdin, so there is no moment in which nobody has that. Whoever wants the result waits
//! for the lock.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use super::{Project, Review};
use crate::model::RunId;
use crate::prelude::*;
use crate::process::{self, block_on};
use crate::store::Store;

pub const ERRAND_WORD: &str = "__errand";

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Review(RunId),
    /// With the first run of the fan-out.
    Pick(RunId),
}

impl Errand {
    /// Returns once it is under way.
    pub fn start(&self, store: &Store, source: &Path, lock: File) -> Result<Child> {
        let start = || {
            let mut command = process::own_command(ERRAND_WORD)?;
            command.arg(serde_json::to_string(&(self, store, source))?);
            let mut child = command.stdin(lock).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            child.stdout.take().map_or(Ok(0), |mut stdout| stdout.read(&mut [0])).map(|_| child)
        };
        start().context(Code::ChildLaunchFailed, "cannot start a process to see the runs through")
    }
}

pub fn serve_errand(args: &[OsString]) -> Result<()> {
    process::leave_the_caller();
    let order = json::from_slice(args.first().map_or(&[][..], |order| order.as_encoded_bytes()));
    let (errand, store, source): (Errand, Store, PathBuf) =
        order.context(Code::ChildLaunchFailed, "no errand is given")?;
    let project = Project { store, ..Project::open(Some(&source))? };
    let under_way = || _ = io::stdout().write_all(b"\n");
    match errand {
        Errand::Review(id) => {
            let review = Review::open(&project, project.store.review(&id))?;
            block_on(review.conduct(std::future::pending(), |_, _| {}, under_way)).map(drop)
        }
        Errand::Pick(first) => {
            under_way();
            block_on(project.pick(&first))
        }
    }
}
