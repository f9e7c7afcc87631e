//! A `.git` for a copy of a working tree: it gives the source's history and status, and shares nothing writable with it.
//!
//! Objects are borrowed through `alternates`. Refs and the index are copied as files, which suits every
//! format of either. A linked worktree keeps its two-level layout, with the shared part in `.git/common`.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::{Repo, Result, fields};
use crate::prelude::*;
use crate::sandbox::Enclosure;

/// What each worktree has for itself, besides the files named in capitals and the shared indexes.
pub(super) const PER_WORKTREE: [&str; 8] =
    ["index", "info/sparse-checkout", "logs/HEAD", "rebase-apply", "rebase-merge", "sequencer", "refs", "reftable"];
/// Loose refs come before packed ones, so that a ref being packed is caught in one place or the other.
const SHARED: [&str; 9] = [
    "HEAD", "refs", "packed-refs", "reftable", "shallow", "logs/refs/stash", "info/exclude", "info/attributes",
    "info/grafts",
];

/// Config that decides how the repository is laid out, so only its own file may give it.
pub(super) const FORMAT_KEYS: [&str; 5] = [
    "core.repositoryformatversion",
    "extensions.objectformat",
    "extensions.compatobjectformat",
    "extensions.refstorage",
    "extensions.partialclone",
];
/// Config that decides how files and history read. A trailing dot takes a whole section.
const READING_KEYS: &[&str] = &[
    "attr.tree", "core.abbrev", "core.attributesfile", "core.autocrlf", "core.bigfilethreshold",
    "core.checkroundtripencoding", "core.eol", "core.excludesfile", "core.filemode", "core.ignorecase",
    "core.precomposeunicode", "core.quotepath", "core.safecrlf", "core.sparsecheckout", "core.sparsecheckoutcone",
    "core.symlinks", "core.usereplacerefs", "core.whitespace", "diff.algorithm", "diff.context", "diff.dstprefix",
    "diff.ignoresubmodules", "diff.indentheuristic", "diff.interhunkcontext", "diff.mnemonicprefix", "diff.noprefix",
    "diff.orderfile", "diff.relative", "diff.renamelimit", "diff.renames", "diff.srcprefix", "diff.submodule",
    "diff.suppressblankempty", "format.pretty", "i18n.", "index.sparse", "log.abbrevcommit", "log.date",
    "log.decorate", "log.follow", "log.mailmap", "mailmap.", "notes.displayref", "pretty.", "sparse.", "status.",
    "submodule.active",
];
/// The same for `SECTION.ANY.NAME`.
const READING_SUBSECTION_KEYS: [(&str, &[&str]); 5] = [
    ("branch", &["remote", "merge"]),
    ("diff", &["algorithm", "binary", "funcname", "xfuncname"]),
    ("filter", &["clean", "smudge", "process"]),
    ("remote", &["fetch", "promisor", "partialclonefilter"]),
    ("submodule", &["active", "ignore"]),
];
/// Inodes and ctimes differ in a copy. Without the first two, `git status` there would hash every file.
const OWN_SETTINGS: &str = "[core]
\tcheckStat = minimal
\ttrustctime = false
\tbare = false
\tfsmonitor = false
\thooksPath = /dev/null
\tuntrackedCache = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// A repository's `.git`, ready to be written out.
pub struct Replica {
    pub(super) source: Repo,
    pub(super) config: Vec<u8>,
}

impl Repo {
    /// The folders that a replica of it reads.
    pub fn object_stores(&self) -> Vec<PathBuf> {
        let objects = self.common_dir.join("objects");
        // A clone with `--shared` has its objects in another repository.
        let alternates = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
        let further =
            alternates.lines().map(|line| objects.join(line.trim_matches('"'))).filter(|it| it.ends_with("objects"));
        further.chain([objects.clone(), self.common_dir.join("lfs/objects")]).collect()
    }
}

impl Replica {
    pub fn of(source: &Repo) -> Result<Self> {
        // Every scope, since the `includeIf` sections that match the source will not match the copy.
        let listing = source.git(&["config", "--list", "-z", "--show-scope"]).run()?;
        Ok(Self { source: source.clone(), config: config_for_copy(&listing) })
    }

    pub fn write(&self, own: PathBuf) -> io::Result<()> {
        let Repo { git_dir, common_dir, .. } = &self.source;
        let copy = |from: &Path, to: &Path| copy(from, to, &Enclosure::may_read);
        let shared = if git_dir == common_dir { own.clone() } else { own.join("common") };
        for folder in ["objects/info", "refs", "info"] {
            fs::create_dir_all(shared.join(folder))?;
        }
        if shared != own {
            fs::write(own.join("commondir"), "./common\n")?;
        }
        for name in SHARED {
            copy(&common_dir.join(name), &shared.join(name))?;
        }
        for name in PER_WORKTREE.iter().filter(|name| shared != own || !SHARED.contains(name)) {
            copy(&git_dir.join(name), &own.join(name))?;
        }
        for entry in fs::read_dir(git_dir)? {
            let name = entry?.file_name();
            if is_state(&name) {
                copy(&git_dir.join(&name), &own.join(&name))?;
            }
        }
        self.source.share_crypt_keys(&own)?;
        let objects = common_dir.join("objects").into_os_string().into_encoded_bytes();
        // A local `git clone` takes a quoted path for a relative one.
        let objects = if objects.contains(&b'\n') { quoted(&objects) } else { objects };
        fs::write(shared.join("objects/info/alternates"), [objects.as_slice(), b"\n"].concat())?;
        fs::write(shared.join("config"), &self.config)
    }
}

/// Whether this file at the top of a git directory is one of a worktree's own.
pub(super) fn is_state(name: &std::ffi::OsStr) -> bool {
    let is_in_capitals = name.as_bytes().iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    // FETCH_HEAD holds remote addresses.
    (is_in_capitals && name != "FETCH_HEAD") || name.as_bytes().starts_with(b"sharedindex.")
}

impl Repo {
    /// For a copy of ours: makes git treat tracked files that we left out or replaced as unchanged.
    pub fn hide_from_status<'a>(&self, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        self.git(&["update-index", "--assume-unchanged", "-z", "--stdin"]).input_fields(paths).run().map(drop)
    }
}

/// Copies a file or folder, if it exists. Git compares the index's mtime with its entries', so mtimes are kept.
pub(super) fn copy(from: &Path, to: &Path, is_allowed: &impl Fn(&Path) -> bool) -> io::Result<()> {
    let copied = fs::metadata(from).and_then(|metadata| {
        if !is_allowed(from) {
            return Ok(());
        }
        if metadata.is_dir() {
            fs::create_dir_all(to)?;
            return fs::read_dir(from)?.try_for_each(|entry| {
                entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name()), is_allowed))
            });
        }
        if !metadata.is_file() || from.extension().is_some_and(|extension| extension == "lock") {
            return Ok(());
        }
        let mut source = File::open(from)?;
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut target = File::create(to)?;
        io::copy(&mut source, &mut target)?;
        // A file system that has no modes refuses.
        if metadata.mode() & 0o100 != 0 {
            let _ = target.set_permissions(fs::Permissions::from_mode(0o700));
        }
        target.set_modified(source.metadata()?.modified()?)
    });
    match copied {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn config_for_copy(listing: &[u8]) -> Vec<u8> {
    let mut parts = fields(listing);
    let mut entries = Vec::new();
    while let (Some(scope), Some(entry)) = (parts.next(), parts.next()) {
        let (key, value) =
            memchr::memchr(b'\n', entry).map_or((entry, &b"true"[..]), |end| (&entry[..end], &entry[end + 1..]));
        entries.push((scope, String::from_utf8_lossy(key), value));
    }
    let is_promisor = |remote: &str| {
        entries.iter().any(|(_, key, value)| {
            *key == format!("remote.{remote}.promisor")
                || (key == "extensions.partialclone" && *value == remote.as_bytes())
        })
    };
    let mut config = Vec::new();
    for (scope, key, value) in &entries {
        let Some((section, rest)) = key.split_once('.') else { continue };
        let (subsection, name) =
            rest.rsplit_once('.').map_or((None, rest), |(subsection, name)| (Some(subsection), name));
        let mut set = |name: &str, value: &[u8]| {
            let subsection =
                subsection.map(|text| [b" ", quoted(text.as_bytes()).as_slice()].concat()).unwrap_or_default();
            let line =
                [b"[", section.as_bytes(), &subsection, b"]\n\t", name.as_bytes(), b" = ", &quoted(value), b"\n"];
            config.extend(line.concat());
        };
        match subsection {
            None if FORMAT_KEYS.contains(&&**key) && *scope == b"local" => set(name, value),
            None if READING_KEYS.iter().any(|known| known == key || known.strip_suffix('.') == Some(section)) => {
                set(name, value)
            }
            // A partial clone fetches history on demand. It keeps the address for that, but no login and no way to push.
            Some(remote) if section == "remote" && name == "url" && is_promisor(remote) => {
                set(name, without_login(&String::from_utf8_lossy(value)).as_bytes());
                set("pushurl", b"/dev/null");
            }
            // Its filters are there anyway, and without this its files would differ only as ciphertext.
            Some(driver) if section == "diff" && name == "textconv" && driver.starts_with("git-crypt") => {
                set(name, value)
            }
            // Having an address is what marks a submodule as set up, but the address may hold a login.
            Some(_) if section == "submodule" && name == "url" => set(name, b"/dev/null"),
            Some(_)
                if READING_SUBSECTION_KEYS.iter().any(|(known, names)| *known == section && names.contains(&name)) =>
            {
                set(name, value)
            }
            _ => {}
        }
    }
    config.extend(OWN_SETTINGS.as_bytes());
    config
}

fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http")) else {
        return url.to_owned();
    };
    let host_end = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..])
}

/// In double quotes, as both config files and `alternates` read them.
pub(super) fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(br"\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carried(entries: &[(&str, &str)]) -> String {
        let listing: String = entries.iter().map(|(key, value)| format!("local\0{key}\n{value}\0")).collect();
        String::from_utf8(config_for_copy(listing.as_bytes())).unwrap().replace(OWN_SETTINGS, "")
    }

    #[test]
    fn commands_and_credentials_stay_behind() {
        let config = carried(&[
            ("core.autocrlf", "true"),
            ("core.fsmonitor", "./evil"),
            ("core.worktree", "/source"),
            ("credential.helper", "store"),
            ("diff.external", "./evil"),
            ("diff.x.textconv", "./evil"),
            ("http.https://host/.extraheader", "Authorization: x"),
            ("remote.origin.url", "https://user:pw@host/r.git"),
        ]);
        assert_eq!(config, "[core]\n\tautocrlf = \"true\"\n");
    }

    #[test]
    fn a_partial_clone_can_fetch_but_not_push() {
        let config =
            carried(&[("remote.origin.url", "https://user:pw@host/r.git"), ("remote.origin.promisor", "true")]);
        assert!(
            config.contains(r#"url = "https://host/r.git""#) && config.contains(r#"pushurl = "/dev/null""#),
            "{config}"
        );
    }
}
