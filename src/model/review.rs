//! A review: what it covers, what its reviewers say, and what is known of each finding.

use clap::ValueEnum;
use schemars::JsonSchema;

use super::{Failure, Options, RunId, Status, Usage};
use crate::prelude::*;

/// `review.json`: all that a review needs in order to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewPlan {
    pub alias: String,
    pub scope: Scope,
    pub snapshot: Snapshot,
    /// The content of each changed file, by its path. Git reads by id ten times as fast as by path.
    pub blobs: BTreeMap<String, String>,
    /// Each is `ENGINE` or `ENGINE:MODEL`, and gets every prompt.
    pub engines: Vec<String>,
    /// One for each part of the change.
    pub prompts: Vec<String>,
    pub judge: Option<String>,
    /// What the judge is told of the change.
    pub background: String,
    pub options: Options,
    pub fail_on: Option<Severity>,
    pub format: Option<ReviewFormat>,
    /// See [`super::Source::checkout_name`].
    pub checkout: String,
    /// The run whose agent asked for it.
    pub parent: Option<RunId>,
    /// Of what was asked for, which a repeat with the same key must match.
    pub digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ReviewFormat {
    Markdown,
    Sarif,
    Github,
}

/// Commits that hold still while the user works on. Those that we made are only in the review's own objects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub base: String,
    pub head: String,
    /// What reviewers get: `head`, with the instruction files of `base`.
    pub shown: String,
}

/// A run's part in a review.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reviewing {
    pub review: RunId,
    pub snapshot: Snapshot,
    /// Its answer is a list of findings.
    pub is_reviewer: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub kind: ScopeKind,
    /// The commit that the change starts from. `None` for a project's first.
    pub base: Option<String>,
    pub base_name: String,
    /// The last commit of the change, which uncommitted changes come on top of.
    pub head: Option<String>,
    pub head_name: String,
    /// From the root. With none, all of the change counts.
    pub paths: Vec<String>,
    pub commits: usize,
    pub files: Vec<String>,
    pub insertions: u64,
    pub deletions: u64,
    /// The files whose content no reviewer was given.
    pub omitted: Vec<Omitted>,
    pub parts: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeKind {
    WorkingTree,
    Staged,
    Head,
    Commit,
    PullRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Omitted {
    pub path: String,
    pub reason: Omission,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    LockFile,
    Generated,
    /// By `review.exclude`.
    Excluded,
    Binary,
    TooLarge,
    Unreadable,
    /// Uncommitted changes in a submodule, or an untracked repository.
    InnerRepository,
}

impl std::fmt::Display for Omitted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let reason = match self.reason {
            Omission::LockFile => "lock file",
            Omission::Generated => "generated",
            Omission::Excluded => "excluded",
            Omission::Binary => "binary",
            Omission::TooLarge => "too large",
            Omission::Unreadable => "unreadable",
            Omission::InnerRepository => "uncommitted work in a repository of its own",
        };
        write!(f, "{} ({reason})", super::RepoPath(self.path.clone().into_bytes()))
    }
}

/// The gravest is the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
}

/// A reviewer's answer. In `findings.json`, it has the trials of its repros.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewAnswer {
    pub summary: String,
    pub findings: Vec<Claim>,
}

/// A finding, as one reviewer gave it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    pub severity: Severity,
    pub file: String,
    #[serde(deserialize_with = "line_number")]
    pub line: u32,
    pub quote: String,
    pub title: String,
    pub body: String,
    pub repro: Option<String>,
    #[serde(default)]
    pub trial: Option<Trial>,
    /// The change deletes the file, so the line is one of the base's.
    #[serde(default, rename = "inDeletedFile", skip_serializing_if = "std::ops::Not::not")]
    pub in_deleted_file: bool,
}

/// To JSON Schema, -1, 7.0 and 1e30 are integers too.
fn line_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    f64::deserialize(deserializer).map(|line| (line as u32).max(1))
}

impl Claim {
    pub fn evidence(&self) -> Evidence {
        match &self.trial {
            None => Evidence::None,
            Some(Trial { change, base: Some(base) }) if change.has_failed() && base.exit_code == Some(0) => {
                Evidence::Reproduced
            }
            Some(_) => Evidence::NotReproduced,
        }
    }
}

/// What a repro did when we ran it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    pub change: Tried,
    /// `None` unless it failed on the change.
    pub base: Option<Tried>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tried {
    /// `None` if it ran out of time, or could not be started.
    pub exit_code: Option<u8>,
    /// The end of its stdout and stderr together.
    pub output: String,
}

impl Tried {
    pub fn has_failed(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
    }
}

/// The strongest is the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Reproduced,
    NotReproduced,
    None,
}

/// One fault, however many reviewers found it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// From 1, in the order in which they are shown.
    pub id: usize,
    #[serde(flatten)]
    pub claim: Claim,
    pub anchored: bool,
    pub evidence: Evidence,
    pub engines: Vec<String>,
    /// How the other reviewers put it.
    pub also_reported: Vec<Claim>,
    pub judgement: Option<Judgement>,
}

impl Finding {
    pub fn is_rejected(&self) -> bool {
        self.judgement.as_ref().is_some_and(|judgement| judgement.verdict == Ruling::Rejected)
    }

    /// Its code is there, and no judge has rejected it.
    pub fn stands(&self) -> bool {
        self.anchored && !self.is_rejected()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Ruling,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Confirmed,
    Rejected,
}

/// `report.json`: how a review came out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub runs: Vec<ReviewRun>,
    /// Why it is incomplete, if it is.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewVerdict {
    Clean,
    Findings,
    Incomplete,
}

impl Report {
    pub fn verdict(&self) -> ReviewVerdict {
        if !self.problems.is_empty() {
            ReviewVerdict::Incomplete
        } else if self.findings.iter().all(Finding::is_rejected) {
            ReviewVerdict::Clean
        } else {
            ReviewVerdict::Findings
        }
    }

    pub fn usage(&self) -> Usage {
        self.runs.iter().fold(Usage::default(), |sum, run| sum.plus(run.usage))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewRun {
    pub alias: String,
    pub run_id: RunId,
    /// With its model, if one was asked for.
    pub engine: String,
    pub is_judge: bool,
    pub status: Status,
    pub failure: Option<Failure>,
    pub summary: Option<String>,
    pub usage: Usage,
}
