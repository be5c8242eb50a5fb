//! Carries a command out, by calling the library.

use std::io::{self, BufWriter, Read, Write};

use futures::{Stream, StreamExt};
use truemark_core::{Author, PartitionName, decide};
use truemark_store::CHUNK_BYTES;

use super::{Command, Emit, Output, subscriber};
use crate::{
    api::Supervisor,
    maintenance,
    model::{Caller, Error, Point, Result, SyncOptions},
    partition::Partitions,
    partition::block_on,
    read::View,
    write::{Body, Changeset, Committed, Edit, PutOptions},
};

/// It blocks until the command is done. A `follow` ends early once `hung_up` does.
pub(super) fn execute(
    supervisor: &Supervisor,
    caller: Caller,
    command: Command,
    input: &mut dyn Read,
    emit: Emit<'_>,
    hung_up: impl Future + Unpin,
) -> Result<()> {
    let tell_repairs = |emit: Emit<'_>| {
        supervisor.take_repairs().into_iter().try_for_each(|repair| Out(emit).put(Output::Repaired(repair)))
    };
    tell_repairs(emit)?;
    let done = carry_out(supervisor, caller, command, input, emit, hung_up);
    done.and(tell_repairs(emit))
}

fn carry_out(
    supervisor: &Supervisor,
    caller: Caller,
    command: Command,
    input: &mut dyn Read,
    emit: Emit<'_>,
    hung_up: impl Future + Unpin,
) -> Result<()> {
    decide::check_commit(&caller.by, None)?;
    let mut supervisor = supervisor.clone();
    supervisor.caller = caller;
    let (supervisor, all, mut out) = (&supervisor, supervisor.all(), Out(emit));
    let commit = |name: &str, author: Author, message, edit| -> Result<Committed> {
        block_on(supervisor.commit(name, Changeset { author, message, edits: vec![edit] }))
    };
    block_on(supervisor.catch_up(command.partition()))?;
    supervisor.replica().and_then(|replica| replica.stale).map_or(Ok(()), |stale| out.put(Output::Stale(stale)))?;
    let last = match command {
        Command::Add { name, settings, sync: true } => match block_on(supervisor.add(&name, *settings)) {
            Err(Error::AddFailed(report)) => Output::Report(report),
            report => Output::Report(report?.into()),
        },
        Command::Add { name, settings, sync: false } => {
            block_on(supervisor.add_without_sync(&name, *settings))?;
            Output::Status(block_on(supervisor.status(&name))?.into())
        }
        Command::Set { name, change } => Output::Settings(block_on(supervisor.set(&name, *change))?.into()),
        Command::Remove { name, force } => block_on(supervisor.remove(&name, force)).map(|()| Output::Done)?,
        Command::Sync { names, options } => {
            let names = if names.is_empty() { readable_here(all, &mut out)? } else { checked(&names)? };
            return sync(supervisor, names, options, &mut out);
        }
        Command::Apply { partitions, options } => {
            let applied = block_on(supervisor.apply(partitions, options))?;
            let is_ours =
                |name: &&PartitionName| all.live(name).is_ok_and(|it| all.owner_elsewhere(&it.current()).is_none());
            let unsynced = applied.iter().filter(|applied| applied.needs_sync && !options.dry_run);
            let unsynced = unsynced.map(|applied| &applied.partition).filter(is_ours).cloned().collect();
            applied.into_iter().try_for_each(|applied| out.put(Output::Applied(applied.into())))?;
            return sync(supervisor, unsynced, SyncOptions::default(), &mut out);
        }
        Command::Status { names } => {
            let named = checked(&names)?.into_iter().map(|name| (name.clone(), block_on(supervisor.status(&name))));
            let all = if names.is_empty() { block_on(supervisor.statuses())? } else { named.collect() };
            return all.into_iter().try_for_each(|(name, status)| {
                out.put(
                    status.map_or_else(
                        |error| Output::Failed(name, error.into()),
                        |status| Output::Status(status.into()),
                    ),
                )
            });
        }
        Command::List { name, prefix, at, authors: true } => {
            return view(supervisor, &name, at)?
                .list_with_authors(&prefix, "")?
                .try_for_each(|node| out.put(Output::Listed(node?)));
        }
        Command::List { name, prefix, at, authors: false } => {
            return view(supervisor, &name, at)?.list(&prefix).try_for_each(|node| out.put(Output::Node(node?)));
        }
        Command::Read { name, path, at } => return read(&view(supervisor, &name, at)?, &path, &mut out),
        Command::Export { name, dir, umask, at } => {
            Output::Exported(view(supervisor, &name, at)?.export_masked(dir.as_ref(), umask)?)
        }
        Command::Put { name, path, options: PutOptions { author, expect, kind }, message } => {
            let body = Body::Staged(supervisor.stage(&name, &path, input)?);
            Output::Written(commit(&name, author, message, Edit::Put { path, body, kind, expect })?.written.remove(0))
        }
        Command::Delete { name, path, recursive, expect, author, message } => {
            let mut committed = commit(&name, author, message, Edit::Delete { path, recursive, expect })?;
            if recursive { Output::Committed(committed) } else { Output::Written(committed.written.remove(0)) }
        }
        Command::Move { name, path, to, expect, author, message } => {
            Output::Committed(commit(&name, author, message, Edit::Move { from: path, to, expect })?)
        }
        Command::Changes { name, mut since, net, follow } => {
            if net {
                let commit = block_on(supervisor.changes_since(&name, since))?.commit;
                if since.replace(commit.cursor) != Some(commit.cursor) {
                    out.put(Output::Commit(commit.into()))?;
                }
            }
            let batches = if follow {
                block_on(supervisor.subscribe(&name, since))
            } else {
                block_on(supervisor.changes(&name, since))
            }?;
            return out.all(batches.take_until(hung_up), |batch| Output::Commit(batch.commit.into()));
        }
        Command::Subscriber { name, call } => {
            return subscriber::answer(supervisor, &name, call, &mut |reply| out.put(Output::Subscriber(reply)));
        }
        Command::Green { name, commit } => Output::Green(block_on(supervisor.green(&name, &commit))?),
        Command::History { name, path, since, follow } => {
            let events = if follow { Supervisor::follow } else { Supervisor::history }(
                supervisor,
                &name,
                path.as_deref(),
                since,
            )?;
            return out.all(events.take_until(hung_up), |entry| Output::Event(entry.into()));
        }
        Command::Adopt { name, system_authors } => {
            Output::Adopted(maintenance::adopt(&block_on(supervisor.job(&name))?, input, &system_authors)?)
        }
        Command::Reconcile => {
            return block_on(supervisor.reconcile())?
                .into_iter()
                .try_for_each(|report| out.put(Output::Report(report.into())));
        }
        Command::Verify { names, options } => {
            let all = block_on(supervisor.verify(&names.iter().map(String::as_str).collect::<Vec<_>>(), options))?;
            return all.into_iter().try_for_each(|verification| out.put(Output::Verified(verification.into())));
        }
        Command::Explain { name, path, at: None } => {
            Output::Explained(block_on(supervisor.explain(&name, &path))?.into())
        }
        Command::Explain { name, path, at: Some(point) } => {
            Output::Explained(block_on(supervisor.explain_at(&name, &path, point))?.into())
        }
        Command::Search(wanted) => {
            return out.all(block_on(supervisor.search(wanted))?, |entry| Output::Event(entry.into()));
        }
        Command::AddToken(grant) => Output::NewToken(block_on(supervisor.add_token(grant))?),
        Command::Tokens => {
            return block_on(supervisor.tokens())?
                .into_iter()
                .try_for_each(|token| out.put(Output::Token(token.into())));
        }
        Command::RevokeToken { id } => Output::Token(block_on(supervisor.revoke_token(&id))?.into()),
        Command::Diff { name, path, from, to } => {
            return out.all(block_on(supervisor.diff(&name, path.as_deref(), from, to))?, Output::Diff);
        }
        Command::Revert { name, path, to, author } => {
            Output::Written(block_on(supervisor.revert(&name, &path, to, author))?)
        }
        Command::Backup { names } => {
            Output::Archived(maintenance::backup(all, &names, BufWriter::with_capacity(CHUNK_BYTES, &mut out))?)
        }
        Command::Load => Output::Archived(maintenance::load(all, input)?),
        Command::Gc { keep } => Output::Collected(block_on(supervisor.gc(keep))?),
        Command::Purge { name, force } => Output::Collected(block_on(supervisor.purge_with(&name, force))?),
        Command::Redact { name, path, hashes } => Output::Redacted(block_on(supervisor.redact(&name, &path, &hashes))?),
        Command::Claim { name, path, author } => {
            block_on(supervisor.claim(&name, &path, author)).map(|()| Output::Done)?
        }
        Command::Unclaim { name, path, author } => {
            block_on(supervisor.unclaim(&name, &path, author)).map(|()| Output::Done)?
        }
        Command::Resolve { name, path, how, author } => {
            Output::Written(block_on(supervisor.resolve(&name, &path, how, author))?)
        }
        Command::Push { name, selection, options } => {
            Output::Pushed(block_on(supervisor.push_only(&name, selection, options))?.into())
        }
    };
    out.put(last)
}

fn sync(supervisor: &Supervisor, names: Vec<PartitionName>, options: SyncOptions, out: &mut Out<'_>) -> Result<()> {
    let scheduler = supervisor.engine.scheduler();
    out.all(scheduler.sync_each(names, supervisor.caller.clone(), options).map(Ok), |synced| match synced {
        Ok(report) => Output::Report(report.into()),
        Err((name, error)) => Output::NotRun(scheduler.report_of(name, &error).into(), error.into()),
    })
}

/// Every partition but those whose source is on another replica's machine, which are named.
fn readable_here(all: &Partitions, out: &mut Out<'_>) -> Result<Vec<PartitionName>> {
    let mut names = Vec::new();
    for name in all.live_names()? {
        match all.live(&name).ok().and_then(|partition| all.owner_elsewhere(&partition.current()).map(str::to_owned)) {
            Some(owner) => out.put(Output::LeftTo(name, owner))?,
            None => names.push(name),
        }
    }
    Ok(names)
}

/// Each name once, in the order given.
fn checked(names: &[String]) -> Result<Vec<PartitionName>> {
    let mut seen = std::collections::HashSet::new();
    names.iter().filter(|name| seen.insert(*name)).map(|name| Ok(PartitionName::new(name)?)).collect()
}

fn view(supervisor: &Supervisor, name: &str, at: Option<Point>) -> Result<View> {
    at.map_or_else(|| supervisor.view(name), |point| block_on(supervisor.view_at(name, point)))
}

fn read(view: &View, path: &str, out: &mut Out<'_>) -> Result<()> {
    let node = view.require(path)?;
    let mut body = view.open_node(&node)?;
    out.put(Output::Node(node.clone()))?;
    while let Some(chunk) = body.next_chunk().map_err(|error| view.explain_loss(&node.path, error))? {
        out.put(Output::Bytes(chunk))?;
    }
    out.put(Output::Done)
}

struct Out<'a>(Emit<'a>);

impl Out<'_> {
    fn put(&mut self, output: Output) -> Result<()> {
        (self.0)(output).map_err(|error| Error::io("write the output", error))
    }

    fn all<T>(&mut self, items: impl Stream<Item = Result<T>>, output: impl Fn(T) -> Output) -> Result<()> {
        let mut items = std::pin::pin!(items);
        std::iter::from_fn(|| block_on(items.next())).try_for_each(|item| self.put(output(item?)))
    }
}

impl Write for Out<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(Output::Bytes(bytes.to_vec())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
