//! The commands that go to a store.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use truemark::{Hash, Point, parse};

use super::settings::SettingsArgs;

#[derive(Debug, Subcommand)]
pub enum Request {
    /// Make a partition and import it
    Add {
        /// The partition
        name: String,
        /// A folder, a repository with --ref, a git URL, or feed+ and a URL
        source: String,
        /// Make the partition without importing
        #[arg(long)]
        no_sync: bool,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Change a partition's settings, or show them
    Set {
        /// The partition
        name: String,
        /// Another source
        #[arg(long)]
        source: Option<String>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Retire a partition and keep its log
    Remove {
        /// The partition
        name: String,
        /// Even if it has local changes
        #[arg(long)]
        force: bool,
    },
    /// Bring partitions up to their sources
    Sync {
        #[command(flatten)]
        of: Partitions,
        /// Report what would happen, and append nothing
        #[arg(long)]
        dry_run: bool,
        /// Bypass the skip and the caches, and keep every protection
        #[arg(long)]
        reconcile: bool,
        /// Also discard local changes; their bytes stay in history
        #[arg(long)]
        force: bool,
        /// Allow a refused prune, for this content alone
        #[arg(long, value_name = "FINGERPRINT")]
        approve: Option<Hash>,
    },
    /// Show how partitions stand, without reading any source
    Status {
        #[command(flatten)]
        of: Partitions,
        /// Exit 3 unless all are converged
        #[arg(long)]
        check: bool,
    },
    /// List nodes
    Ls {
        /// The partition
        name: String,
        /// Only paths that start with this
        prefix: Option<String>,
        /// Also show each node's kind, size and hash, and whether it is a local change
        #[arg(long, short)]
        long: bool,
        #[command(flatten)]
        at: At,
    },
    /// Print a node
    Cat {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        at: At,
    },
    /// Write the tree into a new or empty folder
    Export {
        /// The partition
        name: String,
        /// The folder
        dir: PathBuf,
        #[command(flatten)]
        at: At,
    },
    /// Write a node
    Put {
        #[command(flatten)]
        node: NodeArgs,
        /// The content [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        by: Writer,
        /// Only if the node has this hash now
        #[arg(long, value_name = "HASH")]
        if_match: Option<Hash>,
        /// Make it executable; one that is stays so anyway
        #[arg(long)]
        executable: bool,
    },
    /// Delete a node
    Rm {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        by: Writer,
    },
    /// Show events, oldest first
    Log {
        /// The partition
        name: String,
        /// Only events about this node or folder
        path: Option<String>,
        /// Only events after this one
        #[arg(long, value_name = "SEQ", default_value_t = 0, hide_default_value = true)]
        since: u64,
        /// Go on as events are committed
        #[arg(long, short)]
        follow: bool,
    },
    /// Load the nodes and markers that another importer left
    Adopt {
        /// A partition made with --no-sync
        name: String,
        /// JSON Lines, or - for standard input
        file: PathBuf,
        /// An author who is no person (may be repeated) [default: system, system-security]
        #[arg(long = "system-author", value_name = "WHO")]
        system_authors: Vec<String>,
    },
    /// Re-import each partition whose verdict is unknown, once
    Reconcile,
    /// Replay the log and check every event, body and marker
    Verify {
        #[command(flatten)]
        of: Partitions,
        /// Check that this hash, noted earlier, is still in the chain
        #[arg(long, value_name = "HASH")]
        head: Option<Hash>,
        /// Rebuild derived data and fetch lost content again
        #[arg(long)]
        repair: bool,
    },
    /// Tell why a node is there or gone, and what the next run will do
    Explain(NodeArgs),
    /// Show local changes against upstream, or what changed between two points
    Diff {
        /// The partition
        name: String,
        /// Only this node or folder
        path: Option<String>,
        /// The earlier point [default: the start]
        #[arg(long, value_name = "POINT", value_parser = parse::point)]
        from: Option<Point>,
        /// The later point [default: now]
        #[arg(long, value_name = "POINT", value_parser = parse::point)]
        to: Option<Point>,
    },
    /// Bring an earlier version back, as a local change
    Revert {
        #[command(flatten)]
        node: NodeArgs,
        /// An event's number, an RFC 3339 time, or a date
        #[arg(long, value_name = "POINT", value_parser = parse::point)]
        to: Point,
        #[command(flatten)]
        by: Person,
    },
    /// Write a portable archive of the store
    Backup {
        /// The archive
        file: PathBuf,
    },
    /// Restore an archive into an empty store
    Load {
        /// The archive, or - for standard input
        file: PathBuf,
    },
    /// Reclaim space
    Gc {
        /// Also free bodies that only history older than this refers to
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        keep: Option<Duration>,
    },
    /// Erase upstream's content, current and past
    Purge {
        /// The partition
        name: String,
    },
    /// Take a node or subtree out of syncing
    Claim {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        by: Person,
    },
    /// Give a claim back
    Unclaim {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        by: Person,
    },
    /// Settle a conflict
    Resolve {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        side: Side,
        #[command(flatten)]
        by: Person,
    },
    /// Send local changes upstream
    Push {
        /// The partition
        name: String,
        /// The commit message
        #[arg(long, short, allow_hyphen_values = true)]
        message: Option<String>,
        /// Push to this branch, for review
        #[arg(long)]
        branch: Option<String>,
        /// Show what would go
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Debug, Args)]
pub struct Partitions {
    /// The partitions [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
}

#[derive(Debug, Args)]
pub struct NodeArgs {
    /// The partition
    pub name: String,
    /// The path, from the partition's root
    pub path: String,
}

#[derive(Debug, Args)]
pub struct At {
    /// As it was at an event's number, an RFC 3339 time, or the end of a date in UTC
    #[arg(long, value_name = "POINT", value_parser = parse::point)]
    pub at: Option<Point>,
}

#[derive(Debug, Args)]
pub struct Person {
    /// Who does it [default: the OS user]
    #[arg(long, value_name = "WHO")]
    pub author: Option<String>,
}

#[derive(Debug, Args)]
pub struct Writer {
    #[command(flatten)]
    pub person: Person,
    /// As the system, whose nodes the next run may write over or prune
    #[arg(long, conflicts_with = "author")]
    pub system: bool,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct Side {
    /// Keep the local version
    #[arg(long)]
    pub ours: bool,
    /// Take upstream's version
    #[arg(long)]
    pub theirs: bool,
    /// Merge the two, if their edits do not overlap
    #[arg(long)]
    pub merge: bool,
}
