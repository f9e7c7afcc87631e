//! The one error type: a stable code, the cause, and what to do next.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, since nearly every function returns one, and each `?` would copy it.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Details {
    pub code: Code,
    pub message: String,
    pub next_actions: Vec<String>,
    pub diagnostics: BTreeMap<String, Value>,
    /// The message has its text already. It does not cross into another process.
    #[serde(skip)]
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let (next_actions, diagnostics) = Default::default();
        Self(Box::new(Details { code, message: message.into(), next_actions, diagnostics, source: None }))
    }

    pub fn caused(code: Code, attempt: impl Display, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::with_source(code, &attempt, Arc::new(cause))
    }

    fn with_source(code: Code, attempt: &dyn Display, cause: Arc<dyn std::error::Error + Send + Sync>) -> Self {
        let mut error = Self::new(code, format!("{attempt}: {cause}"));
        error.source = Some(cause);
        error
    }

    pub fn with_code(mut self, code: Code) -> Self {
        self.code = code;
        self
    }

    /// In place of those that it has.
    pub fn with_hints(mut self, actions: Vec<String>) -> Self {
        self.next_actions = actions;
        self
    }

    pub fn hint(mut self, action: impl Into<String>) -> Self {
        self.next_actions.push(action.into());
        self
    }

    pub fn detail(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.diagnostics.insert(key.to_owned(), value.into());
        self
    }
}

/// An [`Error`] with one of the [`Code`]s, and a message as for `format!`.
macro_rules! err {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$code, format!($($message)+))
    };
}

/// Gives a lower-level failure a code, and says what was being attempted.
pub trait Context<T> {
    fn context(self, code: Code, attempt: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn context(self, code: Code, attempt: impl Display) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(cause) => Err(Error::with_source(code, &attempt, Arc::new(cause))),
        }
    }
}

/// Scripts match on these names, in snake case, so none is ever renamed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    // The command line.
    UnknownSubcommand,
    UnknownOption,
    UnknownHelpTopic,
    UnknownConfigAction,
    UnknownWorktreeAction,
    UnknownWorkflowAction,
    UnknownInputKey,
    UnexpectedArgument,
    MissingSubcommand,
    MissingEngine,
    MissingMode,
    MissingPrompt,
    MissingOptionValue,
    MissingHarness,
    MissingHandle,
    MissingDroidArgs,
    MissingWorktreeAction,
    MissingCompletionReport,
    InvalidEngine,
    InvalidMode,
    InvalidModel,
    InvalidAlias,
    InvalidCwd,
    InvalidGroup,
    InvalidHarness,
    InvalidPrompt,
    InvalidAgent,
    InvalidReasoningEffort,
    InvalidOutputSchema,
    InvalidOptionValue,
    InvalidOptionCombination,
    InvalidRunArgs,
    InvalidInputJson,
    AmbiguousCwd,
    AmbiguousPromptSource,
    AmbiguousSnapshotTarget,
    AmbiguousRunOutputTarget,
    PromptFileNotFound,
    InputJsonNotFound,
    OutputSchemaNotFound,
    EmptyPrompt,
    PromptTooLarge,
    WindowsPath,
    WindowsGitInWsl,

    // What a harness can do.
    UnsupportedMode,
    UnsupportedAgent,
    UnsupportedFast,
    UnsupportedCap,
    UnsupportedPureCall,
    UnsupportedReasoningEffort,
    SlashPassthroughUnsupported,
    ModelConflict,
    UnconfiguredModel,
    PureConflictsGroup,
    PureConflictsReadOnly,

    // Config and profiles.
    ConfigNotFound,
    ConfigExists,
    InvalidProjectConfig,
    UnknownConfigKey,
    NoTestCommand,
    InvalidConfig,
    InvalidConfigJson,
    UnknownProfile,
    SecretInProfileEnv,
    ProfileConfigMissing,
    ProfileMissingCodexHome,
    CodexHomeNotAbsolute,

    // Starting a run.
    MissingBinary,
    ChildLaunchFailed,
    SafeWorkspaceCreateFailed,
    SafeWorkspaceTooLarge,
    SandboxUnavailable,
    KeyConflict,
    InvalidName,
    NameInUse,
    SetupFailed,

    // Nesting and roles.
    DepthExceeded,
    BudgetExceeded,
    EscalationRefused,
    ApprovalDenied,
    ApprovalExpired,
    NotWaiting,
    UnknownRole,
    InvalidRole,
    UnsupportedRole,

    // How a run failed.
    ChildFailed,
    HarnessError,
    HarnessCancelled,
    CallTimeout,
    Stalled,
    CapReached,
    CostUnknown,
    CancelledByUser,
    EmptyResult,
    SchemaMismatch,
    UsageLimit,
    AuthFailed,
    AgentBlocked,
    AgentFailed,
    RunLost,
    VerifyFailed,
    CommitPolicyViolated,
    CommitPolicyUnverified,
    CaptureFailed,

    // Worktrees, and bringing work back.
    WorktreeRequiresGit,
    MissingGitHead,
    InvalidBase,
    WorktreeCreateFailed,
    BranchCollision,
    DirtySourceCheckFailed,
    PassThroughWithPersistentIsolation,
    NotWorktreeRun,
    NotWorkRun,
    WorktreeMissing,
    DirtyWorktree,
    UnmergedBranch,
    DirtyCheckFailed,
    MergeCheckFailed,
    PruneFilterRequired,
    WorktreeRemoveFailed,
    BranchRemoveFailed,
    SourceRootGuard,
    ChangesUnavailable,
    UnknownPath,
    ApplyConflict,
    ApplyFailed,
    ApplyIncomplete,
    CommitConflict,
    CommitFailed,
    InvalidBranch,
    UndoConflict,
    UndoFailed,
    MissingCheck,

    // Reviews.
    ReviewRequiresGit,
    InvalidRevision,
    ShallowClone,
    FetchFailed,
    ReviewTooLarge,
    ReviewFailed,
    UnknownFinding,
    NothingToFix,
    // Workflows.
    MissingWorkflow,
    MissingWorkflowAction,
    MissingWorkflowScript,
    MissingWorkflowSaveArgs,
    InvalidWorkflowArgs,
    InvalidWorkflowId,
    InvalidWorkflowName,
    InvalidWorkflowScript,
    InvalidWorkflowTarget,
    WorkflowNotFound,
    WorkflowScriptNotFound,
    WorkflowLocked,
    WorkflowNotGated,
    WorkflowExecutionFailed,
    WorkflowResultMissing,
    WorkflowResultFieldMissing,
    WorkflowResultNotObject,

    // Setting up.
    CapabilityRefreshFailed,
    SkillInstallFailed,
    McpFailed,

    // Records.
    InvalidRunRegistry,
    UnknownHandle,
    AmbiguousHandle,
    NoWorkspace,
    NoTerminal,
    NoMatchingRuns,
    RunAlreadyTerminal,
    RunActive,
    CancelFailed,
    SteerFailed,
    OutputTooLarge,

    /// One that is named after a section of the config, or after an option.
    #[serde(untagged)]
    Other(String),
}

impl Code {
    pub fn invalid_config_section(section: &str) -> Self {
        Self::Other(format!("invalid_{section}_config"))
    }

    /// The exit code when this error keeps a command from starting.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::MissingBinary => 3,
            _ => 2,
        }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
