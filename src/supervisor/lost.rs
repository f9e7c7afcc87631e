//! Runs whose supervisor died. Whichever command comes across one first ends it and saves what it can.

use std::io::{self, Read};

use super::conclude::Conclusion;
use super::link::Finished;
use super::outcome::End;
use super::process::Stream;
use super::recorder::record_root;
use super::transcript::Transcript;
use super::tree::kill_remains;
use crate::error::{Code, Error, Result};
use crate::harness;
use crate::host::Host;
use crate::plan::Plan;
use crate::store::{Part, Record, Run, Store, Stored};
use crate::workspace::Scratch;

/// The run as it really is: one that reads as live but has no supervisor is closed as lost.
pub fn inspect(stored: Stored) -> Stored {
    let Stored { record, run } = stored;
    if !run.status().is_live() || record.is_supervised() {
        return Stored { record, run };
    }
    let run = close(&record, run).run;
    Stored { record, run }
}

/// For a launcher whose supervisor went silent.
pub fn recover_launch(plan: &Plan) -> Result<Finished> {
    let spec = &plan.spec;
    let record = Store::open(&record_root(spec)).ok().and_then(|store| store.record(&spec.id).ok());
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
    let _supervision = record.supervise();
    // It may have ended properly since it was read, or another command may have closed it.
    let run = record.read().unwrap_or(run);
    let (true, Some(state), Some(adapter)) =
        (run.status().is_live(), run.state.clone(), harness::find(&run.spec().engine))
    else {
        return Finished { run, answer: record.read_text(Part::Answer).unwrap_or_default() };
    };
    // In a copy of a workspace, the record of a run that is alive and well elsewhere looks lost too.
    if !run.spec().scratch.is_in_use() {
        kill_remains(run.id());
    }
    let mut transcript = Transcript::new((adapter.decoder)());
    for (part, stream) in [(Part::Stdout, Stream::Stdout), (Part::Stderr, Stream::Stderr)] {
        // As much as can be read is better than nothing.
        let _ = replay(record, part, |bytes| transcript.feed(stream, bytes));
    }
    transcript.finish();
    let mut conclusion = Conclusion::new(record, &run.manifest, &transcript, state, End::Lost);
    if let Ok(host) = Host::current() {
        conclusion.keep_artifacts(&host);
        sweep(&host);
    }
    let verdict = conclusion.verdict(None);
    conclusion.seal(verdict)
}

fn replay(record: &Record, part: Part, mut feed: impl FnMut(&[u8])) -> io::Result<()> {
    let (mut log, mut buffer) = (record.open(part)?, vec![0; 64 * 1024]);
    loop {
        match log.read(&mut buffer)? {
            0 => return Ok(()),
            length => feed(&buffer[..length]),
        }
    }
}

/// Ends the processes, and removes the scratch folders, of all this user's lost runs in any workspace.
pub fn sweep(host: &Host) {
    for (id, scratch) in Scratch::abandoned(host) {
        kill_remains(&id);
        drop(scratch);
    }
}
