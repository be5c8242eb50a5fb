//! The decisions behind the commands other than a run: a state and a command give an event or a [`Refusal`].

use crate::{
    Author, Cause, Event, Hash, LocalChange, NodePath, Pages, ReimportCause, Resolution, State, Version, limits,
};

pub use crate::{builds::History, refusal::Refusal};

/// What a writer expects to find at a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Expect {
    /// Anything.
    #[default]
    Any,
    /// No node.
    Absent,
    /// Some node.
    Present,
    /// A node with this hash.
    Hash(Hash),
    /// The new text was made on the version with this hash. If the node has changed since, the two are merged. For
    /// anything but a write, it is the same as [`Expect::Hash`].
    Base(Hash),
}

impl Expect {
    /// Exactly the node with this hash, or with none no node.
    pub fn exactly(hash: Option<Hash>) -> Self {
        hash.map_or(Self::Absent, Self::Hash)
    }

    /// Refuses unless `found` is as expected.
    pub fn check(self, path: &NodePath, found: Option<Version>) -> Result<(), Refusal> {
        self.check_hash(path, found.map(|version| version.hash))
    }

    fn check_hash(self, path: &NodePath, found: Option<Hash>) -> Result<(), Refusal> {
        let holds = match self {
            Self::Any => true,
            Self::Absent => found.is_none(),
            Self::Present => found.is_some(),
            Self::Hash(hash) | Self::Base(hash) => found == Some(hash),
        };
        if holds { Ok(()) } else { Err(Refusal::PreconditionFailed { path: path.clone(), found }) }
    }
}

/// Refuses a blank or overlong name.
pub fn check_author(author: &Author) -> Result<(), Refusal> {
    match author.name() {
        Some(name) if name.trim().is_empty() || name.len() > limits::AUTHOR_BYTES => Err(Refusal::InvalidAuthor),
        _ => Ok(()),
    }
}

/// Refuses a commit by a person whose name cannot be told from the system's, or with too long a message.
pub fn check_commit(by: &Cause, message: Option<&str>) -> Result<(), Refusal> {
    if let Cause::Person(name) = by {
        check_author(&Author::person(&**name))?;
        if !matches!(Cause::from(name.trim().to_lowercase().trim_start_matches("the ").to_owned()), Cause::Person(_)) {
            return Err(Refusal::ReservedAuthor(name.to_string()));
        }
    }
    if message.is_some_and(|message| message.len() > limits::MESSAGE_BYTES) {
        Err(Refusal::MessageTooLong)
    } else {
        Ok(())
    }
}

/// Refuses a new node where the partition has a folder of that name, or a file in place of one of its folders.
fn check_room(state: &State, path: &NodePath, pages: &dyn Pages) -> Result<(), Refusal> {
    if state.nodes >= limits::NODES as u64 {
        return Err(Refusal::TooManyNodes);
    }
    let blocker = state.blocker_of(path, pages)?;
    blocker.map_or(Ok(()), |blocker| Err(Refusal::Clash { path: path.clone(), blocker }))
}

/// Writes a node.
pub fn write(
    state: &State,
    path: &NodePath,
    version: Version,
    author: &Author,
    expect: Expect,
    pages: &dyn Pages,
) -> Result<Event, Refusal> {
    let previous = state.get(path, pages)?;
    expect.check(path, previous)?;
    if previous.is_none() {
        check_room(state, path, pages)?;
    }
    Ok(Event::NodeWritten { path: path.clone(), version, previous, author: author.clone(), moved_from: None })
}

/// Deletes a node.
pub fn delete(
    state: &State,
    path: &NodePath,
    author: &Author,
    expect: Expect,
    pages: &dyn Pages,
) -> Result<Event, Refusal> {
    let previous = state.get(path, pages)?;
    expect.check(path, previous)?;
    let previous = previous.ok_or_else(|| Refusal::NoSuchNode(path.clone()))?;
    match (author, state.local.get(path)) {
        (Author::System, Some(change)) => Err(Refusal::Protected { path: path.clone(), author: change.author.clone() }),
        _ => Ok(Event::NodeDeleted { path: path.clone(), previous, author: author.clone() }),
    }
}

/// Moves the node or folder at `from` to `to`, where nothing may be yet. Every delete comes before the first write, so
/// that a node can move below its own name.
pub fn rename(
    state: &State,
    (from, to): (&NodePath, &NodePath),
    author: &Author,
    expect: Expect,
    pages: &dyn Pages,
) -> Result<Vec<Event>, Refusal> {
    let deletes = delete_all(state, from, author, expect, pages)?;
    let taken = state.get(to, pages)?.map(|_| to.clone()).or(state.blocker_of(to, pages)?);
    if let Some(blocker) = taken.filter(|blocker| blocker != from || from == to || from.is_within(to)) {
        return Err(Refusal::Clash { path: to.clone(), blocker });
    }
    let mut writes = Vec::new();
    for (old, version) in deletes.iter().filter_map(|delete| delete.write().and_then(|(old, was, _)| Some((old, was?))))
    {
        let path = NodePath::new(&format!("{to}{}", &old[from.len()..])).map_err(Refusal::InvalidPath)?;
        let (author, moved_from) = (author.clone(), Some(old.clone()));
        writes.push(Event::NodeWritten { path, version, previous: None, author, moved_from });
    }
    Ok([deletes, writes].concat())
}

/// Deletes the node at `path`, or else all nodes below that folder. A folder's hash is [`State::folder_hash`].
pub fn delete_all(
    state: &State,
    path: &NodePath,
    author: &Author,
    expect: Expect,
    pages: &dyn Pages,
) -> Result<Vec<Event>, Refusal> {
    let below = state.nodes_below(path, pages).map(|node| delete(state, &node?.0, author, Expect::Any, pages));
    match below.collect::<Result<Vec<_>, _>>()? {
        deletes if deletes.is_empty() => Ok(vec![delete(state, path, author, expect, pages)?]),
        deletes => expect.check_hash(path, state.folder_hash(path, pages)?).map(|()| deletes),
    }
}

/// A local change, and the version of upstream's that it must be squared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opposed {
    /// The change, with the base to merge on.
    pub change: LocalChange,
    /// Upstream's version.
    pub shipped: Option<Version>,
    /// The path of that version and of the base, if a person has moved the node away from there.
    pub origin: Option<NodePath>,
}

/// What the local change at `path` stands against. `shipped_at` tells upstream's version of a path.
pub fn opposed<E: From<Refusal>>(
    state: &State,
    path: &NodePath,
    shipped_at: impl Fn(&NodePath) -> Result<Option<Version>, E>,
) -> Result<Opposed, E> {
    let change = state.local.get(path).ok_or_else(|| Refusal::NoLocalChange(path.clone()))?.as_ref().clone();
    let shipped = shipped_at(path)?;
    if let Some((from, delete)) = state.move_origin(path).filter(|_| shipped.is_none())
        && let Some(changed) = shipped_at(from)?.filter(|shipped| Some(*shipped) != delete.base)
    {
        return Ok(Opposed {
            change: LocalChange { base: delete.base, ..change },
            shipped: Some(changed),
            origin: Some(from.clone()),
        });
    }
    Ok(Opposed { change, shipped, origin: None })
}

/// Makes `version` the node, and upstream's version its base. Taking upstream's version of a moved node moves it back.
/// The first event is about `path`.
pub fn resolve(
    state: &State,
    path: &NodePath,
    (how, version): (Resolution, Option<Version>),
    Opposed { shipped, origin, .. }: &Opposed,
    author: &Author,
    pages: &dyn Pages,
) -> Result<Vec<Event>, Refusal> {
    let at = |path, outcome, shipped| resolve_at(state, path, outcome, shipped, author, pages);
    Ok(match (origin, how) {
        (None, _) => vec![at(path, (how, version), *shipped)?],
        (Some(from), Resolution::Theirs) => {
            // The node may have moved below its own name, and is not in its own way.
            let vacated = State { recent: state.recent.update(path.clone(), None), ..state.clone() };
            vec![at(path, (how, None), None)?, resolve_at(&vacated, from, (how, *shipped), *shipped, author, pages)?]
        }
        (Some(from), _) => vec![at(path, (how, version), None)?, at(from, (Resolution::Ours, None), *shipped)?],
    })
}

fn resolve_at(
    state: &State,
    path: &NodePath,
    (how, version): (Resolution, Option<Version>),
    shipped: Option<Version>,
    author: &Author,
    pages: &dyn Pages,
) -> Result<Event, Refusal> {
    let change = state.local.get(path).ok_or_else(|| Refusal::NoLocalChange(path.clone()))?;
    let upstream = State { tree: state.manifest(), ..State::default() };
    if version.is_some() && shipped.is_none() && state.claim_on(path).is_none() {
        for blocker in upstream.blockers_of(path, pages) {
            // No run needs room for a node that a person has deleted or claimed.
            let blocker = blocker?;
            if !state.local.contains_key(&blocker) && state.claim_on(&blocker).is_none() {
                return Err(Refusal::InTheWay { path: path.clone(), upstream: blocker });
            }
        }
    }
    if change.version.is_none() && version.is_some() {
        check_room(state, path, pages)?;
    }
    Ok(Event::ChangeResolved {
        path: path.clone(),
        how,
        version,
        previous: change.version,
        base: shipped,
        author: author.clone(),
    })
}

/// Retires the partition. Without `force`, not while it has local changes.
pub fn remove(state: &State, force: bool) -> Result<Event, Refusal> {
    let mut changes = state.local.iter().filter(|(_, change)| change.version.is_some() || change.base.is_some());
    match changes.next() {
        Some((example, _)) if !force => {
            Err(Refusal::HasLocalChanges { count: 1 + changes.count(), example: example.clone() })
        }
        _ => Ok(Event::Removed {}),
    }
}

/// Takes a node or subtree out of syncing, unless that very claim stands already.
pub fn claim(state: &State, path: &NodePath, author: &Author) -> Option<Event> {
    (!state.claims.contains(path)).then(|| Event::Claimed { path: path.clone(), author: author.clone() })
}

/// Gives a claim back.
pub fn unclaim(state: &State, path: &NodePath, author: &Author) -> Result<Event, Refusal> {
    if state.claims.contains(path) {
        Ok(Event::Unclaimed { path: path.clone(), author: author.clone() })
    } else {
        Err(Refusal::NotClaimed { path: path.clone(), covering: state.claim_on(path).cloned() })
    }
}

/// Schedules the one re-import that an unknown verdict earns.
pub fn schedule_reimport(state: &State) -> Option<Event> {
    state.needs_reimport().then_some(Event::ReimportScheduled { cause: ReimportCause::UnknownVerdict })
}

/// Schedules the one reconciling run that drift at `revision` earns, if the partition is at that revision.
///
/// A source without revisions is known by its fingerprint.
pub fn report_drift(state: &State, revision: &str) -> Option<Event> {
    let upstream = state.upstream.as_ref()?;
    let current = upstream.revision.clone().unwrap_or_else(|| upstream.fingerprint.to_string());
    (current == revision && state.drift.as_deref() != Some(revision) && state.reimport.is_none())
        .then_some(Event::ReimportScheduled { cause: ReimportCause::Drift(current) })
}
