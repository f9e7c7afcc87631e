//! Which path of the workspace stands for a path of the user's.

use std::os::unix::ffi::OsStrExt;
use std::path::Component;

use crate::git::Repo;
use crate::host::{Host, resolve_existing};
use crate::model::{Source, path_of};
use crate::prelude::*;

/// What comes before and after a path in a script or a settings file.
const OPENERS: &[u8] = b" \t\n'\"=:;,([!";
const CLOSERS: &[u8] = b" \t\r\n'\":;,)]";

/// Folders and what stands for each, the innermost first. One that stands for itself is an exception to those around it.
#[derive(Clone)]
pub struct Routes(Vec<(PathBuf, PathBuf)>);

impl Routes {
    /// From each checkout of the project, since a shell or a venv is often shared among them, to `workspace`.
    pub fn new(source: &Source, workspace: &Path, kept: &[PathBuf], host: &Host) -> Self {
        let mut checkouts = source.spellings(host);
        if let Some(dirs) = &source.repo {
            let repo = Repo::from(dirs);
            checkouts.extend(repo.registrations().into_iter().map(|linked| linked.worktree));
            checkouts.extend(repo.main_checkout());
        }
        // One that holds the home folder holds every tool too.
        checkouts.retain(|root| root.is_absolute() && (*root == source.root || !host.home.starts_with(root)));
        let mut routes = Self(Vec::new());
        checkouts.iter().for_each(|root| routes.add(root, workspace));
        kept.iter().map(PathBuf::as_path).chain([workspace]).for_each(|folder| routes.add(folder, folder));
        routes
    }

    /// It overrides an earlier route from the same folder.
    pub fn add(&mut self, from: &Path, to: &Path) {
        let place = self.0.partition_point(|(other, _)| other.as_os_str().len() > from.as_os_str().len());
        self.0.insert(place, (from.to_owned(), to.to_owned()));
    }

    /// What stands for `path`, if anything else does. It may get to the source through symlinks or `..`.
    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        if path.is_relative() {
            return None;
        }
        let last_climb = path.ancestors().find(|folder| folder.components().next_back() == Some(Component::ParentDir));
        let path = match last_climb {
            Some(folder) => moved(path, folder, &folder.canonicalize().ok()?)?,
            None => path.to_owned(),
        };
        let as_spelt = |path: &Path| self.0.iter().find_map(|(from, to)| Some((moved(path, from, to)?, from != to)));
        // The outermost first: a symlink inside the source may lead out of it again, as a venv's Python does.
        let through_links = || {
            let links: Vec<&Path> = path.ancestors().filter(|folder| folder.is_symlink()).collect();
            links.iter().rev().find_map(|link| as_spelt(&moved(&path, link, &resolve_existing(link))?))
        };
        as_spelt(&path).or_else(through_links).filter(|(_, differs)| *differs).map(|(path, _)| path)
    }

    /// `text`, with each absolute path in it rerouted.
    pub fn text(&self, text: &[u8]) -> Vec<u8> {
        self.text_where(text, |_, _| true)
    }

    /// The same, for the paths that `is_meant` accepts. It gets each as it is, and as it would be.
    pub fn text_where(&self, text: &[u8], is_meant: impl Fn(&Path, &Path) -> bool) -> Vec<u8> {
        let (mut rerouted, mut done) = (Vec::with_capacity(text.len()), 0);
        for start in memchr::memchr_iter(b'/', text) {
            if start >= done
                && can_start_path(&text[..start])
                && let Some((length, path)) = self.leading_path(&text[start..])
                && let rest = text[start + length..].split(|byte| CLOSERS.contains(byte)).next().unwrap_or_default()
                && is_meant(
                    path_of(&text[start..start + length + rest.len()]),
                    path_of(&[path.as_os_str().as_bytes(), rest].concat()),
                )
            {
                rerouted.extend(&text[done..start]);
                rerouted.extend(path.as_os_str().as_bytes());
                done = start + length;
            }
        }
        rerouted.extend(&text[done..]);
        rerouted
    }

    /// The same routes, for `file://` addresses.
    pub fn for_urls(&self) -> Self {
        let encode = |path: &Path| PathBuf::from(crate::text::url_path(path.as_os_str().as_bytes()));
        let spellings = self.0.iter().flat_map(|(from, to)| [(encode(from), encode(to)), (from.clone(), encode(to))]);
        Self(spellings.collect())
    }

    /// How much of the start of `text` to replace, and with what.
    fn leading_path(&self, text: &[u8]) -> Option<(usize, PathBuf)> {
        // A known folder comes first, as it may have a space in its name.
        let known = self.0.iter().find(|(from, _)| {
            let rest = text.strip_prefix(from.as_os_str().as_bytes());
            rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/' || CLOSERS.contains(next)))
        });
        if let Some((from, to)) = known.filter(|(from, _)| !text[from.as_os_str().len()..].starts_with(b"/../")) {
            return Some((from.as_os_str().len(), to.clone()));
        }
        let word = text.split(|byte| CLOSERS.contains(byte)).next().filter(|word| !word.starts_with(b"//"))?;
        Some((word.len(), self.path(path_of(word))?))
    }
}

fn can_start_path(before: &[u8]) -> bool {
    match before {
        // As in `-I/usr/include`.
        [] | [b'-', _] | [.., b' ', b'-', _] => true,
        [.., last] => OPENERS.contains(last) || before.ends_with(b"file://"),
    }
}

/// Where `path` is once `from`, which holds it, is at `to`.
fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes() -> Routes {
        let mut routes = Routes(Vec::new());
        for (from, to) in [("/no/my repo", "/w"), ("/no/repo", "/w"), ("/no/repo/kept", "/no/repo/kept")] {
            routes.add(from.as_ref(), to.as_ref());
        }
        routes
    }

    #[test]
    fn only_whole_paths_in_a_text_are_rerouted() {
        for (text, wanted) in [
            ("#!/no/repo/.venv/bin/python\n", "#!/w/.venv/bin/python\n"),
            ("P=\"/no/repo/a:/no/my repo:$P\" -I/no/repo", "P=\"/w/a:/w:$P\" -I/w"),
            ("{'a': '/no/repo/a', 'b': 'file:///no/repo'}", "{'a': '/w/a', 'b': 'file:///w'}"),
        ] {
            assert_eq!(routes().text(text.as_bytes()), wanted.as_bytes());
        }
        let others = b"/no/repo2 /no/repo.git /x/no/repo $HOME/no/repo http://no/repo /no/repo/kept/a /no/repo/../b";
        assert_eq!(routes().text(others), others);
    }

    #[test]
    fn addresses_are_encoded() {
        assert_eq!(routes().for_urls().text(b"\"file:///no/my%20repo\""), b"\"file:///w\"");
    }
}
