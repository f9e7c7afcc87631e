//! `pick.json`: the choice among the runs of a work fan-out. It is in the first one's record.

use super::RunId;
use crate::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contest {
    pub rule: PickRule,
    pub runs: Vec<RunId>,
    pub decision: Option<Decision>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PickRule {
    First,
    Smallest,
    /// `ENGINE` or `ENGINE:MODEL`.
    Judge(String),
}

impl From<&str> for PickRule {
    fn from(word: &str) -> Self {
        match word {
            "first" => Self::First,
            "smallest" => Self::Smallest,
            engine => Self::Judge(engine.to_owned()),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Decision {
    /// Its alias.
    pub winner: Option<String>,
    #[serde(rename = "winnerReason")]
    pub reason: String,
    /// The alias of the judge's run, if one was needed.
    pub judge: Option<String>,
}

impl Decision {
    pub fn nobody(reason: impl Into<String>) -> Self {
        Self { winner: None, reason: reason.into(), judge: None }
    }
}
