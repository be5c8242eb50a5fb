use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use truemark_core::{FailedNode, Hash, InvalidName, InvalidPath, NodePath, PageError, PartitionName, decide::Refusal};
use truemark_sources::SourceError;
use truemark_store::StoreError;

use super::{ErrorCode, NextStep, Report, limits};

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
    /// No token has that id. The message leaves it out, since it may be a mistyped secret.
    #[error("there is no such token")]
    NoSuchToken,
    /// A token was revoked in memory only.
    #[error("the token is refused only until this service stops; remove the cause and revoke it again: {0}")]
    RevocationUnsaved(Box<Error>),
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
        /// The node's path, from the partition's root.
        path: NodePath,
        /// The limit.
        limit: u64,
    },
    /// The two versions do not merge cleanly. Nothing changed.
    #[error("`{path}` does not merge cleanly: {reason}")]
    MergeConflict {
        /// The node's path, from the partition's root.
        path: NodePath,
        /// The reason in words.
        reason: &'static str,
        /// The text with conflict markers, to show to a person.
        marked: Option<String>,
    },
    /// A write's base is not the node any more, and the two changes do not merge cleanly. Nothing changed.
    #[error("`{path}` has changed since the version that the text was made on, and does not merge cleanly: {reason}")]
    BaseConflict {
        /// The node's path.
        path: NodePath,
        /// Why they do not merge.
        reason: &'static str,
        /// The text with conflict markers, to show to a person.
        marked: Option<String>,
    },
    /// The host's check refused a person's write. Nothing changed.
    #[error("`{path}` was refused: {reason}")]
    Rejected {
        /// The node's path.
        path: NodePath,
        /// The host's reason.
        reason: String,
    },
    /// The partition's host has a hook that this process lacks.
    #[error("the host application checks what changes in `{0}`, and this process cannot ask it")]
    HooksMissing(PartitionName),
    /// A cursor is from another log, such as one that a backup has since replaced.
    #[error(
        "the log of `{partition}` has no cursor {cursor}, so it was restored or replaced; start again from the current tree"
    )]
    UnknownCursor {
        /// The partition.
        partition: PartitionName,
        /// The cursor.
        cursor: String,
    },
    /// An export wrote all nodes but these.
    #[error("{} node(s) could not be exported, such as `{}`: {}", .0.len(), .0[0].path, .0[0].reason)]
    Incomplete(Vec<FailedNode>),
    /// Upstream's version of the path is not known.
    #[error("upstream's version of `{path}` is not known: {reason}")]
    UpstreamUnknown {
        /// The node's path, from the partition's root.
        path: NodePath,
        /// The reason in words.
        reason: String,
    },
    /// The source withdrew its authorisation.
    #[error("`{0}` is withheld, because its source no longer authorises us")]
    Withheld(PartitionName),
    /// No run has confirmed upstream's content for as long as it may be retained.
    #[error("no run has confirmed `{0}` for as long as it may be retained")]
    Expired(PartitionName),
    /// A copy of a removed partition, such as a mirror, may hold content that has been purged or redacted since.
    #[error("`{0}` was removed, and some of its content was erased after this copy was made")]
    ErasedAfterCopy(PartitionName),
    /// The version's bytes were freed on purpose.
    #[error("this version of `{path}` was freed by `{by}`")]
    Freed {
        /// The node's path, from the partition's root.
        path: NodePath,
        /// The command that freed it.
        by: &'static str,
    },
    /// Bytes that were to be redacted are still in use.
    #[error("these bytes cannot be erased while they are in use:{}", VersionUse::list(.0))]
    InUse(Vec<VersionUse>),
    /// A redaction was logged, and then freeing its bytes failed.
    #[error("the versions can no longer be read, but their bytes stay on disk until `gc` succeeds: {0}")]
    StillStored(Box<Error>),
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
    #[error("more than {} requests are waiting for `{}`", limits::QUEUED_REQUESTS, .0)]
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
    #[error("only the replica `{owner}` reads the source of `{partition}`")]
    NotOwner {
        /// The partition.
        partition: PartitionName,
        /// The replica that has it.
        owner: String,
    },
    /// The supervisor has shut down.
    #[error("the supervisor has shut down")]
    ShutDown,
}

/// A place where a partition cannot do without a version's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionUse {
    /// The partition.
    pub partition: PartitionName,
    /// The node's path.
    pub path: NodePath,
    /// The version's hash.
    pub hash: Hash,
    /// What the version is to that node, in words.
    pub role: &'static str,
}

impl VersionUse {
    fn list(uses: &[Self]) -> String {
        const SHOWN: usize = 20;
        let line =
            |found: &Self| format!(" {} is {} at `{}` in `{}`", found.hash, found.role, found.path, found.partition);
        let more = (uses.len() > SHOWN).then(|| format!(" and {} more", uses.len() - SHOWN));
        uses.iter().take(SHOWN).map(line).chain(more).collect::<Vec<_>>().join(";")
    }
}

impl Error {
    /// The reason's stable name, for scripts and HTTP clients.
    pub fn code(&self) -> &'static str {
        self.kind().as_str()
    }

    /// [`Error::code`] as a value to match on.
    pub fn kind(&self) -> ErrorCode {
        self.classify().0
    }

    /// What the caller can do about it, where the message does not say.
    pub fn next_step(&self) -> Option<NextStep> {
        self.classify().1
    }

    fn classify(&self) -> (ErrorCode, Option<NextStep>) {
        use {ErrorCode as Code, NextStep::*};
        match self {
            Self::InvalidName(_) => (Code::InvalidName, None),
            Self::InvalidPath(_) => (Code::InvalidPath, Some(UseRelativePath)),
            Self::InvalidInput(_) => (Code::InvalidInput, None),
            Self::NoSuchToken => (Code::NoSuchToken, Some(ListTokens)),
            Self::NoSuchPartition(_) => (Code::NoSuchPartition, Some(ListPartitions)),
            Self::PartitionExists(_) => (Code::PartitionExists, Some(ChangeSettings)),
            Self::AddFailed(_) => (Code::RunFailed, None),
            Self::Refused(refusal) => classify_refusal(refusal),
            Self::TooLarge { .. } => (Code::TooLarge, Some(RaiseSizeLimit)),
            Self::MergeConflict { .. } => (Code::MergeConflict, Some(ResolveByHand)),
            Self::BaseConflict { .. } => (Code::MergeConflict, Some(ReadAgain)),
            Self::Rejected { .. } => (Code::Rejected, None),
            Self::HooksMissing(_) => (Code::HooksMissing, Some(UseHost)),
            Self::UnknownCursor { .. } => (Code::UnknownCursor, Some(StartAgain)),
            Self::Incomplete(_) => (Code::Incomplete, None),
            Self::UpstreamUnknown { .. } => (Code::UpstreamUnknown, Some(Sync)),
            Self::Withheld(_) => (Code::Withheld, Some(RenewToken)),
            Self::Expired(_) => (Code::Expired, Some(ConfirmOrPurge)),
            Self::ErasedAfterCopy(_) => (Code::Expired, None),
            Self::InUse(_) => (Code::InUse, Some(ReplaceFirst)),
            Self::StillStored(cause) | Self::RevocationUnsaved(cause) => cause.classify(),
            Self::Freed { by: "redact", .. } => (Code::Freed, None),
            Self::Freed { .. } => (Code::Freed, Some(UseBackup)),
            Self::ContentLost(_) => (Code::ContentLost, Some(Repair)),
            Self::Source(_) => (Code::Source, None),
            Self::Store(error) => classify_store(error),
            Self::Io { .. } => (Code::Io, None),
            Self::NotEmpty(_) => (Code::NotEmpty, Some(UseEmptyFolder)),
            Self::Overloaded(_) => (Code::Overloaded, Some(Retry)),
            Self::Crashed(_) => (Code::Crashed, None),
            Self::DatabaseDown(_) => (Code::DatabaseDown, Some(AwaitDatabase)),
            Self::OutcomeUnknown(_) => (Code::OutcomeUnknown, Some(CheckLog)),
            Self::Database(_) => (Code::Database, None),
            Self::WrongStore(_) => (Code::WrongStore, None),
            Self::NotOwner { .. } => (Code::NotOwner, Some(UseOwner)),
            Self::ShutDown => (Code::ShutDown, Some(CheckLog)),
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

fn classify_refusal(refusal: &Refusal) -> (ErrorCode, Option<NextStep>) {
    use {ErrorCode as Code, NextStep::*};
    match refusal {
        Refusal::InvalidAuthor | Refusal::MessageTooLong => (Code::InvalidInput, None),
        Refusal::ReservedAuthor(_) => (Code::InvalidInput, Some(ActAsSystem)),
        Refusal::InvalidPath(_) => (Code::InvalidPath, None),
        Refusal::NoSuchNode(_) => (Code::NoSuchNode, Some(ListNodes)),
        Refusal::PreconditionFailed { .. } => (Code::PreconditionFailed, Some(ReadAgain)),
        Refusal::WouldUndo { base, .. } => (Code::WouldUndo, Some(NameBase { base: *base })),
        Refusal::MayUndoRedaction { .. } => (Code::WouldUndo, None),
        Refusal::Clash { .. } => (Code::PathClash, Some(MakeRoom)),
        Refusal::InTheWay { .. } => (Code::PathClash, Some(MoveOrClaim)),
        Refusal::Protected { .. } => (Code::Protected, Some(ActAsPerson)),
        Refusal::NoLocalChange(_) => (Code::NoLocalChange, Some(ShowChanges)),
        Refusal::HasLocalChanges { .. } => (Code::HasLocalChanges, Some(PushOrForce)),
        Refusal::HasClaimedNodes(_) => (Code::HasClaimedNodes, Some(SaveOrForce)),
        Refusal::NotClaimed { .. } => (Code::NotClaimed, Some(ShowClaims)),
        Refusal::TooManyNodes => (Code::TooLarge, None),
        Refusal::Page(_) => (Code::ContentLost, Some(Repair)),
    }
}

fn classify_store(error: &StoreError) -> (ErrorCode, Option<NextStep>) {
    use {ErrorCode as Code, NextStep::*};
    match error {
        StoreError::Missing(_) | StoreError::Corrupt(_) => (Code::ContentLost, Some(Repair)),
        StoreError::NoStore(_) => (Code::NoStore, Some(AddPartition)),
        StoreError::NotAStore(_) => (Code::NotAStore, Some(NameAnotherStore)),
        StoreError::NewerFormat { .. } => (Code::NewerFormat, Some(Upgrade)),
        StoreError::Busy(_) => (Code::StoreBusy, Some(WaitLonger)),
        StoreError::Io { .. } => (Code::StoreIo, Some(MendDisk)),
        StoreError::Damaged(_) | StoreError::BrokenLog { .. } => (Code::Damaged, Some(Restore)),
        StoreError::Stale => (Code::Stale, Some(Retry)),
        StoreError::Closed => (Code::ShutDown, Some(CheckLog)),
    }
}

/// An [`Error`] as it crosses between processes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Fault {
    /// The reason's stable name.
    pub code: ErrorCode,
    /// The error in words.
    pub message: String,
    /// For a merge conflict, the text with markers.
    pub marked: Option<String>,
    /// What the caller can do about it.
    pub next_step: Option<NextStep>,
}

impl Fault {
    /// A fault whose message says all.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), marked: None, next_step: None }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let fault = Self { next_step: error.next_step(), ..Self::new(error.kind(), error.to_string()) };
        match error {
            Error::MergeConflict { marked, .. } | Error::BaseConflict { marked, .. } => Self { marked, ..fault },
            _ => fault,
        }
    }
}

/// Turns a panic in `work` into an error for this one request.
pub(crate) fn catch_panic<T>(who: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(who, &*panic)))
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
