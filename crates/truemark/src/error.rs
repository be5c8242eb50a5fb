use std::{io, path::PathBuf, sync::Arc};

use truemark_core::{InvalidName, InvalidPath, NodePath, PageError, PartitionName, decide::Refusal};
use truemark_sources::SourceError;
use truemark_store::StoreError;

use crate::Report;

/// The result of a call into Truemark.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A run that fails is not one of these: its [`Report`] says so.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The partition's name is not valid.
    #[error(transparent)]
    InvalidName(#[from] InvalidName),
    /// The path is not valid.
    #[error(transparent)]
    InvalidPath(#[from] InvalidPath),
    /// A setting, a point or another argument is not valid.
    #[error("{0}")]
    InvalidInput(String),
    /// There is no such partition.
    #[error("there is no partition named `{0}`")]
    NoSuchPartition(PartitionName),
    /// The partition exists, with other settings.
    #[error("the partition `{0}` exists already, with other settings")]
    PartitionExists(PartitionName),
    /// The run behind an `add` failed. If the partition was new, it was not made.
    #[error("{}", .0.reason.as_deref().unwrap_or("the run failed"))]
    AddFailed(Box<Report>),
    /// The rules refuse the command.
    #[error(transparent)]
    Refused(Refusal),
    /// The node is larger than the partition allows.
    #[error("`{path}` is larger than the partition's limit of {limit} bytes")]
    TooLarge {
        /// Where.
        path: NodePath,
        /// The limit.
        limit: u64,
    },
    /// The two versions do not merge cleanly. Nothing changed.
    #[error("`{path}` does not merge cleanly: {reason}")]
    MergeConflict {
        /// Where.
        path: NodePath,
        /// Why.
        reason: &'static str,
        /// The text with conflict markers, to show to a person.
        marked: Option<String>,
    },
    /// Upstream's version of the path is not known.
    #[error("upstream's version of `{path}` is not known: {reason}")]
    UpstreamUnknown {
        /// Where.
        path: NodePath,
        /// Why.
        reason: String,
    },
    /// The source withdrew its authorisation.
    #[error("`{0}` is withheld, because its source no longer authorises us")]
    Withheld(PartitionName),
    /// No run has confirmed upstream's content for as long as it may be retained.
    #[error("no run has confirmed `{0}` for as long as it may be retained")]
    Expired(PartitionName),
    /// The version's bytes were freed on purpose.
    #[error("this version of `{path}` was freed by `{by}`")]
    Freed {
        /// Where.
        path: NodePath,
        /// The command that freed it.
        by: &'static str,
    },
    /// The version's bytes should be in the store, and are not.
    #[error("the bytes of `{0}` are lost or damaged")]
    ContentLost(NodePath),
    /// The source cannot be used as it is named, or refused a push.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The store failed.
    #[error(transparent)]
    Store(StoreError),
    /// A file or stream outside the store failed.
    #[error("could not {action}: {cause}")]
    Io {
        /// What was tried.
        action: String,
        /// The system's reason.
        cause: Arc<io::Error>,
    },
    /// An export needs a new or empty folder.
    #[error("`{}` is not an empty folder", .0.display())]
    NotEmpty(PathBuf),
    /// Too many requests are waiting for the partition.
    #[error("more than {} requests are waiting for `{}`", crate::limits::QUEUED_REQUESTS, .0)]
    Overloaded(PartitionName),
    /// A source, a hook or the partition panicked or hung. The partition was rebuilt from its log.
    #[error("{0}")]
    Crashed(String),
    /// The replicas' database cannot be reached, and nothing was written.
    #[error("{0}")]
    DatabaseDown(String),
    /// The database was lost during a commit, and did not come back in time to tell whether it landed.
    #[error("{0}")]
    OutcomeUnknown(String),
    /// The database refused, or does not hold what it should.
    #[error("{0}")]
    Database(String),
    /// The store does not belong with the database that was named, or with none. It was left as it is.
    #[error("{0}")]
    WrongStore(String),
    /// The partition's source is on another replica's machine.
    #[error(
        "only the replica `{owner}` reads the source of `{partition}`; `truemark set {partition}` with `--source PATH` \
         moves that here, and with `--shared` lets every replica read it"
    )]
    NotOwner {
        /// Which.
        partition: PartitionName,
        /// The replica that has it.
        owner: String,
    },
    /// The supervisor has shut down.
    #[error("the supervisor has shut down")]
    ShutDown,
}

impl Error {
    /// The reason's stable name, for scripts and HTTP clients.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidName(_) => "invalid_name",
            Self::InvalidPath(_) => "invalid_path",
            Self::InvalidInput(_) | Self::Refused(Refusal::InvalidAuthor) => "invalid_input",
            Self::NoSuchPartition(_) => "no_such_partition",
            Self::PartitionExists(_) => "partition_exists",
            Self::AddFailed(_) => "run_failed",
            Self::Refused(Refusal::NoSuchNode(_)) => "no_such_node",
            Self::Refused(Refusal::PreconditionFailed { .. }) => "precondition_failed",
            Self::Refused(Refusal::Clash { .. }) => "path_clash",
            Self::Refused(Refusal::Protected { .. }) => "protected",
            Self::Refused(Refusal::NoLocalChange(_)) => "no_local_change",
            Self::Refused(Refusal::HasLocalChanges { .. }) => "has_local_changes",
            Self::Refused(Refusal::NotClaimed { .. }) => "not_claimed",
            Self::Refused(Refusal::TooManyNodes) | Self::TooLarge { .. } => "too_large",
            Self::MergeConflict { .. } => "merge_conflict",
            Self::UpstreamUnknown { .. } => "upstream_unknown",
            Self::Withheld(_) => "withheld",
            Self::Expired(_) => "expired",
            Self::Freed { .. } => "freed",
            Self::ContentLost(_)
            | Self::Refused(Refusal::Page(_))
            | Self::Store(StoreError::Missing(_) | StoreError::Corrupt(_)) => "content_lost",
            Self::Source(_) => "source",
            Self::Store(StoreError::NoStore(_)) => "no_store",
            Self::Store(StoreError::NotAStore(_)) => "not_a_store",
            Self::Store(StoreError::NewerFormat { .. }) => "newer_format",
            Self::Store(StoreError::Busy(_)) => "store_busy",
            Self::Store(StoreError::Io { .. }) => "store_io",
            Self::Store(StoreError::Damaged(_) | StoreError::BrokenLog { .. }) => "damaged",
            Self::Store(StoreError::Stale) => "stale",
            Self::Io { .. } => "io",
            Self::NotEmpty(_) => "not_empty",
            Self::Overloaded(_) => "overloaded",
            Self::Crashed(_) => "crashed",
            Self::DatabaseDown(_) => "database_down",
            Self::OutcomeUnknown(_) => "outcome_unknown",
            Self::Database(_) => "database",
            Self::WrongStore(_) => "wrong_store",
            Self::NotOwner { .. } => "not_owner",
            Self::ShutDown | Self::Store(StoreError::Closed) => "shut_down",
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::InvalidInput(message.into())
    }

    /// An I/O error, unless it only carries one of the store's.
    pub(crate) fn io(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        match cause.into().downcast::<StoreError>() {
            Ok(error) => error.into(),
            Err(cause) => Self::Io { action: action.into(), cause: Arc::new(cause) },
        }
    }

    pub(crate) fn from_panic(who: &str, payload: &(dyn std::any::Any + Send)) -> Self {
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        Self::Crashed(format!("{who} panicked: {}", message.unwrap_or("no message")))
    }

    pub(crate) fn is_loss(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_loss())
    }

    pub(crate) fn is_stale(&self) -> bool {
        matches!(self, Self::Store(StoreError::Stale))
    }
}

/// What was read, or none if it is lost from the store.
pub(crate) fn unless_lost<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_loss() => Ok(None),
        read => read.map(Some),
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::Closed) { Self::ShutDown } else { Self::Store(error) }
    }
}

impl From<PageError> for Error {
    fn from(error: PageError) -> Self {
        match error {
            PageError::Lost(hash) => Self::Store(StoreError::Missing(hash)),
            PageError::Other(other) => match other.downcast_ref::<StoreError>() {
                Some(error) => error.clone().into(),
                None => Self::Store(StoreError::Damaged(other.to_string())),
            },
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Page(error) => error.into(),
            refusal => Self::Refused(refusal),
        }
    }
}
