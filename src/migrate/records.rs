//! A format-1 run: its manifest and state become those of format 2, and its raw log gives its event log.

use std::io::{BufWriter, Read, Seek, Write};

use super::Migration;
use crate::harness::EventReader;
use crate::lock;
use crate::model::{
    ChainState, Event, FORMAT_VERSION, Fault, Manifest, RunId, State, TimedEvent, ToolCall, ToolResult, ToolStatus,
};
use crate::prelude::*;
use crate::store::{Dir, Durability, Part, Run};

impl Migration<'_> {
    /// Gives whether it was copied. While any run of its chain is live, it is only linked.
    pub(super) fn import_run(&self, id: &str) -> io::Result<bool> {
        let runs = self.old.child("runs")?;
        let read = |dir: &Dir, part: Part| json::from_slice::<Value>(&dir.read(part.name()).ok()?).ok();
        let manifest = read(&runs.child(id)?, Part::Manifest).unwrap_or_default();
        let first = manifest["resumes"]["first"].as_str().unwrap_or(id).parse::<RunId>().map_err(io::Error::other)?;
        let mut members = vec![id.to_owned(), first.to_string()];
        let mut _chain_lock = None;
        if let Ok(start) = runs.child(first.as_str()) {
            if let Ok(lock) = start.open_file(Part::ChainLock.name()) {
                _chain_lock = Some(lock::acquire(lock, format!("an older delegate that is working on {first}"))?);
            }
            let chain = read(&start, Part::Chain).and_then(|chain| json::convert::<ChainState>(&chain).ok());
            members.extend(chain.iter().flat_map(|chain| &chain.resumes).map(RunId::to_string));
        }
        for member in members {
            if lock::is_held(runs.child(&member).and_then(|member| member.open_file(Part::Lock.name())))? {
                return self.link("runs", id).map(|()| false);
            }
        }
        self.join_chain(&first, id, &manifest)?;
        self.copy("runs", id, |copy| {
            let upgraded = [
                (Part::Manifest, read(copy, Part::Manifest).and_then(|manifest| self.upgrade_manifest(manifest))),
                (Part::State, read(copy, Part::State).and_then(upgrade_state)),
            ];
            for (part, content) in upgraded {
                if let Some(content) = content {
                    copy.replace(part.name(), content.to_string().as_bytes(), Durability::Cached)?;
                }
            }
            Ok(())
        })?;
        Ok(true)
    }

    /// An older delegate may have resumed a chain after that was migrated.
    fn join_chain(&self, first: &RunId, id: &str, manifest: &Value) -> io::Result<()> {
        let is_copied = self.store.record(first).folder().symlink_metadata().is_ok_and(|found| found.is_dir());
        let (Ok(mut chain), Ok(id)) = (self.store.chain_state(first), id.parse::<RunId>()) else { return Ok(()) };
        let follows_on = manifest["resumes"]["previous"] == chain.resumes.last().unwrap_or(first).as_str();
        if !is_copied || !follows_on {
            return Ok(());
        }
        chain.resumes.push(id);
        self.store.save_chain_state(first, &ChainState { is_applied: false, ..chain })
    }

    /// `None` if it is damaged.
    fn upgrade_manifest(&self, old: Value) -> Option<Value> {
        let mut manifest = json::convert::<Manifest>(&old).ok()?;
        let Manifest { format_version, spec, engine, .. } = &mut manifest;
        *format_version = FORMAT_VERSION;
        engine.session = json::convert(&old["resumes"]["session"]).ok()?;
        spec.checkout.name.clone_from(&self.checkout.name);
        // The project may have moved already, and its paths follow only from where it then was.
        let is_own = spec.source.root == spec.checkout.root;
        let then = if is_own { spec.source.project_root() } else { &self.checkout.project_root };
        spec.checkout.project_root = then.to_owned();
        json::convert(&manifest).ok()
    }
}

/// `None` if it is damaged.
fn upgrade_state(old: Value) -> Option<Value> {
    let mut state = json::convert::<State>(&old).ok()?;
    state.activity.recent = old["activity"]["events"].as_array()?.iter().filter_map(event_of_step).collect();
    json::convert(&state).ok()
}

fn event_of_step(step: &Value) -> Option<Event> {
    let text = |key: &str| step[key].as_str().map(str::to_owned);
    Some(match step["kind"].as_str()? {
        "tool.started" => Event::ToolCall(ToolCall { id: String::new(), tool: text("tool")?, target: text("target") }),
        "tool.completed" => {
            let status = json::convert::<ToolStatus>(&step["status"]).ok()?;
            Event::ToolResult(ToolResult { id: String::new(), tool: text("tool")?, status, output: String::new() })
        }
        "retry" => Event::Retry(Fault::new(&text("message")?, None)),
        "error" => Event::Error(Fault::new(&text("message")?, None)),
        _ => Event::Unknown { line: text("line")? },
    })
}

/// Gives a format-1 run that is over the event log that it lacks. That costs a pass over its raw log, so it is done
/// only when the events are wanted. Their times are unknown, and each gets that of the run's start.
pub fn ensure_event_log(run: &Run) -> io::Result<()> {
    let has_been_sealed = run.outcome().is_some_and(|outcome| outcome.digests.contains_key(Part::Events.name()));
    if run.is_live || has_been_sealed || run.record.has(Part::Events) || !run.record.has(Part::Stdout) {
        return Ok(());
    }
    let (mut raw, mut buffer) = (run.record.open(Part::Stdout)?, vec![0; 64 * 1024]);
    let mut log = BufWriter::new(tempfile::tempfile_in(run.record.folder())?);
    let mut write = |events: Vec<Event>| {
        events.into_iter().try_for_each(|event| {
            serde_json::to_writer(&mut log, &TimedEvent { at: run.manifest.started_at, event })?;
            log.write_all(b"\n")
        })
    };
    // One raw log holds all of a run's attempts, each in the format of its own harness.
    let earlier =
        run.state.iter().flat_map(|state| &state.attempts).map(|attempt| (&attempt.engine, attempt.stdout_bytes));
    for (index, (engine, length)) in earlier.chain([(&run.engine().name, u64::MAX)]).enumerate() {
        write(vec![Event::Start { engine: engine.clone(), attempt: index + 1 }])?;
        let (mut reader, mut output) = (EventReader::new(engine), (&mut raw).take(length));
        while let length @ 1.. = output.read(&mut buffer)? {
            write(reader.read(&buffer[..length]))?;
        }
        write(reader.finish())?;
    }
    let mut log = log.into_inner()?;
    log.rewind()?;
    run.record.dir()?.replace_from(Part::Events.name(), log, Durability::Cached)
}
