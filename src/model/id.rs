//! Run ids.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::prelude::*;

/// `del_YYYYMMDDTHHMMSSZ_` and six hex digits. Always that form, so it is safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const FORM: &[u8] = b"del_00000000T000000Z_ffffff";

impl RunId {
    pub fn generate() -> Self {
        // Counting from a random start, one process never repeats itself however fast it launches.
        static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..)));
        let suffix = NEXT.fetch_add(0x9e_3779, Ordering::Relaxed) & 0xff_ffff;
        Self(format!("del_{}_{suffix:06x}", jiff::Timestamp::now().strftime(TIME_FORMAT)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without its prefix, for the names of branches and folders.
    pub fn short(&self) -> &str {
        &self.0[4..]
    }

    /// Whether it was made before `time`, to the second.
    pub fn is_before(&self, time: jiff::Timestamp) -> bool {
        *self.second() <= *time.strftime(TIME_FORMAT).to_string()
    }

    /// When it was made, to the second.
    pub fn time(&self) -> jiff::Timestamp {
        self.second().parse().unwrap_or_default()
    }

    /// The part that tells the time. Ids sort by launch only to the second.
    pub fn second(&self) -> &str {
        &self.0[4..20]
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a run id")]
pub struct NotARunId;

impl TryFrom<String> for RunId {
    type Error = NotARunId;

    fn try_from(text: String) -> Result<Self, NotARunId> {
        let fits = |(byte, form): (u8, &u8)| match form {
            b'0' => byte.is_ascii_digit(),
            b'f' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            literal => byte == *literal,
        };
        if text.len() == FORM.len() && text.bytes().zip(FORM).all(fits) { Ok(Self(text)) } else { Err(NotARunId) }
    }
}

impl FromStr for RunId {
    type Err = NotARunId;

    fn from_str(text: &str) -> Result<Self, NotARunId> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
