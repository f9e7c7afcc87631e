//! The only code that knows where records are. A test names `.delegate/` itself only if it is about that folder.

use std::path::PathBuf;

use serde_json::Value;

use super::{World, field, text};

impl World {
    /// The repository's store, or else the folder that would hold it.
    pub fn store(&self) -> PathBuf {
        let stores = self.home.join(".delegate/store");
        let mut found = std::fs::read_dir(&stores).into_iter().flatten().map(|store| store.unwrap().path());
        let is_ours = |store: &PathBuf| {
            let project = std::fs::read_to_string(store.join("project.json")).unwrap_or_default();
            !store.is_symlink() && project.contains(&format!("\"root\":{:?}", self.repo))
        };
        found.find(is_ours).unwrap_or(stores)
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
