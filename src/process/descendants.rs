//! Finds and ends every process that a run started, even one that left its process group.

use std::collections::{HashMap, HashSet};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process};

use super::{DETACHED_WORD, Process, SUPERVISOR_WORD, os};

/// The descendants of this process.
pub struct Descendants {
    /// The child that we wait for, which leads a process group.
    child: Option<Pid>,
    child_exit: Option<u8>,
    /// Every descendant seen so far, for a system on which orphans do not stay ours.
    known: HashSet<(i32, String)>,
    /// Runs that the agent started with `--detach` are left to go on.
    pub spares_detached: bool,
}

struct Member {
    pid: Pid,
    /// Of a nested run. It ends its own processes and writes its own outcome, so it is only asked to stop.
    is_supervisor: bool,
}

impl Descendants {
    pub fn new() -> Self {
        os::adopt_orphans();
        Self { child: None, child_exit: None, known: HashSet::new(), spares_detached: false }
    }

    pub fn follow(&mut self, child: &std::process::Child) {
        self.child = Some(Pid::from_child(child));
    }

    /// The child's exit code, or 128 and the number of the signal that killed it.
    pub fn child_exit(&self) -> Option<u8> {
        self.child_exit
    }

    /// Collects the dead, and says whether anything is still alive.
    pub fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.child => {
                    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                    self.child_exit = Some(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => {
                    return self.child_exit.is_none() || !self.spares_detached || !self.members(false).is_empty();
                }
                Err(_) => return !os::ADOPTS_ORPHANS && !self.members(false).is_empty(),
            }
        }
    }

    /// Call now and then while the child runs.
    pub fn keep_track(&mut self) {
        if !os::ADOPTS_ORPHANS {
            self.members(false);
        }
    }

    /// As Ctrl-C would.
    pub fn interrupt_child(&self) {
        if let Some(child) = self.child.filter(|_| self.child_exit.is_none()) {
            let _ = rustix::process::kill_process_group(child, Signal::INT);
        }
    }

    /// Returns how many processes there were.
    pub fn signal(&mut self, signal: Signal) -> usize {
        let members = self.members(false);
        for &Member { pid, is_supervisor } in &members {
            let _ = kill_process(pid, if is_supervisor { Signal::TERM } else { signal });
            // A stopped process cannot act on TERM.
            let _ = kill_process(pid, Signal::CONT);
        }
        // Until it is reaped, the child's pid is surely still its own, whatever the process table shows.
        if let Some(child) =
            self.child.filter(|child| self.child_exit.is_none() && !members.iter().any(|member| member.pid == *child))
        {
            let _ = rustix::process::kill_process_group(child, signal);
        }
        members.len()
    }

    /// The last resort, for nested runs too. Returns how many processes earlier kills had not ended.
    pub fn kill_all(&mut self) -> usize {
        let survivors = self.members(false).iter().filter(|member| !member.is_supervisor).count();
        self.members(true).iter().for_each(|member| _ = kill_process(member.pid, Signal::KILL));
        survivors
    }

    /// Parents come before their children, so that none outlives its child to start another.
    fn members(&mut self, within_nested_runs: bool) -> Vec<Member> {
        let table = os::processes();
        let us = rustix::process::getpid().as_raw_pid();
        let group = self.child.filter(|_| !os::ADOPTS_ORPHANS).map(Pid::as_raw_pid);
        let is_known = |process: &Process| self.known.contains(&(process.pid, process.started.clone()));
        let is_root = |process: &&Process| process.parent == us || Some(process.group) == group || is_known(process);
        let (mut members, others): (Vec<&Process>, Vec<&Process>) = table.iter().partition(is_root);
        let mut by_parent: HashMap<i32, Vec<&Process>> = HashMap::new();
        for process in others {
            by_parent.entry(process.parent).or_default().push(process);
        }
        let (mut next, mut found) = (0, Vec::new());
        while let Some(&&Process { pid, .. }) = members.get(next) {
            next += 1;
            let arguments = os::arguments(pid);
            let is_supervisor = arguments.get(1).is_some_and(|word| word == SUPERVISOR_WORD);
            let is_detached = is_supervisor && arguments.last().is_some_and(|word| word == DETACHED_WORD);
            if self.spares_detached && (is_detached || arguments.get(1).is_some_and(|word| word == super::NOTIFY_WORD))
            {
                continue;
            }
            members.extend(by_parent.remove(&pid).filter(|_| within_nested_runs || !is_supervisor).unwrap_or_default());
            found.extend(Pid::from_raw(pid).map(|pid| Member { pid, is_supervisor }));
        }
        if !os::ADOPTS_ORPHANS {
            self.known = members.iter().map(|member| (member.pid, member.started.clone())).collect();
        }
        found
    }
}

/// Kills what is left of a run whose supervisor died. The processes are known by the run's id in their environment.
pub fn kill_remains(id: &str) {
    let mark = format!("{}={id}", crate::env_vars::DELEGATE_RUN_ID);
    let us = rustix::process::getpid().as_raw_pid();
    // Each round catches what the last one's victims were just starting.
    for _ in 0..20 {
        let remains: Vec<Pid> =
            os::marked_with(&mark).into_iter().filter(|&pid| pid != us).filter_map(Pid::from_raw).collect();
        if remains.iter().filter(|&&pid| kill_process(pid, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
