//! From what a run is to the rules for each of its rings.

use std::os::unix::fs::FileTypeExt;

use super::places::{self, CLOUDS, PROGRAMS, SETTINGS, SHARED, SSH_SETTINGS};
use super::rules::holds;
use super::variables::Withheld;
use super::{Network, Ring, Rules, enclosure};
use crate::env_vars::DELEGATE_CONFIG;
use crate::files::{create_private_dir, entries};
use crate::host::{Host, resolve_existing};
use crate::model::{GitDirs, Placement, Spec};
use crate::prelude::*;

/// In `~/.delegate`: what is neither a record nor the config.
const OURS_TO_SHARE: [&str; 3] = ["roles", "workflows", "worktrees"];
const SCRIPT_ENDINGS: [&str; 9] = [".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".config.toml"];
const SHARED_TEMP: &str = "/tmp";

/// What a harness needs of the user's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// The folders that it writes to: its login, sessions and caches.
    pub state: Vec<PathBuf>,
    /// What else it reads, and nobody else should.
    pub private: Vec<PathBuf>,
    /// The folders of the user's other accounts, and of engines from the config.
    pub other_accounts: Vec<PathBuf>,
    /// How the names of the variables start that it may log in with.
    pub key_prefixes: Vec<String>,
    pub program: Option<PathBuf>,
    pub model: Option<String>,
    /// Its commands run in a ring of their own.
    pub hands_over_commands: bool,
    /// See [`Ring::Reviewer`].
    pub picks_shell: Option<String>,
}

pub struct Policy<'a> {
    pub spec: &'a Spec,
    /// With the variables of the profile in force.
    pub host: &'a Host,
    /// The folders of every harness.
    pub logins: Vec<PathBuf>,
    /// What a copy or a worktree uses of the source: objects and dependencies.
    pub borrowed: Vec<PathBuf>,
    /// The git directories that the agent's commits write to.
    pub git_dirs: Vec<PathBuf>,
}

impl Policy<'_> {
    pub fn for_harness(&self, harness: &Footprint) -> Rules {
        let (host, read_only) = (self.host, self.spec.read_only);
        let mut rules = self.without_source(self.base(harness));
        // If one cannot be made, the harness will say so itself, or do without.
        harness.state.iter().for_each(|folder| _ = create_private_dir(folder));
        let own = existing(&harness.state);
        let cloud = cloud_access(harness, host);
        rules.state.extend(own.iter().cloned());
        rules.state.extend(existing(cloud.state));
        rules.readable.extend(existing(harness.private.iter().chain(&cloud.readable)));
        rules.guarded = own.iter().flat_map(|folder| settings_in(folder, host)).collect();
        own.iter().flat_map(|folder| linked_logins(folder)).for_each(|login| self.allow_refresh(login, &mut rules));
        // The user may be at work on one of these.
        rules.guarded.retain(|path| !rules.writable.iter().any(|own| own.starts_with(path) || path.starts_with(own)));
        if !read_only {
            rules.state.extend(self.build_folders(&rules));
        } else if harness.hands_over_commands {
            // For the MCP servers that `npx` starts.
            rules.state.extend(existing(places::caches(host, Some("npm"))));
        }
        let picks_shell = harness.picks_shell.clone().filter(|_| harness.hands_over_commands);
        let ring = if read_only { Ring::Reviewer { picks_shell } } else { Ring::Harness };
        Rules { ring, network: Network::Open, withheld: Withheld::default(), ..rules }
    }

    /// A refresh takes a lock beside the login, and renames a new file over it. All else that is there stays as it is.
    fn allow_refresh(&self, login: PathBuf, rules: &mut Rules) {
        let (Some(folder), Some(name)) = (login.parent(), login.file_name()) else { return };
        if holds(&existing(places::credentials(self.host)), &login) {
            return;
        }
        // With no lock, codex does not spend its token.
        if !resolve_existing(&self.host.home).starts_with(folder) && !holds(&rules.state, folder) {
            let others = entries(folder)
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(name.as_encoded_bytes()));
            rules.guarded.extend(others.map(|entry| entry.path()).chain(settings_in(folder, self.host)));
            rules.state.push(folder.to_owned());
        }
        rules.state.push(login);
    }

    /// For the agent's commands, and the check.
    pub fn for_commands(&self, harness: &Footprint) -> Rules {
        self.without_source(self.for_set_up(harness))
    }

    /// The set-up may copy from the source.
    pub fn for_set_up(&self, harness: &Footprint) -> Rules {
        let mut rules = self.base(harness);
        if !self.spec.read_only {
            rules.state = self.build_folders(&rules);
        } else {
            // One of these is the user's terminal.
            rules.hidden.extend(existing(["/dev/pts"]));
        }
        let mut prefixes = if self.spec.read_only { vec![String::new()] } else { harness.key_prefixes.clone() };
        prefixes.extend(keys_named_in_settings(harness, self.host));
        Rules { withheld: Withheld { prefixes, passed: self.spec.grants.variables.clone() }, ..rules }
    }

    /// Our git reads the source, and has no use for any credential in a variable.
    pub fn for_git(&self) -> Rules {
        let withheld = Withheld { prefixes: vec![String::new()], passed: self.spec.grants.variables.clone() };
        Rules { ring: Ring::Git, withheld, ..self.base(&Footprint::default()) }
    }

    /// Our nearest equal to a harness's own sandbox, which limits only writes.
    pub fn like_native(&self) -> Rules {
        let temps = self.spec.scratch.temp.parent().into_iter().chain([Path::new(SHARED_TEMP)]);
        let writable = [existing(self.spec.reach()), existing(self.spec.git_dirs()), existing(temps)].concat();
        Rules { writable, temp: self.spec.scratch.temp.clone(), ..Rules::default() }
    }

    fn base(&self, harness: &Footprint) -> Rules {
        let Self { spec, host, .. } = *self;
        let logins = existing(self.logins.iter().chain(&harness.other_accounts).chain(&harness.state));
        let mut hidden =
            [existing(places::credentials(host)), existing(self.our_own()), existing(&harness.private)].concat();
        hidden.extend(hidden.iter().flat_map(|folder| linked_files(folder)).collect::<Vec<_>>());
        hidden.extend(logins.iter().flat_map(|folder| linked_logins(folder)).map(with_other_accounts));
        hidden.extend(existing(&spec.grants.hidden));
        let shared = logins.iter().flat_map(|folder| SHARED.iter().chain(&PROGRAMS).map(|name| folder.join(name)));
        let programs = harness.program.iter().cloned().chain(std::env::current_exe()).map(installed_with);
        let own_files = [spec.scratch.files(), spec.scratch.description()];
        let mut readable = existing(shared.chain(programs).chain(own_files).chain(spec.grants.readable.clone()));
        hidden.extend(logins);
        if spec.read_only {
            hidden.extend(existing(places::needed_to_work(host)).into_iter().chain(disks()));
        } else {
            readable.extend(existing(places::locate_all(host, &SSH_SETTINGS)));
        }
        if let Some(outer) = enclosure().and_then(|outer| outer.rules.as_ref()) {
            hidden.extend(outer.hidden.iter().cloned());
            readable.extend(outer.readable.iter().cloned());
        }
        let git_dirs = spec.source.repo.iter().flat_map(GitDirs::written_by_commits);
        let closed =
            Network::Closed { sockets: Vec::from_iter(spec.grants.sockets.iter().map(|it| resolve_existing(it))) };
        Rules {
            writable: existing(spec.reach().iter().chain(&self.git_dirs)),
            // A cache may hold an active venv.
            protected: git_dirs
                .chain([spec.source.root.clone()])
                .chain(existing(places::named_by(host, &["PATH"])))
                .collect(),
            hidden,
            readable,
            network: if spec.grants.is_offline { closed } else { Network::Open },
            temp: spec.scratch.temp.clone(),
            ..Rules::default()
        }
    }

    fn without_source(&self, mut rules: Rules) -> Rules {
        let Self { spec, host, .. } = *self;
        if matches!(spec.placement, Placement::Copy | Placement::Worktree(_)) {
            // A link in the source must not lend a credential. But the source may itself be hidden, as a parent's copy is.
            let is_own = |path: &Path| path.starts_with(&spec.source.root) && !rules.may_read(&spec.source.root);
            let borrowed = Vec::from_iter(
                existing(&self.borrowed).into_iter().filter(|path| rules.may_read(path) || is_own(path)),
            );
            let git_dir = spec.source.repo.as_ref().map(|repo| repo.common_dir.as_path());
            let checkouts = existing([&*spec.source.root, spec.source.project_root()].into_iter().chain(git_dir));
            // One that holds the home folder holds every tool too.
            let home = resolve_existing(&host.home);
            rules.hidden.extend(checkouts.into_iter().filter(|checkout| !home.starts_with(checkout)));
            rules.readable.extend(borrowed);
        }
        rules
    }

    /// Records, config, and the files of other runs.
    fn our_own(&self) -> Vec<PathBuf> {
        let host = self.host;
        let is_shared = |name: &&str| !(self.spec.read_only && *name == "worktrees");
        let shared = Vec::from_iter(OURS_TO_SHARE.into_iter().filter(is_shared));
        let private =
            entries(&host.home.join(".delegate")).filter(|it| !shared.iter().any(|name| it.file_name() == *name));
        let config = host.var(DELEGATE_CONFIG).map(|path| host.expand_home(path));
        private.map(|entry| entry.path()).chain([host.stores.clone(), host.cache.clone()]).chain(config).collect()
    }

    /// What builds and installs write to.
    fn build_folders(&self, rules: &Rules) -> Vec<PathBuf> {
        let mut folders = existing(places::caches(self.host, None));
        // In place, cargo builds where the user's own builds go.
        let is_in_place = self.spec.placement == Placement::InPlace;
        folders
            .extend(existing(places::named_by(self.host, &["CARGO_TARGET_DIR"])).into_iter().filter(|_| is_in_place));
        let precious = [existing([&self.host.home]), rules.protected.clone(), rules.hidden.clone()].concat();
        let holds_nothing = |temp: &PathBuf| !precious.iter().any(|path| path.starts_with(temp));
        folders.extend(existing([SHARED_TEMP]).into_iter().filter(holds_nothing));
        folders
    }
}

/// Those of `paths` that are there, as the kernel spells them.
fn existing(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    // Most are not, and one call shows that.
    paths
        .into_iter()
        .filter(|path| path.as_ref().exists())
        .filter_map(|path| path.as_ref().canonicalize().ok())
        .collect()
}

/// A program, or the folder of packages that it is one of.
fn installed_with(program: PathBuf) -> PathBuf {
    let real = resolve_existing(&program);
    real.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(&real).to_owned()
}

/// Root could read any file from these.
fn disks() -> impl Iterator<Item = PathBuf> {
    let devices = rustix::process::geteuid().is_root().then(|| entries(Path::new("/dev"))).into_iter().flatten();
    devices.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_block_device())).map(|entry| entry.path())
}

/// The files that the symlinks in `folder` lead to, as a dotfile manager leaves them.
fn linked_files(folder: &Path) -> Vec<PathBuf> {
    let links = entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    existing(links.map(|entry| entry.path()).filter(|link| link.is_file()))
}

/// Where a harness's login really is, if an account switcher or a dotfile manager has made it a symlink.
fn linked_logins(folder: &Path) -> Vec<PathBuf> {
    let links = ["auth.json", ".credentials.json", "oauth.json"].map(|name| folder.join(name));
    let mut logins = existing(links.iter().filter(|link| link.is_symlink() && link.is_file()));
    // A link that an agent made must not open up some other file.
    logins.retain(|login| is_json(login) && !SETTINGS.iter().any(|name| login.ends_with(name)));
    logins
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

/// A login with the other accounts beside it, if its folder has nothing else.
fn with_other_accounts(login: PathBuf) -> PathBuf {
    let is_account = |entry: fs::DirEntry| is_json(&entry.path()) || is_json(&entry.path().with_extension(""));
    login.parent().filter(|folder| entries(folder).all(is_account)).map(Path::to_owned).unwrap_or(login)
}

/// What must not change in a harness's folder, both as it is named there and as it really is.
fn settings_in(folder: &Path, host: &Host) -> Vec<PathBuf> {
    let on_path = existing(places::named_by(host, &["PATH"])).into_iter().filter(|it| it.starts_with(folder));
    let programs = PROGRAMS.iter().map(|name| folder.join(name)).filter(|path| entries(path).next().is_some());
    // Settings may name any script.
    let is_script = |path: &PathBuf| SCRIPT_ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending));
    let scripts = entries(folder).map(|entry| entry.path()).filter(is_script);
    let mut settings: Vec<PathBuf> = SETTINGS.iter().map(|name| folder.join(name)).collect();
    settings.extend(programs.chain(scripts).chain(on_path));
    settings.extend(existing(settings.iter().filter(|path| path.is_symlink())));
    settings
}

/// The text of the files in which a harness may name its provider.
fn settings_text(harness: &Footprint, host: &Host) -> String {
    let is_config = |name: &&&str| [".json", ".jsonc", ".toml", ".yml", ".yaml"].iter().any(|end| name.ends_with(end));
    // claude's own notes are large, and name every provider that there is.
    let names = SETTINGS.iter().filter(is_config).filter(|name| **name != ".claude.json");
    let folders = harness.state.iter().chain(&harness.private);
    let files = folders.flat_map(|folder| names.clone().map(|name| folder.join(name)));
    files.filter(|file| file.is_file()).filter_map(|file| host.read_settings(&file)).collect()
}

/// The variables that the harness's settings take a provider's key from.
fn keys_named_in_settings(harness: &Footprint, host: &Host) -> Vec<String> {
    let text = settings_text(harness, host);
    let names_a_key = |line: &&str| ["env_key", "apiKey", "api_key"].iter().any(|key| line.contains(key));
    let words =
        text.lines().filter(names_a_key).flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| host.var(word).is_some()).map(str::to_owned).collect()
}

/// What a harness needs of the cloud that serves its model, if one does.
fn cloud_access(harness: &Footprint, host: &Host) -> Rules {
    let set = host.variables().iter().filter(|(_, value)| !matches!(value.as_str(), "" | "0" | "false"));
    let switches = set.map(|(name, _)| name).filter(|name| harness.key_prefixes.iter().any(|it| name.starts_with(it)));
    let hints = [settings_text(harness, host), harness.model.clone().unwrap_or_default()];
    let hints = hints.into_iter().chain(switches.cloned()).collect::<String>().to_lowercase();
    let mut access = Rules::default();
    for cloud in CLOUDS.iter().filter(|cloud| cloud.signs.iter().any(|sign| hints.contains(sign))) {
        let reads = existing([places::locate_all(host, cloud.reads), places::named_by(host, cloud.variables)].concat());
        let writes = places::locate_all(host, cloud.writes);
        if !reads.is_empty() {
            writes.iter().filter(|path| !is_json(path)).for_each(|folder| _ = create_private_dir(folder));
        }
        access.readable.extend(reads);
        access.state.extend(writes);
    }
    access
}
