//! Where people keep credentials, and where tools keep caches. Each path is from the home folder.

use crate::files::{create_private_dir, entries};
use crate::host::Host;
use crate::prelude::*;

#[rustfmt::skip]
const CREDENTIALS: &[&str] = &[
    // Keys and password stores.
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".local/share/kwalletd", ".vault-token",
    ".config/op", ".op", ".config/sops", ".config/age", ".config/Bitwarden CLI", ".secrets", ".env", "Library/Keychains",
    // Code hosts.
    ".netrc", ".git-credentials", ".config/git/credentials", ".git-credential-cache", ".config/gh", ".config/glab-cli",
    ".config/hub",
    // Clouds, clusters and databases.
    ".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".oci", ".kube", ".docker/config.json",
    ".config/containers/auth.json", ".config/helm", ".terraform.d/credentials.tfrc.json", ".terraformrc",
    ".pulumi/credentials.json", ".config/doctl", ".config/rclone", ".config/.wrangler", ".wrangler", ".fly/config.yml",
    ".config/netlify", ".local/share/com.vercel.cli", ".config/configstore", ".config/stripe", ".databrickscfg",
    ".pgpass", ".my.cnf", ".mylogin.cnf", ".kaggle", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    // Agents that we have no adapter for.
    ".config/github-copilot", ".continue", ".aider.conf.yml", ".config/goose",
    // Browsers and mail.
    ".mozilla", ".config/mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
    ".config/microsoft-edge", ".config/vivaldi", ".config/opera", "snap/firefox", "snap/chromium", ".var/app",
    "Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
    "Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
    "Library/Application Support/Arc", "Library/Cookies", "Library/Safari", "Library/Mail",
    // Histories that are not at the top of the home folder.
    ".local/share/fish/fish_history", ".local/share/atuin", ".zsh_sessions", ".bash_sessions", ".histfile",
];

/// Variables that move one of those.
#[rustfmt::skip]
const CREDENTIAL_VARIABLES: &[&str] = &[
    "GNUPGHOME", "PASSWORD_STORE_DIR", "NETRC", "GH_CONFIG_DIR", "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "PGPASSFILE", "SOPS_AGE_KEY_FILE", "HISTFILE",
];

/// An install needs these, and a review does not.
#[rustfmt::skip]
const REGISTRY_LOGINS: &[&str] = &[
    ".npmrc", ".yarnrc.yml", ".bunfig.toml", ".pypirc", ".pip", ".config/pip", ".config/pypoetry/auth.toml",
    ".config/uv", ".local/share/uv/credentials", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".bundle/config",
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".nuget/NuGet",
    ".config/composer/auth.json", ".composer/auth.json", ".hex/hex.config",
];

/// People export their tokens in these.
#[rustfmt::skip]
const START_UP_FILES: &[&str] =
    &[".profile", ".bash_profile", ".bash_login", ".bashrc", ".zshenv", ".zprofile", ".zshrc", ".config/fish"];

/// With these and the user's agent, `git fetch` works.
pub const SSH_SETTINGS: [&str; 2] = [".ssh/config", ".ssh/known_hosts"];

/// A cloud through which a harness may reach its model.
pub struct Cloud {
    /// In lower case, as the harness's settings or variables would name it.
    pub signs: &'static [&'static str],
    pub reads: &'static [&'static str],
    pub variables: &'static [&'static str],
    /// Where refreshed tokens go.
    pub writes: &'static [&'static str],
}

pub const CLOUDS: [Cloud; 3] = [
    Cloud {
        signs: &["bedrock", "anthropic_aws"],
        reads: &[".aws"],
        variables: &["AWS_SHARED_CREDENTIALS_FILE"],
        writes: &[".aws/sso/cache", ".aws/login/cache", ".aws/cli/cache"],
    },
    Cloud {
        signs: &["vertex"],
        reads: &[".config/gcloud"],
        variables: &["CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"],
        writes: &[],
    },
    Cloud {
        signs: &["use_foundry"],
        reads: &[".azure"],
        variables: &["AZURE_CONFIG_DIR"],
        writes: &[".azure/msal_token_cache.json"],
    },
];

/// A tool, a variable that moves its folder, that folder, and the parts of it that are caches. None holds settings.
#[rustfmt::skip]
const CACHES: &[(&str, &str, &str, &[&str])] = &[
    ("cargo", "CARGO_HOME", ".cargo", &["registry", "git"]),
    ("npm", "npm_config_cache", ".npm", &[""]),
    ("npm", "", ".cache/node-gyp", &[""]),
    ("corepack", "COREPACK_HOME", ".cache/node/corepack", &[""]),
    ("pnpm", "PNPM_HOME", ".local/share/pnpm", &["store"]),
    ("pnpm", "", ".cache/pnpm", &[""]),
    #[cfg(target_os = "macos")] ("pnpm", "", "Library/pnpm", &["store"]),
    ("yarn", "YARN_CACHE_FOLDER", ".cache/yarn", &[""]),
    ("yarn", "", ".yarn/berry", &[""]),
    // That of yarn 1, for root.
    #[cfg(target_os = "linux")] ("yarn", "", "/usr/local/share/.cache/yarn", &[""]),
    ("bun", "BUN_INSTALL", ".bun", &["install/cache"]),
    ("deno", "DENO_DIR", ".cache/deno", &[""]),
    ("python3", "PIP_CACHE_DIR", ".cache/pip", &[""]),
    ("uv", "UV_CACHE_DIR", ".cache/uv", &[""]),
    ("poetry", "POETRY_CACHE_DIR", ".cache/pypoetry", &[""]),
    ("pre-commit", "PRE_COMMIT_HOME", ".cache/pre-commit", &[""]),
    ("go", "GOPATH", "go", &["pkg"]),
    ("go", "GOMODCACHE", "go/pkg/mod", &[""]),
    ("go", "GOCACHE", ".cache/go-build", &[""]),
    ("java", "GRADLE_USER_HOME", ".gradle", &["caches", "wrapper", "daemon", "native", "jdks", "workers", "notifications", ".tmp"]),
    ("java", "", ".m2", &["repository", "wrapper"]),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages", &[""]),
    ("composer", "COMPOSER_CACHE_DIR", ".cache/composer", &[""]),
    ("ccache", "CCACHE_DIR", ".cache/ccache", &[""]),
    ("sccache", "SCCACHE_DIR", ".cache/sccache", &[""]),
    ("zig", "", ".cache/zig", &[""]),
];

/// Cargo takes these locks at the top of its folder, where nothing can be created.
const CARGO_LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];

/// In a harness's folder: what would make it run a command, or steer it, the next time that it starts.
#[rustfmt::skip]
pub const SETTINGS: &[&str] = &[
    "config.toml", "config.json", "config.yml", "config.yaml", "cli-config.json", "managed_config.toml", "settings.json",
    "settings.local.json", "hooks.json", "mcp.json", ".mcp.json", "models.json", "models.yml", "trust.json", ".env",
    "opencode.json", "opencode.jsonc", ".claude.json",
    "kilo.json", "kilo.jsonc", "mcp-config.json", "lsp-config.json", "installed-plugins", "QWEN.md", "GEMINI.md", "environments.toml", "AGENTS.md", "AGENTS.override.md",
    "CLAUDE.md", "SYSTEM.md", "APPEND_SYSTEM.md", "hooks", "extensions", "plugin", "plugins", "tool", "tools", "command",
    "commands", "agents", "droids", "rules", "prompts", "skills", "scripts", "shell-snapshots", "shell_snapshots",
];

/// In a harness's folder: programs, which it may have to fetch on its first run.
pub const PROGRAMS: [&str; 4] = ["bin", "local", "packages", "downloads"];

/// In a harness's folder: what commands, and other harnesses, use too.
#[rustfmt::skip]
pub const SHARED: &[&str] =
    &["skills", "plugins", "agents", "commands", "rules", "hooks", "AGENTS.md", "CLAUDE.md",  "session-env"];

/// `path` in the home folder and, if a variable has moved its first folder, there too.
pub fn locate(host: &Host, path: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let system_caches = host.cache.parent().map(Path::to_owned);
    let bases = [
        (".config/", host.var("XDG_CONFIG_HOME").map(PathBuf::from)),
        (".local/share/", host.var("XDG_DATA_HOME").map(PathBuf::from)),
        (".cache/", system_caches),
        (".cargo/", host.var("CARGO_HOME").map(PathBuf::from)),
        (".docker/", host.var("DOCKER_CONFIG").map(PathBuf::from)),
    ];
    let usual = host.home.join(path);
    let moved = bases.into_iter().find_map(|(start, base)| Some(base?.join(path.strip_prefix(start)?)));
    moved.filter(|moved| *moved != usual).into_iter().chain([usual])
}

pub fn locate_all(host: &Host, paths: &[&str]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| locate(host, path)).collect()
}

/// The paths in these variables.
pub fn named_by(host: &Host, variables: &[&str]) -> Vec<PathBuf> {
    let paths = variables.iter().filter_map(|name| host.var(name)).flat_map(std::env::split_paths);
    // `HISTFILE=/dev/null` is common.
    paths.filter(|path| path.is_absolute() && !path.starts_with("/dev") && !host.home.starts_with(path)).collect()
}

pub fn credentials(host: &Host) -> Vec<PathBuf> {
    let is_history = |name: &str| name.starts_with('.') && name.ends_with("history");
    let histories = entries(&host.home).filter(|entry| is_history(&entry.file_name().to_string_lossy()));
    let listed = [locate_all(host, CREDENTIALS), named_by(host, CREDENTIAL_VARIABLES)].concat();
    listed.into_iter().chain(histories.map(|entry| entry.path())).collect()
}

/// What only a run that builds and installs may read.
pub fn needed_to_work(host: &Host) -> Vec<PathBuf> {
    let named = named_by(host, &["NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "PIP_CONFIG_FILE"]);
    [locate_all(host, REGISTRY_LOGINS), locate_all(host, START_UP_FILES), named].concat()
}

/// The caches of every tool, or of one. It makes those that an installed tool lacks, as that could not.
pub fn caches(host: &Host, only: Option<&str>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for &(tool, variable, usual, parts) in CACHES.iter().filter(|(tool, ..)| only.is_none_or(|only| only == *tool)) {
        let mut tops = named_by(host, &[variable, &variable.to_uppercase()]);
        if tops.is_empty() {
            tops.extend(locate(host, usual));
        }
        let folders: Vec<PathBuf> = tops.iter().flat_map(|top| parts.iter().map(|part| top.join(part))).collect();
        // If one cannot be made, the tool will say so itself, or do without.
        if folders.iter().any(|folder| !folder.exists()) && host.find_program(tool).is_some() {
            folders.iter().for_each(|folder| _ = create_private_dir(folder));
        }
        found.extend(folders);
        for lock in tops.iter().filter(|_| tool == "cargo").flat_map(|top| CARGO_LOCKS.map(|name| top.join(name))) {
            let _ = File::create_new(&lock);
            found.push(lock);
        }
    }
    found
}

/// The store that pnpm uses for this project, if it is one of pnpm's and no setting says. pnpm would try to link into the
/// folder above that, and on being refused start a new store in the project.
pub fn pnpm_store(root: &Path, host: &Host) -> Option<PathBuf> {
    root.join("pnpm-lock.yaml").exists().then_some(())?;
    let settings = [root.join(".npmrc"), root.join("pnpm-workspace.yaml")]
        .into_iter()
        .chain(locate_all(host, &[".npmrc", ".config/pnpm/rc"]));
    if settings
        .filter_map(|file| host.read_settings(&file))
        .any(|text| text.contains("store-dir") || text.contains("storeDir"))
    {
        return None;
    }
    let installed = host.read_settings(&root.join("node_modules/.modules.yaml")).unwrap_or_default();
    let noted = installed
        .lines()
        .find_map(|line| Some(line.split_once("storeDir")?.1.trim_matches(['"', '\'', ':', ' ', ','])));
    let usual = if cfg!(target_os = "macos") { "Library/pnpm" } else { ".local/share/pnpm" };
    let home = || named_by(host, &["PNPM_HOME"]).into_iter().chain(locate(host, usual)).next();
    // The noted one ends in the store's version.
    noted.and_then(|store| Some(Path::new(store).parent()?.to_owned())).or_else(|| Some(home()?.join("store")))
}
