//! One task for several engines: `codex,claude:opus,pi`.

use super::Whole;
use super::{Request, auto};
use crate::model::PoolScope;
use crate::model::{Isolation, Mode, engine_and_model};
use crate::prelude::*;
use crate::text::sha256_hex;

const MOST_ENTRIES: usize = 64;

pub struct FanOut {
    /// In the order given. Never empty.
    pub requests: Vec<Request>,
    /// `None` if there is only one.
    pub group: Option<String>,
    /// As the user wrote them.
    pub entries: Vec<String>,
}

impl FanOut {
    pub fn of(request: &Request) -> Result<Self> {
        let entries: Vec<String> = request.engine.split(',').map(|entry| entry.trim().to_owned()).collect();
        let is_many = entries.len() > 1;
        let clash = |message: &str, hint: &str| Err(Error::new(Code::InvalidOptionCombination, message).hint(hint));
        if entries.len() > MOST_ENTRIES {
            return clash("one command starts at most 64 runs", "For more, write a workflow.");
        }
        if is_many && request.pass_through {
            return clash("several harnesses cannot share the terminal", "Drop --pass-through.");
        }
        if is_many && request.mode == Mode::Work && request.options.isolation == Some(Isolation::None) {
            let hint = "Drop --isolation none, and each gets a worktree.";
            return clash("several agents would overwrite one another's edits in place", hint);
        }
        // With a key, the same command must make the same requests again, and other entries must not.
        let keyed = request.options.key.as_ref().map(|key| sha256_hex(format!("{key} {entries:?}").as_bytes()));
        let suffix = keyed.map_or_else(|| format!("{:08x}", fastrand::u32(..)), |digest| digest[..8].to_owned());
        let group = is_many.then(|| {
            request.options.group.clone().or(request.options.name.clone()).unwrap_or_else(|| format!("fan-{suffix}"))
        });
        let member = |(index, entry): (usize, &String)| {
            let (engine, model) = engine_and_model(entry);
            let mut member = Request { engine: engine.to_owned(), ..request.clone() };
            member.options.model = model.map(str::to_owned).or(member.options.model);
            if is_many {
                member.options.group.clone_from(&group);
                member.fan_out = Some(suffix.clone());
                member.whole =
                    Some(Whole { scope: PoolScope::FanOut, name: suffix.clone(), caps: request.options.caps() });
                member.options.name = member.options.name.map(|name| format!("{name}-{}", index + 1));
                member.options.pick.take_if(|_| request.mode == Mode::Work);
                // The first has the key itself, so that using it for any other request is a conflict.
                if index > 0 {
                    member.options.key =
                        member.options.key.map(|key| format!("{}#{index}", sha256_hex(key.as_bytes())));
                }
                member.options.isolation =
                    (request.mode == Mode::Work).then_some(Isolation::Worktree).or(request.options.isolation);
            }
            member
        };
        let members = entries.iter().enumerate().map(member);
        let requests = members.map(auto::resolve).collect::<Result<_>>()?;
        Ok(Self { requests, group, entries })
    }
}

impl Request {
    /// With its `ENGINE:MODEL` or `auto` worked out.
    pub fn single(&self) -> Result<Self> {
        let mut requests = FanOut::of(self)?.requests.into_iter();
        requests.next().filter(|_| requests.next().is_none()).ok_or_else(|| {
            err!(InvalidOptionCombination, "{} names several engines, where one is needed", self.engine)
                .hint("Name one.")
        })
    }
}
