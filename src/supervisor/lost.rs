//! Runs whose supervisor died. Whichever command comes across one first ends it and saves what it can.

use std::io::{self, Read, Seek, SeekFrom};

use super::conclude::Conclusion;
use super::link::Finished;
use super::outcome::End;
use super::process::Stream;
use super::transcript::Transcript;
use super::tree::kill_remains;
use crate::error::{Code, Error, Result};
use crate::git::Repo;
use crate::harness;
use crate::host::Host;
use crate::plan::{Placement, Spec};
use crate::store::{Part, Record, Run, Store, Stored};
use crate::workspace::Scratch;
use crate::workspace::changes::Baseline;

/// The run as it really is: one that reads as live but has no supervisor is closed as lost.
pub fn inspect(stored: Stored) -> Stored {
    let Stored { record, run } = stored;
    // A record that the agent deleted has no lock to show, until the supervisor writes it again.
    if !run.status().is_live() || record.is_supervised() || (!record.exists() && run.spec().scratch.is_in_use()) {
        return Stored { record, run };
    }
    let run = close(&record, run).run;
    Stored { record, run }
}

/// For a launcher whose supervisor went silent.
pub fn recover_launch(spec: &Spec) -> Result<Finished> {
    let record = Store::open(&spec.record_root()).ok().and_then(|store| store.record(&spec.id).ok());
    let finished = record.and_then(|record| Some(close(&record, record.read().ok()?)));
    if let Ok(host) = Host::current() {
        sweep(&host);
    }
    finished.ok_or_else(|| {
        Error::new(Code::RunLost, "the run's supervisor was killed, and left no record").hint("Run the command again.")
    })
}

fn close(record: &Record, run: Run) -> Finished {
    // A store that we cannot write to gives no lock. The run is then reported as lost each time it is read.
    let _lock = record.take_over();
    // It may have ended properly since it was read, or another command may have closed it.
    let run = record.read().unwrap_or(run);
    let Some(state) = run.state.clone().filter(|_| run.status().is_live()) else {
        return Finished { run, answer: record.read_text(Part::Answer).unwrap_or_default() };
    };
    // In a copy of a workspace, the record of a run that is alive and well elsewhere looks lost too.
    if !run.spec().scratch.is_in_use() {
        kill_remains(run.id());
    }
    record.remove_drafts();
    let mut transcript = Transcript::new(harness::decoder_for(&run.spec().engine));
    for ((part, stream), start) in
        [(Part::Stdout, Stream::Stdout), (Part::Stderr, Stream::Stderr)].into_iter().zip(state.log_offsets())
    {
        // As much as can be read is better than nothing.
        let _ = replay(record, part, start, |bytes| transcript.feed(stream, bytes));
    }
    transcript.finish();
    let activity = &mut transcript.story.activity;
    activity.session_id = activity.session_id.take().or(state.activity.session_id.clone());

    let (spec, mut conclusion) = (run.spec(), Conclusion::new(End::Lost));
    let host = Host::current().ok();
    host.iter().for_each(|host| conclusion.keep_artifacts(spec, host));
    if spec.worktree().is_some() {
        let baseline =
            Repo::at(&spec.workspace).and_then(|repo| Baseline::recover(repo, &record.path(Part::Baseline)).ok());
        let left = conclusion.capture(record, spec, baseline.as_ref());
        conclusion.note_in_chain(spec, left);
    }
    let finished = conclusion.seal(record, &run.manifest, &transcript, state, None);
    host.iter().for_each(sweep);
    finished
}

fn replay(record: &Record, part: Part, start: u64, mut feed: impl FnMut(&[u8])) -> io::Result<()> {
    let (mut log, mut buffer) = (record.open(part)?, vec![0; 64 * 1024]);
    log.seek(SeekFrom::Start(start))?;
    loop {
        match log.read(&mut buffer)? {
            0 => return Ok(()),
            length => feed(&buffer[..length]),
        }
    }
}

/// Ends the processes, and removes the scratch folders, of all this user's lost runs in any workspace.
pub fn sweep(host: &Host) {
    for (id, mut scratch) in Scratch::abandoned(host) {
        kill_remains(&id);
        scratch.is_spared = super::parent::read(&scratch.root).is_ok_and(|spec| has_files_to_keep(&spec));
    }
}

/// A call's files are moved to its workspace only when its record is closed.
fn has_files_to_keep(spec: &Spec) -> bool {
    let stored = || Store::open(&spec.store_root).ok()?.load(&spec.id);
    spec.placement == Placement::EmptyFolder && stored().is_some_and(|stored| stored.run.status().is_live())
}
