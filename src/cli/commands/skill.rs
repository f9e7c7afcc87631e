//! `skill show` and `skill install`.

use std::io::ErrorKind;

use super::help::Document;
use crate::cli::prelude::*;
use crate::discovery::Machine;
use crate::model::RepoPath;
use crate::text::sha256_hex;

#[derive(Debug, Subcommand)]
pub enum SkillAction {
    /// Print the skill
    Show,
    /// Put it where harnesses look for skills, never over a file that you edited
    Install {
        /// Only for this engine. By default, for all that are installed
        #[arg(long, value_name = "ENGINE")]
        harness: Option<String>,
        /// In this workspace, instead of your home folder
        #[arg(long)]
        project: bool,
    },
}

const SKILL: &str = include_str!("../../../docs/SKILL.md");
const FILE: &str = "delegate/SKILL.md";
const SEAL_START: &str = "\n<!-- delegate updates this file only while it is unedited: ";

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.skill-install.v1")]
struct Installed {
    skills: Vec<Placed>,
}

#[derive(Serialize)]
struct Placed {
    harness: &'static str,
    path: PathBuf,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Written,
    Unchanged,
    KeptEdited,
}

/// The digest tells a file that an earlier release wrote from one that the user has edited.
fn sealed(body: &str) -> String {
    format!("{body}{SEAL_START}{} -->\n", &sha256_hex(body.as_bytes())[..16])
}

pub fn run(app: &App, action: &SkillAction) -> Result<Reply> {
    let SkillAction::Install { harness, project } = action else {
        return Ok(app.presenter.reply(&Document { text: sealed(SKILL) }));
    };
    let (machine, root) = (Machine::gather(app.global.auth_profile.as_deref())?, app.source()?.root);
    harness.as_deref().map(|name| machine.config.adapter(name, Code::InvalidHarness)).transpose()?;
    let mut skills = Vec::new();
    for (installation, _) in machine.engines(harness.as_deref())? {
        let adapter = installation.adapter;
        let Some(dirs) = adapter.facts.skills.as_ref().filter(|_| harness.is_some() || installation.is_present())
        else {
            continue;
        };
        let in_project = RepoPath(format!("{}/{FILE}", dirs.project).into_bytes());
        let path = if *project { root.join(&in_project) } else { (dirs.user)(&machine.host).join(FILE) };
        // A repository's symlink must not choose where we write.
        let made = if *project {
            crate::workspace::make_way(&root, &in_project)
        } else {
            path.parent().map_or(Ok(()), fs::create_dir_all)
        };
        let action = made
            .and_then(|()| place(&path))
            .context(Code::SkillInstallFailed, format!("cannot write {}", path.display()))?;
        skills.push(Placed { harness: adapter.name, path, action });
    }
    if skills.is_empty() {
        return Err(err!(MissingHarness, "no harness that takes skills was found")
            .hint("Name a built-in one with --harness, or copy what `delegate skill show` prints."));
    }
    Ok(app.presenter.reply(&Installed { skills }))
}

fn place(path: &Path) -> io::Result<Action> {
    let current = sealed(SKILL);
    // A link or a device is the user's own doing, and a repository's could be endless.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Ok(Action::KeptEdited);
    }
    match fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).replace("\r\n", "\n")) {
        Ok(found) if found == current => return Ok(Action::Unchanged),
        Ok(found) if found.rsplit_once(SEAL_START).is_none_or(|(body, _)| sealed(body) != found) => {
            return Ok(Action::KeptEdited);
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    fs::write(path, current).map(|()| Action::Written)
}

impl View for Installed {
    fn text(&self, page: &mut Page) {
        for Placed { path, action, .. } in &self.skills {
            let path = path.display();
            page.block(&match action {
                Action::Written => format!("wrote {path}"),
                Action::Unchanged => format!("{path} is up to date"),
                Action::KeptEdited => format!("kept {path}, which you edited; delete it to get the current one"),
            });
        }
    }
}
