//! A project as one command sees it, and the way to the runs that the command names.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use crate::config::check_engine_name;
use crate::host::Host;
use crate::model::{FailureKind, RunId, Source, Spec, Status, engine_and_model};
use crate::plan::{Parent, check_group};
use crate::prelude::*;
use crate::run::{capture_late, recover};
use crate::sandbox::enclosure;
use crate::store::{Chain, Eligible, Resolved, Run, Store};
use crate::{migrate, workspace};

pub struct Project {
    pub host: Host,
    /// The checkout that the command is in.
    pub source: Source,
    pub store: Store,
    /// The run that the command is inside.
    pub parent: Option<Parent>,
    /// Each checkout's HEAD, asked for once.
    pub(super) heads: Mutex<HashMap<PathBuf, Option<String>>>,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Handle(&'a str),
    /// An engine, for its latest run.
    Latest(&'a str),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    Recent,
    /// Running or stale.
    Active,
    Running,
    Stale,
}

pub struct Filter<'a> {
    pub selection: Selection,
    pub engine: Option<&'a str>,
    pub group: Option<&'a str>,
    pub limit: usize,
}

pub struct Listing {
    /// Newest first.
    pub runs: Vec<Run>,
    pub truncated: bool,
    pub warnings: Vec<String>,
}

impl Project {
    /// The project around `cwd`, or around the current folder.
    pub fn open(cwd: Option<&Path>) -> Result<Self> {
        let (host, source, parent) = (Host::current()?, workspace::locate(cwd)?, Parent::find()?);
        // An agent's own runs are recorded with the run that it is in, so that is where it looks for them.
        let inherited =
            parent.as_ref().filter(|parent| cwd.is_none() || source.root.starts_with(&parent.spec.workspace));
        let store = match inherited.and_then(|parent| parent.store.clone()) {
            Some(store) => store,
            None => Store::find(&host, &source)?,
        };
        migrate::bring_up_to_date(&store)?;
        Ok(Self { host, source, store, parent, heads: Mutex::default() })
    }

    /// The project that a run with this id is in, if that is another.
    pub fn home_of(&self, handle: &str) -> Result<Option<Self>> {
        let id =
            handle.parse::<RunId>().ok().filter(|id| self.parent.is_none() && !self.store.record(id).folder().exists());
        let run = id
            .filter(|_| enclosure().is_none())
            .and_then(|id| Store::all(&self.host).find_map(|store| store.load(&id)));
        run.map(|run| Self::of_run(&run)).transpose()
    }

    /// As seen from the checkout that the run belongs to, or failing that from another of its project.
    pub fn of_run(run: &Run) -> Result<Self> {
        let (checkout, store) = (&run.spec().checkout, &run.record.store);
        let mut opened =
            [&checkout.root, &checkout.project_root].into_iter().filter_map(|root| Self::open(Some(root)).ok());
        opened.find(|project| project.store.folder() == store.folder()).ok_or_else(|| {
            err!(InvalidCwd, "{} is of {}, which is no longer there", run.id(), checkout.project_root.display())
                .hint(format!("If it has moved, give --cwd. The run's files are in {}.", run.record.folder().display()))
        })
    }

    pub fn every_store(&self) -> Result<Vec<Store>> {
        if enclosure().is_some() {
            return Err(
                err!(EscalationRefused, "a confined agent sees no other project's runs").hint("Use `delegate runs`.")
            );
        }
        // This one may have moved since it was last noted.
        Ok(Store::all(&self.host)
            .filter(|store| store.folder() != self.store.folder())
            .chain([self.store.clone()])
            .collect())
    }

    /// The run that the command is inside, if that has a sandbox.
    pub(super) fn confining_run(&self) -> Option<&Parent> {
        self.parent.as_ref().filter(|parent| parent.is_confined())
    }

    /// Records are hidden from a confined agent, but for those of the runs that share a first run with its own.
    pub(super) fn may_show(&self, run: &Run) -> bool {
        let chain_of_root =
            |spec: &Spec| self.store.load(&spec.nesting.root).map(|root| root.spec().first_run().clone());
        let is_related = |Parent { spec: own, .. }: &Parent| {
            own.nesting.root == run.spec().nesting.root
                || chain_of_root(own).is_some_and(|it| Some(it) == chain_of_root(run.spec()))
        };
        enclosure().is_none() || self.parent.as_ref().is_some_and(is_related)
    }

    /// Only runs that are `eligible` count as latest.
    pub fn find(&self, target: Target, eligible: Eligible) -> Result<Resolved> {
        let resolved = match target {
            Target::Handle(handle) => self.store.resolve(handle, eligible)?,
            Target::Latest(engine) => {
                check_engine_name(engine_and_model(engine).0, Code::InvalidHarness)?;
                self.store.resolve_latest(engine, eligible)?
            }
        };
        if !self.may_show(&resolved.run) {
            let message = format!("{} was not started from inside this run", resolved.run.alias());
            return Err(Error::new(Code::EscalationRefused, message).hint("`delegate runs` lists those that were."));
        }
        let run = recover(resolved.run);
        run.refresh_mirror();
        Ok(Resolved { run, ..resolved })
    }

    /// The runs that these targets and this group select, each once. Never empty.
    pub fn select<'a>(
        &self,
        named: impl IntoIterator<Item = Target<'a>>,
        group: Option<&str>,
    ) -> Result<Vec<Resolved>> {
        let find = |target| match target {
            Target::Handle(handle) if let Some(home) = self.home_of(handle)? => home.find(target, |_| true),
            _ => self.find(target, |_| true),
        };
        let mut runs = named.into_iter().map(find).collect::<Result<Vec<_>>>()?;
        if let Some(group) = group {
            check_group(group)?;
            runs.extend(
                self.store
                    .resolve_group(group)?
                    .into_iter()
                    .filter(|run| self.may_show(run))
                    .map(|run| recover(run).into()),
            );
        }
        let mut seen = HashSet::new();
        runs.retain(|resolved| seen.insert(resolved.run.id().clone()));
        if runs.is_empty() { Err(Self::missing_handle()) } else { Ok(runs) }
    }

    pub fn missing_handle() -> Error {
        err!(MissingHandle, "no run is named")
            .hint("Give an alias from `delegate runs`, or an engine's name for its latest run.")
    }

    pub fn list(&self, filter: &Filter) -> Result<Listing> {
        self.list_in(std::slice::from_ref(&self.store), filter)
    }

    pub fn list_in(&self, stores: &[Store], &Filter { selection, engine, group, limit }: &Filter) -> Result<Listing> {
        if let Some(name) = engine {
            check_engine_name(name, Code::InvalidHarness)?;
        }
        let mut listing = Listing { runs: Vec::new(), truncated: false, warnings: Vec::new() };
        let runs: Box<dyn Iterator<Item = Result<Run, String>>> = if selection == Selection::Recent {
            Box::new(Store::runs_of(stores)?)
        } else {
            let mut open = stores.iter().map(|store| store.open_runs(&self.host)).collect::<Result<Vec<_>>>()?.concat();
            open.sort_by_key(|run| std::cmp::Reverse(run.manifest.started_at));
            Box::new(open.into_iter().map(Ok))
        };
        for run in runs {
            let Ok(run) = run.map_err(|warning| listing.warnings.push(warning)) else { continue };
            if !self.may_show(&run)
                || engine.is_some_and(|name| run.engine().name != name)
                || (group.is_some() && run.spec().group.as_deref() != group)
            {
                continue;
            }
            let run = recover(run);
            let is_selected = match selection {
                Selection::Recent => true,
                Selection::Active => run.is_live || run.status() == Status::Stale,
                Selection::Running => run.is_live,
                Selection::Stale => run.status() == Status::Stale,
            };
            if is_selected && listing.runs.len() == limit {
                listing.truncated = true;
                break;
            }
            listing.runs.extend(is_selected.then_some(run));
        }
        Ok(listing)
    }

    /// These runs with their roots, and all that those started, whatever a filter or a limit left out.
    pub fn with_relatives(&self, mut runs: Vec<Run>) -> Result<Vec<Run>> {
        let roots: HashSet<RunId> = runs.iter().map(|run| run.spec().nesting.root.clone()).collect();
        let roots: Vec<Run> = roots.iter().filter_map(|id| self.store.load(id)).map(recover).collect();
        runs.retain(|run| roots.iter().all(|root| *root.id() != run.spec().nesting.root));
        runs.extend(roots);
        let descendants = self.store.descendants(&runs.iter().collect::<Vec<_>>())?;
        runs.extend(descendants.into_iter().map(recover));
        Ok(runs)
    }
}

/// A chain whose lost runs have been closed, which ends whatever they left running, and whose work has been captured.
pub(super) fn recovered_chain(store: &Store, first: &RunId) -> Result<Chain> {
    let chain = store.chain(first)?;
    if chain.runs.iter().all(|run| run.changes().is_some() && !run.is_uncaptured() && run.manifest.format_version > 1) {
        return Ok(chain);
    }
    let recovered: Vec<Run> = chain.runs.into_iter().map(recover).collect();
    // Recovery has tried again where that is quick. A command that needs the work waits however long it takes.
    recovered
        .last()
        .filter(|last| last.failure().is_none_or(|failure| failure.kind != FailureKind::NotKept))
        .and_then(capture_late);
    store.chain(first)
}

/// The same, and nothing else can change it.
pub(super) fn locked_chain(store: &Store, first: &RunId) -> Result<Chain> {
    recovered_chain(store, first)?;
    store.lock_chain(first)
}
