//! Events, explanations, diffs and verifications, for people.

use std::io::{self, Write};

use truemark::{
    Cause, Commit, Event, Explanation, FileDiff, LogEntry, NextRun, NoText, NodePath, ProblemKind, ReimportCause,
    Resolution, Verification, Version,
};

use super::run::{list, paths, report, undone};
use crate::text::{at, count, escape, escape_lines, revision, shell_word};

pub fn commit(commit: &Commit, out: &mut dyn Write) -> io::Result<()> {
    for change in &commit.changes {
        let what = match (change.before, change.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let from = change.moved_from.as_ref().map(|from| format!(" (moved from {})", escape(from)));
        writeln!(out, "  {what:9}  {}{}", escape(&change.path), from.unwrap_or_default())?;
    }
    let message = commit.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let closing =
        format!("{}  {:.0}  by {}{}{message}", commit.cursor, commit.at, commit.by, at(commit.revision.as_deref()));
    writeln!(out, "{}", escape(&closing))
}

pub fn event(entry: &LogEntry, out: &mut dyn Write) -> io::Result<()> {
    let number = |number: Option<u64>| number.map_or("unknown".into(), |number| number.to_string());
    let summary = match &entry.event {
        Event::Configured { settings } => {
            format!(
                "{}{}",
                settings.source,
                settings.reference.as_ref().map(|name| format!(" at {name}")).unwrap_or_default()
            )
        }
        Event::NodesAdopted(change)
        | Event::NodesPruned(change)
        | Event::NodesImported(change)
        | Event::NodesLost(change)
        | Event::Purged(change) => {
            format!("{}{}", count(change.count, "node"), at(change.revision.as_deref()))
        }
        Event::MarkerWritten(marker) => {
            let verdict = marker.verdict;
            let refused = if verdict.prune_refused == Some(true) { ", prune refused" } else { "" };
            let counts = format!("{} preserved, {} failed{refused}", number(verdict.preserved), number(verdict.failed));
            let origin =
                entry.event.upstream().map_or(" (adopted)".into(), |upstream| at(upstream.revision.as_deref()));
            format!("{}{origin}", if verdict.converged() { "converged" } else { &counts })
        }
        Event::RevisionSeen(upstream) => upstream.revision.as_deref().map(revision).unwrap_or_default().into(),
        Event::CheckpointVoided { reason } => reason.clone(),
        Event::RunFailed(failure) => failure.reason.clone(),
        Event::NodeWritten { path, author, moved_from: Some(from), .. } => {
            format!("{path} (moved from {from}) by {author}")
        }
        Event::NodeWritten { path, author, .. }
        | Event::NodeDeleted { path, author, .. }
        | Event::Claimed { path, author }
        | Event::Unclaimed { path, author } => format!("{path} by {author}"),
        Event::ChangeResolved { path, how, author, .. } => {
            let how = match how {
                Resolution::Ours => "ours",
                Resolution::Theirs => "theirs",
                Resolution::Merge => "merge",
            };
            format!("{path} ({how}) by {author}")
        }
        Event::ChangesPushed { paths, revision, branch } => {
            let branch = branch.as_ref().map(|branch| format!(" to {branch}")).unwrap_or_default();
            format!("{}{branch}{}", count(paths.len() as u64, "change"), at(revision.as_deref()))
        }
        Event::ReimportScheduled { cause: ReimportCause::UnknownVerdict } => "the verdict is unknown".into(),
        Event::ReimportScheduled { cause: ReimportCause::Drift(drifted) } => format!("drift{}", at(Some(drifted))),
        Event::BuildPassed(build) => revision(&build.commit).into(),
        Event::HistoryTrimmed { kept_from } => format!("content is kept from event {kept_from} on"),
        Event::Redacted { path, hashes } => format!("{path}: {}", count(hashes.len() as u64, "version")),
        Event::ChangeRestored { path, cause, .. } => format!("{path}: {}", cause.describe()),
        Event::NodeVacated { path, .. } => path.to_string(),
        Event::ChangeMoved { from, path, .. } | Event::MoveFound { from, path } => format!("{from} to {path}"),
        Event::ChangesOffered { changes } => count(changes.len() as u64, "change"),
        Event::ChangesArrived { paths, revision, .. } => {
            format!("{}{}", count(paths.len() as u64, "change"), at(revision.as_deref()))
        }
        Event::PruneApproved { approval } => format!("{approval:.12}"),
        Event::SnapshotRefused(snapshot) => snapshot.reason.clone(),
        Event::RetentionCarried { expires_at } => format!("the former source's content expires at {expires_at:.0}"),
        _ => String::new(),
    };
    // The commit's last event says who caused it and why, unless the event has just named them.
    let is_named = entry.event.author().is_some_and(|author| Cause::from(author) == entry.by);
    let by = if entry.seq == entry.commit && !is_named { format!(" (by {})", entry.by) } else { String::new() };
    let message = entry.message.as_ref().filter(|_| entry.seq == entry.commit).map(|message| format!(": {message}"));
    let summary = format!("{summary}{by}{}", message.unwrap_or_default());
    let line = format!("{:<5} {:.0}  {:18}  {}", entry.seq, entry.at, entry.kind(), summary.trim_start());
    writeln!(out, "{}", escape(line.trim_end()))?;
    let named: &[(&str, &[NodePath])] = match &entry.event {
        Event::ChangesSettled { paths, discarded, replaced } => {
            &[("settled", paths), ("discarded", discarded), ("replaced", replaced)]
        }
        Event::ChangesPushed { paths, .. } => &[("sent", paths)],
        Event::ChangesArrived { paths, .. } => &[("arrived", paths)],
        Event::ClaimedNodesErased { paths } => &[("erased", paths)],
        Event::NodesPruned(_) | Event::NodesLost(_) | Event::Purged(_) => &[("gone", &entry.changed)],
        Event::NodesImported(_) | Event::NodesAdopted(_) => &[("written", &entry.changed)],
        _ => &[],
    };
    named.iter().try_for_each(|(label, named)| paths(label, named, out))?;
    list("paths", entry.paths_lost.then(|| "unknown: their list is lost from the store".into()).into_iter(), out)?;
    undone(&entry.undone.preserved, &entry.undone.failed, &entry.undone.unpruned, out)
}

pub fn verification(verified: &Verification, repaired: bool, out: &mut dyn Write) -> io::Result<()> {
    let name = &verified.partition;
    verified.repair.iter().try_for_each(|repair| report(repair, out))?;
    let verdict = if verified.ok { "verified".into() } else { count(verified.problems.len() as u64, "problem") };
    let bodies = format!("{} {}", verified.bodies, if verified.bodies == 1 { "body" } else { "bodies" });
    let checked = format!("{}, {bodies}, {}", count(verified.events, "event"), count(verified.markers, "true marker"));
    writeln!(out, "{name}: {verdict} ({checked}); head {}", verified.head)?;
    let unverifiable = verified
        .unverifiable
        .iter()
        .map(|seq| format!("the marker at event {seq} is unverifiable: nothing here measured it"));
    list("note", unverifiable, out)?;
    list("problem", verified.problems.iter().map(|problem| problem.message.clone()), out)?;
    let is_derived = |kind| matches!(kind, ProblemKind::DamagedContent | ProblemKind::FalseSnapshot);
    match verified.problems.first() {
        None => Ok(()),
        Some(first) if !is_derived(first.kind) => writeln!(
            out,
            "hint: events are never rewritten; compare with a backup, or restore one with `truemark load`"
        ),
        Some(first) if repaired => {
            let accept = match &first.path {
                Some(path) => format!(
                    "accept the loss of a past version with `truemark redact {name} {} --hash HASH`",
                    escape(&shell_word(path))
                ),
                None => "give up the old history of all partitions with `truemark gc --keep`".into(),
            };
            writeln!(out, "hint: the source no longer has this; restore a backup, or {accept}")
        }
        Some(_) => writeln!(out, "hint: `truemark verify {name} --repair` fetches again what the source still has"),
    }
}

pub fn explanation(explained: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let describe = |version: Option<Version>| {
        version.map_or("nothing".into(), |Version { kind, size, hash }| {
            format!("{kind}, {}, {hash:.12}", count(size, "byte"))
        })
    };
    let story = explained.origin.as_ref().map_or("no node was ever there".into(), |origin| {
        let by = origin.author.name().map(|name| format!(" by {name}"));
        let by =
            by.or((origin.kind == "node_written" || origin.kind == "node_deleted").then(|| " by the system".into()));
        format!(
            "{}{}{} (event {}, {:.0})",
            origin.summary,
            by.unwrap_or_default(),
            at(origin.revision.as_deref()),
            origin.seq,
            origin.at
        )
    });
    let next = match explained.next_run {
        NextRun::Unknown => "cannot be foreseen",
        NextRun::Nothing => "leaves it alone",
        NextRun::Write => "writes upstream's version",
        NextRun::Prune => "prunes it",
        NextRun::Settle => "settles it",
        NextRun::Preserve => "preserves it",
        NextRun::Retain => "keeps it",
        NextRun::Fail => "counts it as failed",
    };
    writeln!(out, "{}: {}", escape(&explained.path), escape(&story))?;
    let facts = [
        ("message", explained.origin.as_ref().and_then(|origin| origin.message.clone())),
        ("authored", explained.origin.as_ref().and_then(|origin| origin.authored_at).map(|at| format!("{at:.0}"))),
        ("here", Some(describe(explained.node))),
        ("upstream", Some(describe(explained.upstream))),
        ("change", explained.local.as_ref().map(|author| format!("by {author}, made on {}", describe(explained.base)))),
        ("next run", Some(format!("{next}: {}", explained.next_run_reason))),
    ];
    facts.into_iter().try_for_each(|(label, fact)| list(label, fact.into_iter(), out))
}

/// Into a file or a pipe the patch goes as it is, so that it applies.
pub fn diff(diff: &FileDiff, on_terminal: bool, out: &mut dyn Write) -> io::Result<()> {
    let path = escape(&diff.path);
    diff.moved_from.iter().try_for_each(|from| writeln!(out, "{path}: moved from {}", escape(from)))?;
    let kinds = diff.before.zip(diff.after).map(|(before, after)| (before.kind, after.kind));
    if let Some((before, after)) = kinds.filter(|(before, after)| before != after) {
        writeln!(out, "{path}: changed from {before} to {after}")?;
    }
    match &diff.patch {
        _ if diff.before.map(|version| version.hash) == diff.after.map(|version| version.hash) => Ok(()),
        None => match diff.no_text {
            Some(NoText::Freed) => writeln!(out, "{path}: cannot be compared, since a version was freed"),
            Some(NoText::Lost) => writeln!(out, "{path}: cannot be compared, since a version is lost or damaged"),
            Some(NoText::Withheld) => writeln!(out, "{path}: cannot be compared, since a version is withheld"),
            _ => writeln!(out, "Binary or large files a/{path} and b/{path} differ"),
        },
        Some(patch) if on_terminal => out.write_all(escape_lines(patch).as_bytes()),
        Some(patch) => out.write_all(patch.as_bytes()),
    }
}
