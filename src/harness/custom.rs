//! An engine that the user's config defines: a command whose stdout is the answer, or that speaks ACP.

use super::prelude::*;
use crate::text::is_plain;

const PROMPT: &str = "{prompt}";
const PROMPT_FILE: [&str; 2] = ["{promptFile}", "{prompt_file}"];
const MODEL: &str = "{model}";
const WORKSPACE: &str = "{workspace}";

#[derive(Clone, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object with `argv`")]
pub struct CustomEngine {
    /// The program and its arguments, with `{prompt}`, `{promptFile}`, `{model}` and `{workspace}` where they belong.
    argv: Vec<String>,
    /// `acp` for an agent that speaks the Agent Client Protocol on stdio.
    #[serde(default)]
    protocol: Speech,
    /// How the prompt gets to it.
    #[serde(default)]
    prompt: Transport,
    /// For read-only runs: a whole command in place of `argv` or, if it starts with a flag, words to add to it.
    #[serde(default)]
    read_only_argv: Option<Vec<String>>,
    /// The folders that it must be able to write to inside our sandbox.
    #[serde(default)]
    state_dirs: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Speech {
    #[default]
    Text,
    Acp,
}

impl CustomEngine {
    /// The key and what is wrong with it, if anything.
    pub fn problem(&self) -> Option<(&'static str, &'static str)> {
        let check = |words: Vec<String>| {
            let has = |placeholders: &[&str]| {
                words.iter().any(|word| placeholders.iter().any(|placeholder| word.contains(placeholder)))
            };
            match self.prompt {
                _ if words.first().is_none_or(|program| program.is_empty() || program.contains('{')) => {
                    Some("it must start with a program")
                }
                _ if words.iter().any(|word| word.contains('\0')) => Some("an argument cannot hold a NUL"),
                // Inside a longer word, such as a shell's script, the user's text would become code.
                _ if words
                    .iter()
                    .any(|word| word.contains(PROMPT) && !word.strip_suffix(PROMPT).is_some_and(is_flag_prefix)) =>
                {
                    Some("{prompt} must be a word of its own, or follow a flag as in --text={prompt}")
                }
                Transport::Argv if !has(&[PROMPT]) => Some("with \"prompt\": \"argv\", one word must be {prompt}"),
                Transport::File if !has(&PROMPT_FILE) => {
                    Some("with \"prompt\": \"file\", one word must have {promptFile}")
                }
                Transport::Stdin | Transport::File if has(&[PROMPT]) => Some("{prompt} needs \"prompt\": \"argv\""),
                Transport::Stdin | Transport::Argv if has(&PROMPT_FILE) => {
                    Some("{promptFile} needs \"prompt\": \"file\"")
                }
                _ => None,
            }
        };
        if self.protocol == Speech::Acp && self.prompt != Transport::Stdin {
            return Some(("prompt", "an ACP agent gets its prompt through the protocol"));
        }
        let is_relative = |dir: &String| !dir.starts_with(['/', '~']);
        (check(self.words(false)).map(|problem| ("argv", problem)))
            .or_else(|| check(self.words(true)).map(|problem| ("readOnlyArgv", problem)))
            .or_else(|| self.state_dirs.iter().any(is_relative).then_some(("stateDirs", "each must start with / or ~")))
    }

    fn words(&self, read_only: bool) -> Vec<String> {
        match self.read_only_argv.as_ref().filter(|_| read_only) {
            Some(words) if words.first().is_some_and(|first| !first.starts_with('-')) => words.clone(),
            more => self.argv.iter().chain(more.into_iter().flatten()).cloned().collect(),
        }
    }

    /// Adapters are static facts, and a process makes only the few that it is asked for.
    pub fn adapter(&self, name: &str) -> &'static Adapter {
        let name = String::leak(name.to_owned());
        let binary = self.words(false).swap_remove(0).leak();
        let acp = Adapter { name, title: name, binary, ..super::acp::ADAPTER };
        Box::leak(Box::new(match self.protocol {
            Speech::Acp => acp,
            Speech::Text => Adapter { transport: self.prompt, features: &[SafeMode], withheld: &[], ..acp },
        }))
    }
}

pub(super) fn require_sandbox(job: &Job) -> Result<()> {
    if job.read_only && job.sandbox == Sandbox::None {
        return Err(err!(
            SandboxUnavailable,
            "only the kernel can hold this engine to reading, and this machine has no sandbox"
        )
        .hint("On Linux, use kernel 5.13 or later with Landlock enabled. Or use a built-in engine."));
    }
    Ok(())
}

fn is_flag_prefix(prefix: &str) -> bool {
    prefix.is_empty() || (prefix.starts_with('-') && !prefix.contains(char::is_whitespace))
}

/// A word with spaces may be a shell's script, in which a value that needs quoting would become code.
fn fill(word: &str, job: &Job) -> Result<String> {
    let (file, workspace) = (job.prompt_file().to_string_lossy().into_owned(), job.workspace.to_string_lossy());
    let values = [
        (PROMPT_FILE[0], &*file),
        (PROMPT_FILE[1], &file),
        (WORKSPACE, &workspace),
        (MODEL, job.model.unwrap_or_default()),
    ];
    let may_be_script = word.contains(char::is_whitespace);
    values.into_iter().filter(|(name, _)| word.contains(name)).try_fold(word.to_owned(), |word, (name, value)| {
        if may_be_script && !is_plain(value, "_-./:=@%+,") {
            let message = format!("{name} is {value:?}, which is not safe inside a longer argument of this engine");
            return Err(Error::new(Code::InvalidOptionValue, message)
                .hint(format!("Make {name} a word of its own in argv. A shell's script can read it as \"$0\".")));
        }
        Ok(word.replace(name, value))
    })
}

impl Harness for CustomEngine {
    fn invocation(&self, job: &Job) -> Result<Invocation> {
        require_sandbox(job)?;
        let (words, mut run) = (self.words(job.read_only), Invocation::default());
        let unplaced_model = job.model.filter(|_| !words.iter().any(|word| word.contains(MODEL)));
        if self.protocol == Speech::Acp {
            run.speak_acp(job, unplaced_model)?;
        } else if unplaced_model.is_some() {
            return Err(Error::new(Code::InvalidModel, "this engine's argv has no {model}")
                .hint("Add it there, or drop the model."));
        }
        for word in &words[1..] {
            if let Some(prefix) = word.strip_suffix(PROMPT) {
                run.args.push(Arg::Prompt { prefix: prefix.to_owned() });
            } else if job.model.is_none() && word.contains(MODEL) && !word.contains(char::is_whitespace) {
                // With no model, `--model {model}` goes whole. A script that only mentions it stays.
                run.args
                    .pop_if(|flag| !word.starts_with('-') && matches!(flag, Arg::Word(flag) if flag.starts_with('-')));
            } else {
                run.args(&[&fill(word, job)?]);
            }
        }
        Ok(run)
    }

    fn state_dirs(&self, host: &Host) -> Vec<PathBuf> {
        self.state_dirs.iter().map(|dir| host.expand_home(dir)).collect()
    }

    fn command_prefix(&self, read_only: bool) -> Option<(&'static str, Vec<String>)> {
        Some(("argv", self.words(read_only).into_iter().take(1).collect()))
    }
}
