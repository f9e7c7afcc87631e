//! Starts a run's supervisor, and listens to it until the run is over.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::link::{self, Finished, Message, Progress};
use super::{ENTRY_WORD, lost};
use crate::error::{Code, Context, Result};
use crate::plan::Plan;

/// Runs `plan` to its end, or until `cancel` completes. Dropping the future cancels the run too.
pub async fn launch(
    plan: &Plan,
    cancel: impl Future<Output = ()>,
    mut on_progress: impl FnMut(Progress),
) -> Result<Finished> {
    let (mut supervisor, socket) = spawn(plan).context(Code::ChildLaunchFailed, "cannot start the run's supervisor")?;
    let (reader, mut writer) = socket.into_split();
    let ask = async {
        link::send(&mut writer, plan).await?;
        cancel.await;
        writer.write_all(b"c").await
    };
    let listen = async {
        let mut lines = BufReader::new(reader).lines();
        loop {
            match serde_json::from_str(&lines.next_line().await.ok()??).ok()? {
                Message::Progress(progress) => on_progress(progress),
                Message::Done(done) => return Some(*done),
            }
        }
    };
    tokio::pin!(listen);
    let done = tokio::select! {
        done = &mut listen => done,
        _ = ask => listen.await,
    };
    // It has said its last, so it is exiting. Closing our end makes sure of that.
    drop(writer);
    let _ = supervisor.wait();
    done.unwrap_or_else(|| lost::recover_launch(plan))
}

fn spawn(plan: &Plan) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    // Otherwise the supervisor holds none of the caller's pipes.
    let output = || if plan.spec.pass_through { Stdio::inherit() } else { Stdio::null() };
    let supervisor = Command::new(std::env::current_exe()?)
        .arg(ENTRY_WORD)
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(output())
        .stderr(output())
        .spawn()?;
    ours.set_nonblocking(true)?;
    Ok((supervisor, UnixStream::from_std(ours)?))
}
