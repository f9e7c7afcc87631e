//! Starts a run's supervisor, and listens to it until the run is over or, if it is detached, under way.

use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::link::{Done, Message};
use super::{Progress, lost, recover, send_line, sweep};
use crate::env_vars::DELEGATE_CONFIG;
use crate::host::Host;
use crate::model::{Control, RunId, Spec};
use crate::plan::Plan;
use crate::prelude::*;
use crate::process::{self, DETACHED_WORD, SUPERVISOR_WORD};
use crate::store::{Part, Record, Run, SEALED, Unreadable, seal_warning};
use crate::threads::detach;
use crate::{lock, log};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub run: Run,
    pub answer: String,
}

impl Finished {
    /// From the record, with a warning if that is not as the run left it.
    pub fn read(run: Run) -> Self {
        let mut run = recover(run);
        let mismatch = seal_warning(&run.altered(&SEALED));
        if let Some(state) = &mut run.state {
            state.warnings.extend(mismatch);
        }
        Self { answer: run.answer(), run }
    }
}

/// A run as its launcher last saw it. It is still live only if it is detached, or was not ours to cancel.
pub struct Launched {
    pub finished: Finished,
    /// Its key had already started it.
    pub reused: bool,
    /// The launcher did not stay for its end.
    pub detached: bool,
}

/// A run that has its record. Dropping this cancels it, unless it is detached.
pub struct Started {
    record: Record,
    detached: bool,
    supervisor: Child,
    from_supervisor: Lines<BufReader<OwnedReadHalf>>,
    to_supervisor: OwnedWriteHalf,
    /// Read, and not yet acted on. `None` if the supervisor went silent.
    message: Option<Message>,
}

impl Started {
    pub async fn new(plan: &Plan) -> Result<Self> {
        let (supervisor, socket) =
            spawn(&plan.spec).context(Code::ChildLaunchFailed, "cannot start the run's supervisor")?;
        tracing::debug!(run = %plan.spec.id, supervisor = supervisor.id(), "launching");
        let (reader, mut to_supervisor) = socket.into_split();
        // If this fails, the supervisor is dead, and its silence says so.
        let _ = send_line(&mut to_supervisor, plan).await;
        let (record, from_supervisor) = (plan.record_store().record(&plan.spec.id), BufReader::new(reader).lines());
        let mut started =
            Self { record, detached: plan.spec.detached, supervisor, from_supervisor, to_supervisor, message: None };
        // The first word comes once the run has its record, or is refused.
        started.message = next_message(&mut started.from_supervisor).await;
        if let Some(Message::Done(Err(refusal))) = started.message {
            let _ = started.supervisor.wait();
            return Err(refusal);
        }
        Ok(started)
    }

    /// For a key that was used before, that of the earlier run.
    pub fn run_id(&self) -> &RunId {
        if let Some(Message::Done(Ok(Done::Reused(id)))) = &self.message { id } else { &self.record.id }
    }

    /// Stays until the run ends, unless it is detached. When `cancel` completes, the run is cancelled.
    pub async fn attend(
        self,
        cancel: impl Future<Output = ()>,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Launched> {
        let Self { record, detached, mut supervisor, mut from_supervisor, mut to_supervisor, mut message } = self;
        let read = |record: &Record| record.read().map_err(|problem| record.unreadable(&record.id, problem));
        let (mut cancel, mut is_cancelled) = (std::pin::pin!(cancel), false);
        while let Some(Message::Progress(progress)) = &message {
            if detached {
                let _ = detach(move || supervisor.wait());
                return Ok(Launched { finished: Finished::read(read(&record)?), reused: false, detached });
            }
            progress.current.iter().filter(|_| progress.is_waiting).for_each(|wait| log::notice(wait));
            on_progress(progress.clone());
            tokio::select! {
                next = next_message(&mut from_supervisor) => message = next,
                () = &mut cancel, if !is_cancelled => {
                    is_cancelled = true;
                    let _ = send_line(&mut to_supervisor, &Control::Cancel).await;
                }
            }
        }
        // It has said its last, so it is exiting. Closing our end makes sure of that.
        drop(to_supervisor);
        let exit = supervisor.wait().ok();
        let Some(Message::Done(done)) = message else {
            let finished = read(&record).map(|run| lost::close(run, exit));
            if let Ok(host) = Host::current() {
                sweep(&host);
            }
            let no_record =
                err!(RunLost, "the run's supervisor was killed, and left no record").hint("Run the command again.");
            return Ok(Launched { finished: finished.map_err(|_| no_record)?, reused: false, detached: false });
        };
        match done? {
            Done::Finished(finished) => Ok(Launched { finished: *finished, reused: false, detached }),
            Done::Reused(id) => {
                let earlier = record.store.record(&id);
                // It is not ours to cancel.
                if !detached && !is_cancelled {
                    tokio::select! {
                        run = ended(&earlier) => drop(run?),
                        () = cancel => {}
                    }
                }
                Ok(Launched { finished: Finished::read(read(&earlier)?), reused: true, detached })
            }
        }
    }
}

async fn next_message(lines: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Message> {
    json::from_str(&lines.next_line().await.ok()??).ok()
}

/// The run, once it has no supervisor any more.
pub async fn ended(record: &Record) -> Result<Run> {
    let released = lock::released(record.open(Part::Lock)).await.map_err(Unreadable::Lock);
    released.and_then(|()| record.read()).map(recover).map_err(|problem| record.unreadable(&record.id, problem))
}

fn spawn(spec: &Spec) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;

    // A nested `delegate` starts in another folder, where a relative path could name a file of the agent's.
    let config = std::env::var_os(DELEGATE_CONFIG).map(PathBuf::from).filter(|path| !path.starts_with("~"));
    let config = config.and_then(|path| std::path::absolute(path).ok());
    // The arguments are for other processes to read: a nested `delegate`, and the supervisor of an enclosing run.
    let supervisor = process::own_command(SUPERVISOR_WORD)?
        .arg(&spec.scratch.root)
        .args(spec.detached.then_some(DETACHED_WORD))
        .envs(config.map(|path| (DELEGATE_CONFIG, path)))
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        // It has our stderr until it has its record, to say what it waits for.
        .stdout(if spec.pass_through { Stdio::inherit() } else { Stdio::null() })
        .spawn()?;
    ours.set_nonblocking(true)?;
    Ok((supervisor, UnixStream::from_std(ours)?))
}
