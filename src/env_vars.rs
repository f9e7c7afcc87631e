//! Every environment variable that delegate itself reads or sets. A harness's own are in its adapter.

/// A config file laid over the user's.
pub const DELEGATE_CONFIG: &str = "DELEGATE_CONFIG";
/// Where the stores are, if not in `~/.delegate/store`.
pub const DELEGATE_STORE: &str = "DELEGATE_STORE";
/// Turns on traces.
pub const DELEGATE_LOG: &str = "DELEGATE_LOG";
/// Selects a profile, unless `profiles.detectFrom` says otherwise.
pub const DELEGATE_PROFILE: &str = "DELEGATE_PROFILE";
/// Selects a profile and, for `work` and `personal`, that profile's overlay file.
pub const AI_PROFILE: &str = "AI_PROFILE";
pub const DELEGATE_PROGRESS_INITIAL_DELAY_SEC: &str = "DELEGATE_PROGRESS_INITIAL_DELAY_SEC";
pub const DELEGATE_PROGRESS_INTERVAL_SEC: &str = "DELEGATE_PROGRESS_INTERVAL_SEC";
/// Makes `workflow run` stay until the workflow ends or pauses.
pub const DELEGATE_WORKFLOW_NO_DAEMON: &str = "DELEGATE_WORKFLOW_NO_DAEMON";
pub const PATH: &str = "PATH";
pub const PWD: &str = "PWD";
pub const SHELL: &str = "SHELL";
/// These two name what bash and zsh run first.
pub const BASH_ENV: &str = "BASH_ENV";
pub const ZDOTDIR: &str = "ZDOTDIR";
pub const SHLVL: &str = "SHLVL";
/// Where zsh puts a here-document, whatever TMPDIR is.
pub const TMPPREFIX: &str = "TMPPREFIX";
/// For a confined child, which can read no signing key.
pub const UNSIGNED: &str = "'commit.gpgsign=false' 'tag.gpgsign=false'";
pub const XDG_CONFIG_HOME: &str = "XDG_CONFIG_HOME";
pub const PYTHONPATH: &str = "PYTHONPATH";
pub const PYTHONUSERBASE: &str = "PYTHONUSERBASE";
pub const VIRTUAL_ENV: &str = "VIRTUAL_ENV";
pub const CONDA_PREFIX: &str = "CONDA_PREFIX";
pub const CONDA_DEFAULT_ENV: &str = "CONDA_DEFAULT_ENV";
pub const UV_PROJECT_ENVIRONMENT: &str = "UV_PROJECT_ENVIRONMENT";
pub const UV_LINK_MODE: &str = "UV_LINK_MODE";
pub const UV_PYTHON: &str = "UV_PYTHON";
/// Before pnpm 11, and since.
pub const PNPM_IMPORT_METHOD: [&str; 2] = ["npm_config_package_import_method", "pnpm_config_package_import_method"];
pub const PNPM_STORE_DIR: [&str; 2] = ["npm_config_store_dir", "pnpm_config_store_dir"];
pub const CARGO_HOME: &str = "CARGO_HOME";
pub const CARGO_TARGET_DIR: &str = "CARGO_TARGET_DIR";
pub const CARGO_BUILD_TARGET_DIR: &str = "CARGO_BUILD_TARGET_DIR";
pub const CARGO_BUILD_BUILD_DIR: &str = "CARGO_BUILD_BUILD_DIR";
/// Either one shows that we run under WSL.
pub const WSL_MARKERS: [&str; 2] = ["WSL_DISTRO_NAME", "WSL_INTEROP"];

/// For the child: the folder that it works in.
pub const WORKSPACE_ROOT: &str = "WORKSPACE_ROOT";
/// For the child: the folder that the user works in.
pub const DELEGATE_SOURCE_ROOT: &str = "DELEGATE_SOURCE_ROOT";
/// For an isolated child: its copy or worktree.
pub const DELEGATE_EXECUTION_ROOT: &str = "DELEGATE_EXECUTION_ROOT";
/// For the child, and the mark by which the processes of a lost run are found.
pub const DELEGATE_RUN_ID: &str = "DELEGATE_RUN_ID";
/// For the child: its run's scratch folder, from which a nested `delegate` learns its limits.
pub const DELEGATE_PARENT: &str = "DELEGATE_PARENT";
/// The limits of a `delegate` that a supervisor runs for a confined agent.
pub const DELEGATE_BROKERED: &str = "DELEGATE_BROKERED";
/// For the child: how many runs deep it is, counting its own.
pub const DELEGATE_DEPTH: &str = "DELEGATE_DEPTH";
pub const TEMP_DIRS: [&str; 3] = ["TMPDIR", "TMP", "TEMP"];
pub const GIT_CEILING_DIRECTORIES: &str = "GIT_CEILING_DIRECTORIES";

/// For the child: nobody is there to answer a pager, an editor or a prompt.
pub const UNATTENDED: [(&str, &str); 9] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
];

/// All that a `--pure` child inherits.
pub const PURE: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "TERM"];

/// Where git finds its own programs.
pub const GIT_EXEC_PATH: &str = "GIT_EXEC_PATH";

/// What `git -c` has set.
pub const GIT_CONFIG_PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";

/// Git exports these to hooks. Inherited, they would aim every git command at the hook's repository.
pub const GIT_LOCATION: [&str; 14] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_CONFIG",
    GIT_CONFIG_PARAMETERS,
];

/// These change how git reads our arguments or writes its answers.
pub const GIT_DIALECT: [&str; 6] = [
    "GIT_DIFF_OPTS", "GIT_EXTERNAL_DIFF", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
];

/// Whether a variable must keep its path even if that is in the source: it is ours, git's, or the user's home, settings
/// or login, none of which is a file under test.
pub fn names_a_place_of_the_user(name: &str) -> bool {
    let is_for_logging_in = |word: &str| {
        matches!(word, "CREDENTIAL" | "CREDENTIALS" | "TOKEN" | "SECRET" | "KEY" | "CERT" | "CERTS" | "CA" | "SOCK")
    };
    matches!(name, "HOME" | "SHELL" | "KUBECONFIG" | "NETRC" | "GNUPGHOME")
        || ["DELEGATE_", "GIT_", "XDG_"].iter().any(|start| name.starts_with(start))
        || name.split('_').any(is_for_logging_in)
}

/// Whether a variable's name says that its value is a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(['_', '-']).collect();
    let names_a_place = matches!(words.last(), Some(&("FILE" | "PATH" | "DIR" | "URL" | "ID" | "HELPER")));
    let is_secret = |word: &&str| {
        matches!(*word, "KEY" | "APIKEY" | "TOKEN" | "SECRET" | "PASSWD" | "PASSPHRASE" | "CREDENTIAL")
            || word.ends_with("PASSWORD")
    };
    !names_a_place && words.iter().any(is_secret)
}
