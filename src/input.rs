//! Text that the user hands us in a file or on stdin, read one way and within a stated limit.

use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::{OnceLock, mpsc};

use crate::prelude::*;
use crate::text::mend_surrogates;
use crate::threads::detach;

const MIB: u64 = 1024 * 1024;
const WRITER_PATIENCE: Duration = Duration::from_secs(3);

/// For a process that reads on behalf of an agent. It does not apply to config, which the agent cannot name.
pub static READING_CHECK: OnceLock<fn(&Path) -> Result<()>> = OnceLock::new();

/// One kind of input, with its size limit and its error codes.
pub struct Input {
    name: &'static str,
    pub limit: u64,
    missing: Code,
    invalid: Code,
    too_large: Code,
}

pub const PROMPT: Input = Input {
    name: "prompt",
    limit: 16 * MIB,
    missing: Code::PromptFileNotFound,
    invalid: Code::InvalidPrompt,
    too_large: Code::PromptTooLarge,
};
pub const CONFIG: Input = Input {
    name: "config",
    limit: MIB,
    missing: Code::ConfigNotFound,
    invalid: Code::InvalidConfigJson,
    too_large: Code::InvalidConfig,
};
pub const INPUT_JSON: Input = Input {
    name: "input JSON",
    limit: 32 * MIB,
    missing: Code::InputJsonNotFound,
    invalid: Code::InvalidInputJson,
    too_large: Code::InvalidInputJson,
};
pub const OUTPUT_SCHEMA: Input = Input {
    name: "output schema",
    limit: MIB,
    missing: Code::OutputSchemaNotFound,
    invalid: Code::InvalidOutputSchema,
    too_large: Code::InvalidOutputSchema,
};

pub const ROLE: Input = Input {
    name: "role",
    limit: MIB,
    missing: Code::UnknownRole,
    invalid: Code::InvalidRole,
    too_large: Code::InvalidRole,
};

pub const WORKFLOW_SCRIPT: Input = Input {
    name: "workflow script",
    limit: MIB / 2,
    missing: Code::WorkflowScriptNotFound,
    invalid: Code::InvalidWorkflowScript,
    too_large: Code::InvalidWorkflowScript,
};

impl Input {
    /// The file's text, with no byte-order mark and with LF line ends.
    pub fn read(&self, path: &Path) -> Result<String> {
        if is_stdin(path) {
            return self.read_stdin();
        }
        refuse_windows_path(path)?;
        let origin = format!("{} file {}", self.name, path.display());
        let file = open(path).map_err(|cause| self.unreadable(&origin, &cause))?;
        if let Some(check) = READING_CHECK.get().filter(|_| self.name != CONFIG.name) {
            check(path)?;
            // It must still be the file that we hold.
            let inode = |file: io::Result<fs::Metadata>| file.map(|file| (file.dev(), file.ino())).ok();
            if inode(file.metadata()) != inode(path.metadata()) {
                return Err(self.unreadable(&origin, &io::Error::other("it was replaced")));
            }
        }
        self.decode(file, &origin)
    }

    pub fn read_stdin(&self) -> Result<String> {
        self.decode(io::stdin().lock(), &format!("{} on stdin", self.name))
    }

    /// JSON in which `keys` lead to a JSON Schema, whose integers keep all their digits.
    pub fn read_with_schema_at(&self, path: &Path, keys: &[&str]) -> Result<Value> {
        self.parse_json(&crate::numbers::quote_long_at(&self.read(path)?, keys), path)
    }

    pub fn parse_json(&self, text: &str, path: &Path) -> Result<Value> {
        json::from_str(mend_surrogates(text).as_deref().unwrap_or(text)).map_err(|cause| {
            let message = format!("the {} file {} is not valid JSON: {cause}", self.name, path.display());
            Error::new(self.invalid.clone(), message)
                .hint("Correct that line. JSON has straight double quotes, no comments and no trailing commas.")
        })
    }

    pub fn over_limit(&self, origin: &str) -> Error {
        let limit =
            if self.limit < MIB { format!("{} KiB", self.limit >> 10) } else { format!("{} MiB", self.limit / MIB) };
        Error::new(self.too_large.clone(), format!("the {origin} is larger than the limit of {limit}"))
            .hint("Check that this is the input you meant. Bulky material can stay in a file that the prompt names.")
    }

    fn decode(&self, reader: impl Read, origin: &str) -> Result<String> {
        let mut bytes = Vec::new();
        reader.take(self.limit + 1).read_to_end(&mut bytes).map_err(|cause| self.unreadable(origin, &cause))?;
        if bytes.len() as u64 > self.limit {
            return Err(self.over_limit(origin));
        }
        // This follows a byte-order mark, such as that of the UTF-16 that PowerShell's `>` writes.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            return Err(Error::new(self.invalid.clone(), format!("the {origin} is not UTF-8 text, at line {line}"))
                .hint("Save it as UTF-8."));
        }
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    fn unreadable(&self, origin: &str, cause: &io::Error) -> Error {
        Error::new(self.missing.clone(), format!("cannot read the {origin}: {cause}"))
            .hint("Give the path of a readable file. A relative path starts from the current folder.")
    }
}

/// Opening a FIFO waits for a writer, and would do so for ever if none came.
fn open(path: &Path) -> io::Result<File> {
    if !path.metadata()?.file_type().is_fifo() {
        return File::open(path);
    }
    let ((done, opened), path) = (mpsc::channel(), path.to_owned());
    detach(move || done.send(File::open(path)))?;
    opened.recv_timeout(WRITER_PATIENCE).unwrap_or_else(|_| Err(io::Error::other("it is a FIFO with no writer")))
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdin")
}

/// Names the real cause when a path was copied from Windows, instead of calling it missing.
pub fn refuse_windows_path(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    let is_windows = match text.as_bytes() {
        [drive, b':', b'\\' | b'/', ..] => drive.is_ascii_alphabetic(),
        [b'\\', b'\\', ..] => true,
        [b'%', rest @ ..] => rest.contains(&b'%'),
        _ => false,
    };
    if is_windows && !path.exists() {
        return Err(err!(WindowsPath, "{text} is a Windows path")
            .hint(format!("Under WSL, use the path that `wslpath -u {}` prints.", crate::text::shell_word(&text))));
    }
    Ok(())
}
