//! The next step after an error.

use crate::print::shell_word;

/// What a command is about, as far as it names a partition and a path.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub name: Option<String>,
    pub path: Option<String>,
}

/// The hint for an error code. An error whose message has its own next step gets none.
pub fn for_code(code: &str, subject: &Subject) -> Option<String> {
    let name = subject.name.as_deref().map_or("NAME".into(), shell_word);
    let path = subject.path.as_deref().map_or("PATH".into(), shell_word);
    Some(match code {
        "no_store" => "`truemark add NAME SOURCE` makes one; `--store DIR` names another".into(),
        "not_a_store" => "give `--store` a store, or a folder that is new or empty".into(),
        "newer_format" => "upgrade truemark; the store was left as it is".into(),
        "store_busy" => "another command has held it for a long time; try again, or wait longer with `--wait`".into(),
        "store_io" => "nothing that was acknowledged is lost; remove the cause and run the command again".into(),
        "no_such_partition" => "`truemark status` lists the partitions".into(),
        "partition_exists" => format!("change them with `truemark set {name}`, or choose another name"),
        "invalid_path" => "paths are relative to the partition's root, like `guides/intro.md`".into(),
        "no_such_node" => {
            format!("`truemark ls {name}` lists the nodes, and `truemark explain {name} {path}` tells why one is gone")
        }
        "precondition_failed" => {
            format!("read it again with `truemark cat {name} {path}`, and redo the change on that")
        }
        "path_clash" => {
            "a path cannot be both a file and a folder; delete what is in the way, or choose another path".into()
        }
        "protected" => format!("a person can delete it: `truemark rm {name} {path} --author WHO`"),
        "no_local_change" => format!("`truemark diff {name}` shows the local changes"),
        "has_local_changes" => {
            format!("send them with `truemark push {name}`, or give them up with `truemark remove {name} --force`")
        }
        "not_claimed" => format!("`truemark status {name}` lists the claims"),
        "too_large" => format!("raise the limit with `truemark set {name} --max-node-size SIZE`"),
        "merge_conflict" => format!(
            "nothing changed; write what you want with `truemark put`, then run `truemark resolve {name} {path} --ours`, or take `--theirs`"
        ),
        "upstream_unknown" => format!("run `truemark sync {name}` first"),
        "withheld" => format!("renew the token, then run `truemark sync {name}`"),
        "expired" => format!("`truemark sync {name}` confirms it, and `truemark purge {name}` erases it"),
        "freed" => "the event is still in the log, but the bytes are only in an earlier backup".into(),
        "content_lost" => format!("`truemark verify {name} --repair` fetches again what the source still has"),
        "damaged" => {
            "`truemark load` restores a backup into a new store; if this one opens, `truemark verify` names the damage"
                .into()
        }
        "not_empty" => "export into a new or empty folder".into(),
        "stale" | "overloaded" => "run the command again".into(),
        "database_down" => "nothing was written; run the command again when PostgreSQL is back".into(),
        "shut_down" | "outcome_unknown" => format!("`truemark log {name}` shows whether it took effect"),
        _ => return None,
    })
}
