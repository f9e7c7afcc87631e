//! A run's inbox: the messages that `steer` leaves for its agent.
//!
//! A sender and the supervisor each hold the file's lock, and the supervisor closes the inbox only once it has read
//! everything. So a message is either seen by the supervisor, or refused to its sender.

use super::{Part, Record, Run, append_line, read_lines};
use crate::model::{Steer, Steered};
use crate::prelude::*;

/// An empty file, in the record of a run that takes no more messages.
const CLOSED: &str = "steers.closed";

impl Record {
    fn lock_inbox(&self) -> io::Result<File> {
        self.dir()?.lock(Part::Steers.name(), "another message to this run")
    }

    /// Oldest first.
    pub fn steers(&self) -> Vec<Steer> {
        self.open(Part::Steers).into_iter().flat_map(read_lines).collect()
    }

    /// Gives the message's number, or `None` if it comes too late.
    pub fn add_steer(&self, steer: &Steer) -> io::Result<Option<usize>> {
        let mut inbox = self.lock_inbox()?;
        if self.dir()?.has(CLOSED) {
            return Ok(None);
        }
        let number = self.steers().len();
        append_line(&mut inbox, steer).map(|()| Some(number))
    }

    /// False, and it stays open, if it has more than the `seen` messages.
    pub fn close_inbox(&self, seen: usize) -> io::Result<bool> {
        let _lock = self.lock_inbox()?;
        if self.steers().len() > seen {
            return Ok(false);
        }
        self.dir()?.append_to(CLOSED).map(|_| true)
    }
}

impl Run {
    /// Each message, with what has become of it.
    pub fn steers(&self) -> Vec<(Steer, Steered)> {
        let noted = self.state.iter().flat_map(|state| &state.steers).copied();
        self.record.steers().into_iter().zip(noted.chain(std::iter::repeat(Steered::default()))).collect()
    }
}
