use truemark_core::{FailureKind, limits};

/// Why a source could not be read or written. It fails the run, and no node changes.
///
/// The message goes into the log, so it names the cause and the next step, and never holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    /// The reason's stable name.
    pub kind: FailureKind,
    /// The reason in words.
    pub message: String,
    /// The revision that was being read, if it is known.
    pub revision: Option<String>,
    /// A piece of the source's content that the message shows. It stays out of the log, which nothing can purge.
    pub excerpt: Option<String>,
}

impl SourceError {
    /// An error of the given kind.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), revision: None, excerpt: None }
    }

    /// The folder, repository, ref or subdirectory is not there.
    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Missing, message)
    }

    /// The source could not be reached or read this time.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    /// The settings cannot work, or the source's answer does not fit them.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    /// The source no longer lets us have its content. The partition is withheld from readers until a run succeeds.
    pub fn unauthorised(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unauthorised, message)
    }

    /// The source has more nodes than a partition may hold.
    pub fn too_many_nodes() -> Self {
        Self::invalid(format!(
            "the source has more than {} nodes; split it with `--subdir` or `--exclude`",
            limits::NODES
        ))
    }

    /// The subdirectory is not there, though one may be whose name differs only in letter case.
    pub(crate) fn missing_subdir(subdir: &str, similar: Option<&str>) -> Self {
        let next_step =
            similar.map_or("check `--subdir`".into(), |similar| format!("did you mean `--subdir {similar}`?"));
        Self::missing(format!("the source has no folder `{subdir}`; {next_step}"))
    }

    /// The message without its excerpt.
    pub fn lasting_message(&self) -> String {
        self.excerpt.as_ref().map_or_else(|| self.message.clone(), |excerpt| self.message.replace(excerpt, "…"))
    }

    /// Names the revision that was being read.
    pub fn at_revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }
}
