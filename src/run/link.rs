//! The socket between a launcher and its supervisor, with a line of JSON for each message.
//!
//! A plan goes one way, and then control messages; the end of that stream means that the launcher died.

use std::os::fd::AsFd;

use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Finished;
use crate::model::RunId;
use crate::plan::Plan;
use crate::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Progress(Progress),
    /// An error means that the run never got a record.
    Done(Result<Done>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Done {
    Finished(Box<Finished>),
    /// Nothing was started, as the key already has this run.
    Reused(RunId),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub alias: Option<String>,
    /// Files copied, and files in all.
    pub copying: Option<(usize, usize)>,
    pub current: Option<String>,
    pub tokens: Option<u64>,
    /// It waits, and `current` says for what.
    pub is_waiting: bool,
}

pub type FromLauncher = Lines<BufReader<OwnedReadHalf>>;

/// The supervisor's end. It never waits for the launcher, which may be suspended: only the latest progress is kept.
pub struct Link {
    progress: watch::Sender<Progress>,
    writer: JoinHandle<OwnedWriteHalf>,
}

pub async fn accept() -> io::Result<(Plan, Link, FromLauncher)> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (reader, mut writer) = UnixStream::from_std(socket)?.into_split();
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    reader.read_until(b'\n', &mut line).await?;
    let plan = json::from_slice(&line)?;
    let (progress, mut updates) = watch::channel(Progress::default());
    let writer = tokio::spawn(async move {
        while updates.changed().await.is_ok() {
            let latest = updates.borrow_and_update().clone();
            let _ = send_line(&mut writer, &Message::Progress(latest)).await;
        }
        writer
    });
    Ok((plan, Link { progress, writer }, reader.lines()))
}

impl Link {
    pub fn progress(&self, progress: Progress) {
        self.progress.send_replace(progress);
    }

    /// If the launcher is gone, the record has everything.
    pub async fn finish(self, finished: Result<Done>) {
        drop(self.progress);
        if let Ok(mut writer) = self.writer.await {
            let _ = send_line(&mut writer, &Message::Done(finished)).await;
        }
    }
}

pub async fn send_line(writer: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    writer.write_all(&line).await
}
