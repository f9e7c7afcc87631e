//! What an adapter is asked to run, and its answer: arguments, variables and files.

use super::Protocol;
use super::ToolLimits;
use crate::host::Host;
use crate::model::{HarnessPolicy, Sandbox};
use crate::prelude::*;
use crate::sandbox::handover::Handover;

/// A checked request, as an adapter needs it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Safe mode, or a read-only or pure call.
    pub read_only: bool,
    pub pure: bool,
    /// Calls leave no session behind.
    pub keep_session: bool,
    /// Continue a session instead of starting one; see [`Invocation::session`].
    pub resume: bool,
    /// The only tools that a role allows. The mode narrows them further.
    pub tools: Option<&'a ToolLimits>,
    /// `--pass-through`: output for people instead of events.
    pub plain_output: bool,
    /// The prompt is one of the harness's slash commands.
    pub is_command: bool,
    /// It has a cap, so its usage must show while it works.
    pub is_metered: bool,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub fast: Option<bool>,
    pub agent: Option<&'a str>,
    pub schema: Option<&'a Value>,
    pub policy: HarnessPolicy,
    pub sandbox: Sandbox,
    /// If the agent's commands run in a ring of their own. A read-only run then has a shell.
    pub handover: Option<&'a Handover>,
    pub workspace: &'a Path,
    /// The user's checkout, which is there already when the workspace is yet to be made.
    pub source: &'a Path,
    /// The git directories that a commit in the workspace writes to.
    pub git_dirs: &'a [PathBuf],
    /// A private folder for the files of this invocation. Nothing from the workspace is in it.
    pub files: &'a Path,
    /// A private folder that the harness can write to under any sandbox.
    pub temp: &'a Path,
    pub host: &'a Host,
}

impl Job<'_> {
    /// Where the prompt is, for [`Transport::File`].
    pub fn prompt_file(&self) -> PathBuf {
        self.files.join("prompt.txt")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Stdin,
    File,
    Argv,
}

/// The prompt is a kind of argument of its own, so that nothing can print it by accident.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arg {
    Word(String),
    Prompt {
        prefix: String,
    },
    /// The id of the session to continue, which may not be known until the run is under way.
    Session {
        prefix: String,
    },
}

impl Arg {
    pub fn fill(&self, prompt: &str, session: &str) -> String {
        match self {
            Self::Word(word) => word.clone(),
            // As a word of its own, it must not pass for a flag.
            Self::Prompt { prefix } if prefix.is_empty() && prompt.starts_with('-') => format!(" {prompt}"),
            Self::Prompt { prefix } => format!("{prefix}{prompt}"),
            Self::Session { prefix } => format!("{prefix}{session}"),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedFile {
    pub path: PathBuf,
    pub content: String,
}

/// For a harness that writes to its settings when it first starts, which our sandbox would refuse. Until `done` exists,
/// it is first run outside that with `args`, which give it no task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FirstStart {
    pub done: PathBuf,
    pub args: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<Arg>,
    pub env: BTreeMap<String, String>,
    pub files: Vec<PlannedFile>,
    /// For a two-way session, which then brings the prompt and names the session.
    pub protocol: Option<Protocol>,
    pub first_start: Option<FirstStart>,
    /// Where the process starts, if not in the workspace.
    pub start_in: Option<PathBuf>,
    /// The id that these arguments give a new session, for a harness that would otherwise tell it only at the end.
    pub new_session: Option<String>,
    /// For the agent, after the task.
    pub advice: Option<&'static str>,
    pub warnings: Vec<String>,
}

impl Invocation {
    pub(super) fn new(words: &[&str]) -> Self {
        let mut invocation = Self::default();
        invocation.args(words);
        invocation
    }

    pub(super) fn args(&mut self, words: &[&str]) -> &mut Self {
        self.args.extend(words.iter().map(|&word| Arg::Word(word.to_owned())));
        self
    }

    pub(super) fn args_if(&mut self, condition: bool, words: &[&str]) -> &mut Self {
        self.args(if condition { words } else { &[] })
    }

    pub(super) fn option(&mut self, flag: &str, value: Option<&str>) -> &mut Self {
        match value {
            Some(value) => self.args(&[flag, value]),
            None => self,
        }
    }

    /// Passes a config enum under its config name, which is the harness's name for it too.
    pub(super) fn choice(&mut self, flag: &str, value: impl Serialize) -> &mut Self {
        self.option(flag, serde_json::json!(value).as_str())
    }

    /// If the job resumes, passes `words` and then the session's id, joined to the last if that ends in `=`.
    pub(super) fn session(&mut self, job: &Job, words: &[&str]) -> &mut Self {
        if job.resume {
            let joined = words.split_last().filter(|(last, _)| last.ends_with('='));
            let (words, prefix) = joined.map_or((words, ""), |(last, rest)| (rest, last));
            self.args(words).args.push(Arg::Session { prefix: prefix.to_owned() });
        }
        self
    }

    pub(super) fn path(&mut self, flag: &str, path: &Path) -> &mut Self {
        self.args(&[flag, &path.to_string_lossy()])
    }

    /// Has `content` written to `path` before the launch, and passes that path.
    pub(super) fn file(&mut self, flag: &str, path: PathBuf, content: impl ToString) -> &mut Self {
        self.path(flag, &path).write(path, content)
    }

    pub(super) fn first_start(&mut self, done: PathBuf, args: &[&str]) -> &mut Self {
        self.first_start = Some(FirstStart { done, args: args.iter().map(|&word| word.to_owned()).collect() });
        self
    }

    /// Has `content` written to `path` before the launch.
    pub(super) fn write(&mut self, path: PathBuf, content: impl ToString) -> &mut Self {
        self.files.push(PlannedFile { path, content: content.to_string() });
        self
    }

    pub(super) fn env(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }
}
