//! Starts a run's supervisor, and listens to it until the run is over or, if it is detached, under way.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::link::{self, Done, Finished, Message, Progress};
use super::{DETACHED_WORD, ENTRY_WORD, lost};
use crate::env_vars::DELEGATE_CONFIG;
use crate::error::{Code, Context, Error, Result};
use crate::plan::{self, Plan, Request, Spec};
use crate::store::{Part, RunId, SEALED, Store, Stored, ledger, seal_warning};

/// A run as its launcher last saw it. It is still live only if it is detached, or was not ours to cancel.
pub struct Launched {
    pub finished: Finished,
    /// Its key had already started it.
    pub reused: bool,
    /// The launcher did not stay for its end.
    pub detached: bool,
}

/// Plans a request that is about to be launched, and makes sure that its harnesses are there.
pub fn plan_launch(request: &Request) -> Result<(Plan, plan::Context)> {
    let prepare = || {
        let (context, parent) = (plan::Context::gather(request)?, super::enclosing_run()?);
        let store_root = parent.as_ref().map_or(&context.source.root, |parent| &parent.store_root);
        let refused =
            |error| ledger::note_refusal(store_root, request, parent.as_ref().map(|parent| &parent.id), error);
        let plan = Plan::build(request, &context, parent.as_ref(), &super::probe).map_err(refused)?;
        let config_path = context.config.source.clone().unwrap_or_else(|| crate::config::user_path(&context.host));
        for launch in plan.launches() {
            launch.executable().map_err(|error| error.detail("configPath", config_path.to_string_lossy()))?;
        }
        Ok((plan, context))
    };
    prepare().map_err(|error: Error| error.detail("promptDelivery", "refused"))
}

/// Runs `plan` to its end, or until `cancel` completes. Dropping the future cancels the run too.
pub async fn launch(
    plan: &Plan,
    cancel: impl Future<Output = ()>,
    mut on_progress: impl FnMut(Progress),
) -> Result<Launched> {
    let spec = &plan.spec;
    let (mut supervisor, socket) = spawn(spec).context(Code::ChildLaunchFailed, "cannot start the run's supervisor")?;
    let (reader, mut writer) = socket.into_split();
    // If this fails, the supervisor is dead, and the silence below says so.
    let _ = link::send(&mut writer, plan).await;
    tokio::pin!(cancel);
    let (mut lines, mut cancelled) = (BufReader::new(reader).lines(), false);
    let done = loop {
        let line = tokio::select! {
            line = lines.next_line() => line,
            () = &mut cancel, if !cancelled => {
                cancelled = true;
                let _ = writer.write_all(b"c").await;
                continue;
            }
        };
        match line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()) {
            // The first word of progress comes once the run has its record.
            Some(Message::Progress(_)) if spec.detached => {
                std::thread::spawn(move || supervisor.wait());
                return Ok(Launched {
                    finished: look_up(spec, &spec.id).map(as_it_stands)?,
                    reused: false,
                    detached: true,
                });
            }
            Some(Message::Progress(progress)) => on_progress(progress),
            Some(Message::Done(done)) => break Some(done),
            None => break None,
        }
    };
    // It has said its last, so it is exiting. Closing our end makes sure of that.
    drop(writer);
    let _ = supervisor.wait();
    match done.transpose()? {
        Some(Done::Finished(finished)) => Ok(Launched { finished: *finished, reused: false, detached: spec.detached }),
        Some(Done::Reused(id)) => {
            if !spec.detached && !cancelled {
                let earlier = look_up(spec, &id)?;
                tokio::select! {
                    () = ended(&earlier) => {}
                    () = cancel => {}
                }
            }
            Ok(Launched { finished: look_up(spec, &id).map(as_it_stands)?, reused: true, detached: spec.detached })
        }
        None => Ok(Launched { finished: lost::recover_launch(spec)?, reused: false, detached: false }),
    }
}

/// Completes when the run has no supervisor any more.
pub fn ended(stored: &Stored) -> impl Future<Output = ()> + use<> {
    stored.record.end_of_supervision().wait()
}

fn look_up(spec: &Spec, id: &RunId) -> Result<Stored> {
    Store::open(&spec.store_root)?
        .load(id)
        .ok_or_else(|| Error::new(Code::InvalidRunRegistry, format!("the record of {id} has gone")))
}

pub fn as_it_stands(stored: Stored) -> Finished {
    let Stored { record, mut run } = lost::inspect(stored);
    let mismatch = seal_warning(&record.altered(&run, &SEALED));
    if let Some(state) = &mut run.state {
        state.warnings.extend(mismatch);
    }
    Finished { run, answer: record.read_text(Part::Answer).unwrap_or_default() }
}

fn spawn(spec: &Spec) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    // Otherwise the supervisor holds none of the caller's pipes.
    let output = || if spec.pass_through { Stdio::inherit() } else { Stdio::null() };
    // A nested `delegate` starts in another folder, where a relative path could name a file of the agent's.
    let config = std::env::var_os(DELEGATE_CONFIG).map(PathBuf::from).filter(|path| !path.starts_with("~"));
    let config = config.and_then(|path| std::path::absolute(path).ok());
    // The arguments are for other processes to read: a nested `delegate`, and the supervisor of an enclosing run.
    let supervisor = Command::new(std::env::current_exe()?)
        .arg(ENTRY_WORD)
        .arg(&spec.scratch.root)
        .args(spec.detached.then_some(DETACHED_WORD))
        .envs(config.map(|path| (DELEGATE_CONFIG, path)))
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(output())
        .stderr(output())
        .spawn()?;
    ours.set_nonblocking(true)?;
    Ok((supervisor, UnixStream::from_std(ours)?))
}
