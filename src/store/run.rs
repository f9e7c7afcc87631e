//! A run, as its record had it when it was read.

use super::identity::HINT;
use super::{Dir, Durability, Part, Record, mirror};
use crate::model::{
    ChangeSummary, Changes, Check, EngineSpec, Failure, MIRROR_FOLDER, Manifest, Mode, Outcome, Phase, Presence, RunId,
    Spec, State, Status, Usage,
};
use crate::prelude::*;
use crate::text::gist;
use crate::text::{sha256_of, shell_path, shell_word};
use std::io::Read;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub record: Record,
    pub manifest: Manifest,
    /// `None` if `state.json` is damaged.
    pub state: Option<State>,
    /// The one rule for liveness: it has no outcome, and its supervisor holds its lock.
    pub is_live: bool,
    /// Its workspace has moved, along with its project.
    pub has_moved: bool,
}

impl Run {
    pub fn spec(&self) -> &Spec {
        &self.manifest.spec
    }

    pub fn id(&self) -> &RunId {
        &self.manifest.spec.id
    }

    pub fn alias(&self) -> &str {
        &self.manifest.alias
    }

    /// What names it here: its alias, unless format 1 gave that to another run too.
    pub fn handle(&self) -> &str {
        let is_shared = self.record.store.meanings_of(self.alias()).iter().any(|id| id != self.id());
        if is_shared { self.id().as_str() } else { self.alias() }
    }

    pub fn engine(&self) -> &EngineSpec {
        &self.manifest.engine
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state.as_ref()?.phase {
            Phase::Ended(outcome) => Some(outcome),
            Phase::Preparing | Phase::Waiting | Phase::Running => None,
        }
    }

    pub fn changes(&self) -> Option<&ChangeSummary> {
        self.outcome()?.changes.as_ref()
    }

    /// Its changes in full, and where the pack of their content is.
    pub fn captured(&self) -> Option<(Changes, PathBuf)> {
        Some((self.record.read_json(Part::Changes).ok()?, self.record.path(Part::Pack)))
    }

    /// It has ended, and may have changed more than its record has.
    pub fn is_uncaptured(&self) -> bool {
        let has_worked = self.spec().mode == Mode::Work && (self.has_started() || self.spec().is_check_only);
        has_worked && self.outcome().is_some() && self.changes().is_none_or(|changes| changes.is_partial)
    }

    pub fn check(&self) -> Option<&Check> {
        self.outcome()?.verify.as_ref()
    }

    pub fn failed_check(&self) -> Option<&Check> {
        self.check().filter(|check| check.exit_code != Some(0))
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.outcome()?.failure.as_ref()
    }

    pub fn status(&self) -> Status {
        match self.state.as_ref().map(|state| &state.phase) {
            None => Status::Unknown,
            Some(Phase::Preparing) => Status::CreatingIsolation,
            Some(Phase::Waiting) => Status::Waiting,
            Some(Phase::Running) => Status::Running,
            Some(Phase::Ended(outcome)) => Status::after(outcome.failure.as_ref()),
        }
    }

    /// Its supervisor died, and nobody has closed it yet.
    pub fn is_lost(&self) -> bool {
        !self.is_live && self.state.is_some() && self.outcome().is_none()
    }

    /// Whether a harness was ever started for it.
    pub fn has_started(&self) -> bool {
        self.state.as_ref().is_none_or(|state| state.pid.is_some())
    }

    /// The start of what its chain was asked, on one line.
    pub fn task(&self) -> String {
        let (spec, store) = (self.spec(), &self.record.store);
        if let Some(reviewing) = spec.reviewing.as_ref().filter(|_| spec.resumes.is_none()) {
            let part = if reviewing.is_reviewer { "Review" } else { "Judge the findings" };
            return format!("{part} for {}", spec.group.as_deref().unwrap_or("a review"));
        }
        let mut start = Vec::new();
        let _ =
            store.record(spec.first_run()).open(Part::Prompt).and_then(|file| file.take(1000).read_to_end(&mut start));
        gist(String::from_utf8_lossy(&start).split("\n\n").next().unwrap_or_default(), 200)
    }

    /// Until now, if it has not ended.
    pub fn elapsed(&self) -> Duration {
        let end = self.outcome().map_or_else(Timestamp::now, |outcome| outcome.finished_at);
        Duration::try_from(end.duration_since(self.manifest.started_at)).unwrap_or_default()
    }

    pub fn answer(&self) -> String {
        self.record.read_text(Part::Answer).unwrap_or_default()
    }

    /// Which of these files are no longer as it left them.
    pub fn altered(&self, parts: &[Part]) -> Vec<&'static str> {
        let is_altered = |part: &&Part| {
            let Some(sealed) = self.outcome().and_then(|outcome| outcome.digests.get(part.name())) else {
                return false;
            };
            let has_expired = Part::LOGS.contains(part) && self.record.has(Part::LogsExpired);
            !has_expired && self.record.open(**part).and_then(sha256_of).ok().as_ref() != Some(sealed)
        };
        parts.iter().filter(is_altered).map(|part| part.name()).collect()
    }

    /// For a run in a worktree.
    pub fn worktree_presence(&self) -> Option<Presence> {
        let spec = self.spec();
        let recorded = || self.record.store.chain_state(spec.first_run()).unwrap_or_default().worktree.presence;
        spec.worktree().map(|_| Presence::at(&spec.workspace, recorded))
    }

    /// Its folder in the mirror, if that is still there.
    pub fn mirror(&self) -> io::Result<Dir> {
        mirror::open(&self.spec().checkout.root, &["runs", self.id().as_str()])
    }

    /// Copies the documented files to the mirror, creating its folder there if need be.
    pub fn write_mirror(&self) -> io::Result<()> {
        use Part::{Answer, Changes, Manifest, Pack, Prompt, Report, State, Stderr, Stdout};
        if self.spec().recorded {
            let root = &self.spec().checkout.root;
            mirror::create(root, &["runs", self.id().as_str()])?;
            let (top, name) = (mirror::open(root, &[])?, self.record.store.folder.file_name().unwrap_or_default());
            let is_current = top.read(HINT).is_ok_and(|hint| hint == name.as_encoded_bytes());
            if !is_current && !mirror::is_stashed(root, MIRROR_FOLDER, &format!("{MIRROR_FOLDER}/{HINT}")) {
                top.replace(HINT, name.as_encoded_bytes(), Durability::Cached)?;
            }
            self.update_mirror(&[Prompt, Stdout, Stderr, Answer, Report, Changes, Pack, Manifest, State])?;
        }
        Ok(())
    }

    /// `git stash pop` brings the copy back as it was while the run went on.
    pub fn refresh_mirror(&self) {
        let state = |dir: io::Result<Dir>| dir.and_then(|dir| dir.read(Part::State.name())).ok();
        if !self.is_live && state(self.mirror()).is_some_and(|copy| Some(copy) != state(self.record.dir())) {
            let _ = self.write_mirror();
        }
    }

    pub fn update_mirror(&self, parts: &[Part]) -> io::Result<()> {
        mirror::update(&self.record.dir()?, &self.mirror()?, parts.iter().map(|part| part.name()))
    }

    pub fn usage(&self) -> Usage {
        self.state.as_ref().map(State::usage).unwrap_or_default()
    }

    pub fn last_activity(&self) -> Timestamp {
        let last_output = self.state.as_ref().and_then(|state| state.activity.last_at);
        self.outcome().map(|outcome| outcome.finished_at).or(last_output).unwrap_or(self.manifest.started_at)
    }

    /// A command that reaches this run from any folder.
    pub fn command(&self, verb: &str) -> String {
        if crate::sandbox::enclosure().is_some() {
            // Inside a run, the checkout is out of reach and `--cwd` is refused.
            return format!("delegate {verb} {}", shell_word(self.handle()));
        }
        let (own, here) = (&self.spec().checkout.root, &self.record.store.checkout.root);
        let root = if own.is_dir() { own } else { here };
        format!("delegate --cwd {} {verb} {}", shell_path(root), shell_word(self.handle()))
    }
}
