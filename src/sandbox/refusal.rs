//! What a run was refused, and what would allow it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Network, Rules};
use crate::host::{Host, resolve_existing};
use crate::prelude::*;
use crate::text::shell_path;

/// An agent that scans must not fill the summary.
const MOST_KEPT: usize = 20;

/// As the C library, Node and Go put it, in lower case.
const DENIALS: [&str; 5] = ["permission denied", "operation not permitted", "eacces", "eperm", "read-only file system"];
const NO_NAME_SERVER: [&str; 5] =
    ["could not resolve host", "failure in name resolution", "eai_again", "enotfound", "nodename nor servname"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Read(PathBuf),
    Write(PathBuf),
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the monitor on Linux sees this"))]
    Socket(PathBuf),
    /// With the port, if it was one on this machine.
    Network(Option<u16>),
}

/// What the supervisor and the watchers of a run's system calls tell each other.
#[derive(Clone, Default)]
pub struct Watch(Arc<Shared>);

#[derive(Default)]
struct Shared {
    refusals: Mutex<BTreeSet<Refusal>>,
    has_run_commands: AtomicBool,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the monitor on Linux sees this"))]
impl Watch {
    pub fn note(&self, refusal: Refusal) {
        let mut refusals = self.0.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        if refusals.len() < MOST_KEPT {
            refusals.insert(refusal);
        }
    }

    pub fn forget(&self, refusal: &Refusal) {
        self.0.refusals.lock().unwrap_or_else(PoisonError::into_inner).remove(refusal);
    }

    pub fn note_command(&self) {
        self.0.has_run_commands.store(true, Ordering::SeqCst);
    }

    /// From then on, the workspace may hold anything.
    pub fn has_run_commands(&self) -> bool {
        self.0.has_run_commands.load(Ordering::SeqCst)
    }

    /// Whether `line` may tell of a refusal. The kernel tells only the program that it refused.
    pub fn is_complaint(line: &str) -> bool {
        let line = line.to_ascii_lowercase();
        DENIALS.iter().chain(&NO_NAME_SERVER).any(|words| line.contains(words))
    }

    /// Notes what such a line names, if `rules` do forbid it.
    pub fn read_complaint(&self, line: &str, rules: &Rules, workspace: &Path, host: &Host) {
        let lower = line.to_ascii_lowercase();
        if rules.network != Network::Open && NO_NAME_SERVER.iter().any(|words| lower.contains(words)) {
            return self.note(Refusal::Network(None));
        }
        let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
        let words = line
            .split([' ', '\t', '\'', '"', '`', '‘', '’', '(', ')', ','])
            .map(|word| word.trim_end_matches([':', '.']));
        let paths = quoted.chain(words).filter(|word| ["/", "~/", "../"].iter().any(|start| word.starts_with(start)));
        let mut paths = paths.map(|word| resolve_existing(&workspace.join(host.expand_home(word))));
        // A line starts with the program that complains.
        let is_program = |path: &Path| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        let refusal = paths.find_map(|path| match (rules.may_read(&path), rules.may_write(&path)) {
            (false, _) if path.is_file() && !lower.contains("create") => Some(Refusal::Read(path)),
            (_, false)
                if path.parent().is_some_and(Path::exists) && !is_program(&path) && !path.starts_with("/proc") =>
            {
                Some(Refusal::Write(path))
            }
            _ => None,
        });
        refusal.into_iter().for_each(|refusal| self.note(refusal));
    }

    /// A warning for each kind of refusal so far.
    pub fn take_warnings(&self, read_only: bool) -> Vec<String> {
        let refusals = std::mem::take(&mut *self.0.refusals.lock().unwrap_or_else(PoisonError::into_inner));
        let mut kinds: BTreeMap<(&str, String), BTreeSet<String>> = BTreeMap::new();
        let mode = if read_only { "safe" } else { "work" };
        for refusal in refusals {
            let (verb, remedy, what) = match refusal {
                Refusal::Read(path) => ("read", "--readable PATH allows that".to_owned(), shell_path(&path)),
                Refusal::Write(path) if read_only => ("change", "only a work run may".to_owned(), shell_path(&path)),
                Refusal::Write(path) => ("change", "--writable FOLDER allows that".to_owned(), shell_path(&path)),
                Refusal::Socket(path) => {
                    ("connect to", "sandbox.sockets in your config allows that".to_owned(), shell_path(&path))
                }
                Refusal::Network(port) => (
                    "reach",
                    format!("sandbox.network.{mode} in your config allows that"),
                    port.map_or_else(|| "the network".to_owned(), |port| format!("localhost:{port}")),
                ),
            };
            kinds.entry((verb, remedy)).or_default().insert(what);
        }
        let warning = |((verb, remedy), what): ((&str, String), BTreeSet<String>)| {
            format!(
                "the sandbox did not let the run {verb} {}; {remedy}",
                crate::text::some_of(&Vec::from_iter(what), 5)
            )
        };
        kinds.into_iter().map(warning).collect()
    }
}
