//! The only code that knows where records are. A test names `.delegate/` itself only if it is about that folder.

use std::path::PathBuf;

use serde_json::Value;

use super::{World, field, text};

impl World {
    /// The root of the repository's store, which may not exist yet.
    pub fn store(&self) -> PathBuf {
        self.repo.join(".delegate")
    }

    pub fn record(&self, run: &Value) -> PathBuf {
        self.store().join("runs").join(text(field(run, "runId")))
    }

    pub fn workflow_folder(&self, id: &str) -> PathBuf {
        self.store().join("workflows").join(id)
    }

    #[track_caller]
    pub fn assert_nothing_recorded(&self) {
        for folder in [self.store(), self.repo.join(".delegate")] {
            assert!(!folder.exists(), "{} exists", folder.display());
        }
    }

    /// The command line of each of a run's attempts, and whatever else they printed on stderr.
    pub fn stderr(&self, run: &Value) -> String {
        self.read(self.record(run).join("stderr.log"))
    }
}
