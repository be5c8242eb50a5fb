use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::NodePath;

/// What a partition follows, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Settings {
    /// A path, a git URL, `feed+` and a URL, or `host:` and the name of a source that the host registered.
    pub source: String,
    /// A git branch, tag or commit. With it, a path is a repository and not a folder.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The folder inside the source that becomes the partition's root.
    pub subdir: Option<NodePath>,
    /// If any are given, only paths that match one are taken (gitignore syntax).
    pub include: Vec<String>,
    /// Paths to leave out (gitignore syntax).
    pub exclude: Vec<String>,
    /// Which nodes go when upstream lacks them.
    pub prune: PruneMode,
    /// The share of the import's nodes, in percent, that a run may lose without approval.
    pub max_shrink: u8,
    /// The largest node, in bytes.
    pub max_node_size: u64,
    /// What a run does with a conflict.
    pub on_conflict: OnConflict,
    /// The poll interval under a supervisor.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<BTreeMap<String, u64>>))]
    pub every: Option<Duration>,
    /// Which commits of a branch are taken.
    pub follow: Follow,
    /// The only workflow whose success counts as green.
    pub workflow: Option<String>,
    /// The environment variable that holds the source's token.
    pub token_env: Option<String>,
    /// A feed's profile: a built-in name, or the path of a TOML file.
    pub profile: Option<String>,
    /// A feed's query parameters.
    pub filters: BTreeMap<String, String>,
    /// How long upstream's content is kept after the last run that confirmed it.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<BTreeMap<String, u64>>))]
    pub retain: Option<Duration>,
    /// Whether every replica has the same files at the source's path, so that any of them may read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

/// Which nodes a run prunes when upstream lacks them. A local change is never one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum PruneMode {
    /// All of them.
    Mirror,
    /// Those that the source once shipped, or that were adopted.
    Owned,
    /// None.
    Never,
}

/// What a run does when a person and upstream both changed a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum OnConflict {
    /// Keeps the person's version.
    Keep,
    /// Merges the two if they merge cleanly, and otherwise keeps the person's version.
    Merge,
}

/// Which commits of a branch a partition takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Follow {
    /// The branch's head.
    Push,
    /// The latest commit with a successful build.
    Green,
}

/// The kind of source that [`Settings`] name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind<'a> {
    /// A folder, by path.
    Folder(&'a str),
    /// A repository on this machine that is read in place, by path.
    LocalGit(&'a str),
    /// A repository behind git's transport, by URL.
    RemoteGit(&'a str),
    /// A feed, by its URL without `feed+`.
    Feed(&'a str),
    /// A source that the host registered, by name.
    Host(&'a str),
}

impl Settings {
    /// The default settings for `source`.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            reference: None,
            subdir: None,
            include: Vec::new(),
            exclude: Vec::new(),
            prune: PruneMode::Mirror,
            max_shrink: 50,
            max_node_size: 256 << 20,
            on_conflict: OnConflict::Keep,
            every: None,
            follow: Follow::Push,
            workflow: None,
            token_env: None,
            profile: None,
            filters: BTreeMap::new(),
            retain: None,
            shared: false,
        }
    }

    /// The default settings for a branch, tag or commit of a repository.
    pub fn git(source: impl Into<String>, reference: impl Into<String>) -> Self {
        Self { reference: Some(reference.into()), ..Self::new(source) }
    }

    /// Tells the kinds of source apart by their spelling.
    pub fn kind(&self) -> SourceKind<'_> {
        let source = self.source.as_str();
        // As in git, a colon before the first slash makes a URL.
        let is_url = source.split('/').next().is_some_and(|start| start.contains(':'));
        if let Some(name) = source.strip_prefix("host:") {
            SourceKind::Host(name)
        } else if let Some((start, url)) = source.split_once('+')
            && is_url
            && start.eq_ignore_ascii_case("feed")
        {
            SourceKind::Feed(url)
        } else if is_url {
            SourceKind::RemoteGit(source)
        } else if self.reference.is_some() {
            SourceKind::LocalGit(source)
        } else {
            SourceKind::Folder(source)
        }
    }

    /// Whether only one machine can read the source.
    pub fn is_on_one_machine(&self) -> bool {
        let is_path = matches!(self.kind(), SourceKind::Folder(_) | SourceKind::LocalGit(_));
        !self.shared && (is_path || self.source.starts_with("file:"))
    }

    /// Whether a path means the same upstream file under both settings.
    pub fn same_root(&self, other: &Self) -> bool {
        self.source == other.source && self.subdir == other.subdir
    }

    /// Whether a listing made under `other` can be continued under these settings.
    pub fn lists_like(&self, other: &Self) -> bool {
        self.same_root(other)
            && self.kind() == other.kind()
            && (&self.include, &self.exclude, self.max_node_size)
                == (&other.include, &other.exclude, other.max_node_size)
            && (&self.profile, &self.filters) == (&other.profile, &other.filters)
    }
}
