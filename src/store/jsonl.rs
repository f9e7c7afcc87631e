//! Files of JSON lines that only grow.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;

use serde::de::DeserializeOwned;

use crate::prelude::*;

/// Adds one JSON line to a locked file, on a line of its own even if a crash left the last one unfinished.
pub fn append_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let mut last = [b'\n'];
    file.metadata()?.len().checked_sub(1).map_or(Ok(()), |end| file.read_exact_at(&mut last, end))?;
    let start: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
    file.write_all(&[start, &serde_json::to_vec(value)?, b"\n"].concat())
}

/// A line that a crash left unfinished is skipped.
pub fn read_lines<T: DeserializeOwned>(file: impl Read) -> impl Iterator<Item = T> {
    BufReader::new(file).split(b'\n').map_while(io::Result::ok).filter_map(|line| json::from_slice(&line).ok())
}
