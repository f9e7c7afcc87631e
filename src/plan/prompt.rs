//! The user's task, and the few lines that we put around it.

use super::{Request, instructions};
use crate::harness::{Adapter, Feature};
use crate::input;
use crate::model::{InstructionMode, Mode, Placement, Spec};
use crate::prelude::*;
use crate::text::{is_plain, sha256_hex, some_of, without_escapes};
use crate::workspace::copy::ChangeListing;

const REPORT_REQUEST: &str = "Make your last message a report. Its first line is `Status: completed`, `Status: blocked` \
    or `Status: failed`, for whether you could do the task. Then give what you found or changed, how you checked it, \
    and anything left undone.";
const LISTED_FILES: usize = 50;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub role: String,
    pub before: String,
    pub task: String,
    pub after: String,
}

impl Prompt {
    pub(super) fn frame(task: String, role: String, spec: &Spec) -> Self {
        if spec.instruction_mode == InstructionMode::SlashPassthrough {
            return Self { role, before: String::new(), task, after: String::new() };
        }
        let mut notes: Vec<String> = Vec::new();
        notes.extend(
            match (&spec.placement, spec.read_only) {
                (Placement::Copy, _) if spec.reviewing.is_some() => Some("You are in a throwaway checkout of the code under review. Nothing that you change is kept. If you have a shell, you may build and run tests here."),
                (Placement::Copy, _) => Some("You are in a throwaway copy of the user's working tree, uncommitted changes included. Read and report: nothing that you change is kept. If you have a shell, you may build and run tests here."),
                (Placement::InPlace, true) => Some("You are in the user's working tree. Read and report; change nothing."),
                (Placement::InPlace, false) => Some("You are in the user's working tree, and nobody is there to answer questions. Keep the uncommitted changes that you find."),
                (Placement::Worktree(_), _) => Some("You are in a git worktree made for this task, on a branch of its own, and nobody is there to answer questions. Uncommitted changes that you find are the user's, so keep them out of any commit. Work only here, and leave the worktree in place."),
                (Placement::EmptyFolder, true) if !spec.pure => Some("Answer the request below. Change no files."),
                // A harness takes a leading slash for one of its own commands.
                (Placement::EmptyFolder, _) => task.trim_start().starts_with('/').then_some("The request:"),
            }
            .map(str::to_owned),
        );
        if spec.mode != Mode::Call && !spec.source.started_in.as_os_str().is_empty() {
            notes.push(format!("The user asked from the subfolder {:?}.", spec.source.started_in));
            notes.extend(instructions::of_subfolder(&spec.source));
        }
        notes.extend(spec.forbid_commit.then(|| "Do not commit.".to_owned()));
        let after = if spec.report_requested { REPORT_REQUEST } else { "" };
        Self { role, before: notes.join("\n"), task, after: after.to_owned() }
    }

    /// Says what the copy turned out to hold. An unframed prompt stays unframed.
    pub fn describe(&mut self, review: &ChangeListing, copy: &Path) {
        let Some(patch) = review.patch.as_ref().filter(|_| !self.before.is_empty()) else { return };
        if !review.changed.is_empty() {
            let changed: Vec<String> = review.changed.iter().map(|(how, path)| format!("{path} ({how})")).collect();
            self.before += &format!("\nUncommitted changes: {}.", some_of(&changed, LISTED_FILES));
        }
        if !review.withheld.is_empty() {
            let withheld = some_of(&review.withheld, LISTED_FILES);
            self.before += &format!("\nLeft out of the copy, so that they are not run: {withheld}.");
        }
        // Some harnesses read only absolute paths.
        self.before += &format!("\nThe file {} shows these as a patch.", copy.join(patch).display());
    }

    pub fn text(&self) -> String {
        let parts = [&self.role, &self.before, &self.task, &self.after];
        parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

/// The task as text, with no colour code, and no control character but tabs and line ends.
pub fn clean(prompt: &str) -> Result<String> {
    if prompt.len() as u64 > input::PROMPT.limit {
        return Err(input::PROMPT.over_limit("prompt"));
    }
    let task = without_controls(&without_escapes(prompt));
    if task.is_empty() {
        return Err(err!(EmptyPrompt, "the prompt is empty").hint("Say what the agent should do."));
    }
    Ok(task)
}

fn without_controls(prompt: &str) -> String {
    let task = prompt.trim_start_matches('\u{feff}').replace(|c| c < ' ' && !matches!(c, '\n' | '\r' | '\t'), "");
    task.trim_end().trim_start_matches(['\r', '\n']).to_owned()
}

/// See [`super::Plan::former_digest`].
pub(super) fn former_digest(prompt: &str) -> Option<String> {
    (without_escapes(prompt) != prompt).then(|| sha256_hex(without_controls(prompt).as_bytes()))
}

pub(super) fn instruction_mode(task: &str, request: &Request, adapter: &Adapter) -> Result<InstructionMode> {
    let is_command = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && is_plain(name, "_-");
    let first_word = task.split(char::is_whitespace).next().unwrap_or_default();
    // A role leads the prompt, so the harness would not see a command there.
    let is_command = request.options.role.is_none() && first_word.strip_prefix('/').is_some_and(is_command);
    let detected = if is_command { InstructionMode::SlashPassthrough } else { InstructionMode::Wrapped };
    let mode = request.options.prompt_instruction_mode.unwrap_or(detected);
    if mode == InstructionMode::SlashPassthrough
        && request.mode == Mode::Safe
        && !adapter.supports(Feature::SafeSlashCommands)
    {
        return Err(err!(SlashPassthroughUnsupported, "{} takes no slash command in safe mode", adapter.name)
            .hint("Start the prompt with a word, or use work mode."));
    }
    Ok(mode)
}
