//! The decisions behind the commands other than a run: a state and a command give an event or a [`Refusal`].

use crate::{
    Author, Build, Event, Hash, NodePath, PageError, Pages, ReimportCause, Resolution, State, Version, limits,
};

/// Why a command was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// There is no node at the path.
    #[error("there is no node at `{0}`")]
    NoSuchNode(NodePath),
    /// The node is not as the writer expected.
    #[error("`{path}` is not as expected: {}", found.map_or("there is no such node".into(), |hash| format!("its hash is {hash}")))]
    PreconditionFailed {
        /// Where.
        path: NodePath,
        /// The hash of what is there.
        found: Option<Hash>,
    },
    /// One path cannot be both a file and a folder.
    #[error("`{path}` cannot be written, because the node `{blocker}` is in the way")]
    Clash {
        /// The path to write.
        path: NodePath,
        /// The node above or below it.
        blocker: NodePath,
    },
    /// The system tried to delete a person's change.
    #[error("`{path}` is {author}'s change, which the system cannot delete")]
    Protected {
        /// Where.
        path: NodePath,
        /// Whose.
        author: String,
    },
    /// There is nothing to resolve.
    #[error("`{0}` has no local change")]
    NoLocalChange(NodePath),
    /// Removing the partition would lose people's changes.
    #[error("the partition has {count} local change(s), such as `{example}`")]
    HasLocalChanges {
        /// How many.
        count: usize,
        /// The first.
        example: NodePath,
    },
    /// The path is not a claim.
    #[error("`{path}` is not a claim{}", covering.as_ref().map_or(String::new(), |claim| format!(", but lies inside the claim `{claim}`")))]
    NotClaimed {
        /// The path.
        path: NodePath,
        /// The wider claim that covers it.
        covering: Option<NodePath>,
    },
    /// The author's name is empty or too long.
    #[error("an author's name must have 1 to {} bytes", limits::AUTHOR_BYTES)]
    InvalidAuthor,
    /// The partition has as many nodes as it may.
    #[error("a partition holds at most {} nodes", limits::NODES)]
    TooManyNodes,
    /// The tree could not be read.
    #[error(transparent)]
    Page(#[from] PageError),
}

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
}

impl Expect {
    /// Exactly the node with this hash, or with none no node.
    pub fn exactly(hash: Option<Hash>) -> Self {
        hash.map_or(Self::Absent, Self::Hash)
    }

    /// Refuses unless `found` is as expected.
    pub fn check(self, path: &NodePath, found: Option<Version>) -> Result<(), Refusal> {
        let found = found.map(|version| version.hash);
        let holds = match self {
            Self::Any => true,
            Self::Absent => found.is_none(),
            Self::Present => found.is_some(),
            Self::Hash(hash) => found == Some(hash),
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
    check_author(author)?;
    let previous = state.get(path, pages)?;
    expect.check(path, previous)?;
    if previous.is_none() {
        check_room(state, path, pages)?;
    }
    Ok(Event::NodeWritten { path: path.clone(), version, previous, author: author.clone() })
}

/// Deletes a node.
pub fn delete(
    state: &State,
    path: &NodePath,
    author: &Author,
    expect: Expect,
    pages: &dyn Pages,
) -> Result<Event, Refusal> {
    check_author(author)?;
    let previous = state.get(path, pages)?;
    expect.check(path, previous)?;
    let previous = previous.ok_or_else(|| Refusal::NoSuchNode(path.clone()))?;
    match (author, state.local.get(path)) {
        (Author::System, Some(change)) => Err(Refusal::Protected { path: path.clone(), author: change.author.clone() }),
        _ => Ok(Event::NodeDeleted { path: path.clone(), previous, author: author.clone() }),
    }
}

/// Makes `version` the node and upstream's `shipped` its base.
pub fn resolve(
    state: &State,
    path: &NodePath,
    (how, version): (Resolution, Option<Version>),
    shipped: Option<Version>,
    author: &Author,
    pages: &dyn Pages,
) -> Result<Event, Refusal> {
    check_author(author)?;
    let change = state.local.get(path).ok_or_else(|| Refusal::NoLocalChange(path.clone()))?;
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
pub fn claim(state: &State, path: &NodePath, author: &Author) -> Result<Option<Event>, Refusal> {
    check_author(author)?;
    Ok((!state.claims.contains(path)).then(|| Event::Claimed { path: path.clone(), author: author.clone() }))
}

/// Gives a claim back.
pub fn unclaim(state: &State, path: &NodePath, author: &Author) -> Result<Event, Refusal> {
    check_author(author)?;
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

/// The commits of the branch that a partition follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// From the tip back. No commit comes before one that descends from it.
    pub commits: Vec<String>,
    /// Whether the branch has no older ones.
    pub is_whole: bool,
}

/// The build among `reported` that takes the place of `green`, if one does.
pub fn latest_build<'a>(green: Option<&Build>, reported: &'a [Build], history: Option<&History>) -> Option<&'a Build> {
    reported.iter().fold(
        None,
        |latest, build| {
            if supersedes(build, latest.or(green), history) { Some(build) } else { latest }
        },
    )
}

/// The branch decides where it can. The builder's clock cannot, since an old commit can be built at any time.
fn supersedes(build: &Build, green: Option<&Build>, history: Option<&History>) -> bool {
    let was_asked_for_later = green.is_none_or(|green| {
        green.commit != build.commit && (green.requested_at, green.id) < (build.requested_at, build.id)
    });
    let Some(history) = history else { return was_asked_for_later };
    let age = |build: &Build| history.commits.iter().position(|commit| *commit == build.commit);
    match (age(build), green.and_then(age)) {
        (Some(age), Some(green_age)) => age < green_age,
        (None, Some(_)) => false,
        // The green commit is older than all that are listed, or a force-push took it away.
        (Some(age), None) => age == 0 || was_asked_for_later,
        (None, None) => !history.is_whole && was_asked_for_later,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_build_does_not_replace_one_that_a_force_push_took_however_long_the_branch_is() {
        let build = |commit: &str, id| Build { commit: commit.into(), id, requested_at: jiff::Timestamp::UNIX_EPOCH };
        for is_whole in [true, false] {
            let history = History { commits: vec!["amended".into(), "older".into()], is_whole };
            assert!(!supersedes(&build("older", 1), Some(&build("gone", 2)), Some(&history)));
            assert!(supersedes(&build("older", 3), Some(&build("gone", 2)), Some(&history)));
        }
    }
}
