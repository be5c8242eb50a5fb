//! Carries a command out, by calling the library.

use std::{
    io::{self, BufWriter, Read, Write},
    sync::Arc,
};

use futures::{
    Stream, StreamExt,
    executor::{block_on, block_on_stream},
};
use truemark_core::{NodePath, PartitionName};
use truemark_store::CHUNK_BYTES;

use super::{Command, Emit, Output};
use crate::{Error, Expect, Point, Result, Supervisor, View, adopt::adopt, backup, edit::put_blocking, engine::Engine};

/// It blocks until the command is done. A `follow` ends early once `hung_up` does.
pub(super) fn execute(
    supervisor: &Supervisor,
    command: Command,
    input: &mut dyn Read,
    emit: Emit<'_>,
    hung_up: impl Future + Unpin,
) -> Result<()> {
    let (engine, mut out) = (&supervisor.engine, Out(emit));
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
            let names = if names.is_empty() { readable_here(engine, &mut out)? } else { checked(&names)? };
            return out.all(supervisor.sync_each(names, options).map(Ok), |report| Output::Report(report.into()));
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
        Command::List { name, prefix, at } => {
            return view(supervisor, &name, at)?.list(&prefix).try_for_each(|node| out.put(Output::Node(node?)));
        }
        Command::Read { name, path, at } => return read(&view(supervisor, &name, at)?, &path, &mut out),
        Command::Export { name, dir, umask, at } => {
            Output::Exported(view(supervisor, &name, at)?.export_masked(dir.as_ref(), umask)?)
        }
        Command::Put { name, path, options } => {
            Output::Written(put_blocking(&engine.live(&name)?, NodePath::new(&path)?, input, options)?)
        }
        Command::Delete { name, path, author } => {
            Output::Written(block_on(supervisor.delete(&name, &path, author, Expect::Any))?)
        }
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
            Output::Adopted(adopt(&engine.live(&name)?, input, &system_authors)?)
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
        Command::Explain { name, path } => Output::Explained(block_on(supervisor.explain(&name, &path))?.into()),
        Command::Diff { name, path, from, to } => {
            return out.all(block_on(supervisor.diff(&name, path.as_deref(), from, to))?, Output::Diff);
        }
        Command::Revert { name, path, to, author } => {
            Output::Written(block_on(supervisor.revert(&name, &path, to, author))?)
        }
        Command::Backup => Output::Archived(backup::backup(engine, BufWriter::with_capacity(CHUNK_BYTES, &mut out))?),
        Command::Load => Output::Archived(backup::load(engine, input)?),
        Command::Gc { keep } => Output::Collected(block_on(supervisor.gc(keep))?),
        Command::Purge { name } => Output::Collected(block_on(supervisor.purge(&name))?),
        Command::Claim { name, path, author } => {
            block_on(supervisor.claim(&name, &path, author)).map(|()| Output::Done)?
        }
        Command::Unclaim { name, path, author } => {
            block_on(supervisor.unclaim(&name, &path, author)).map(|()| Output::Done)?
        }
        Command::Resolve { name, path, how, author } => {
            Output::Written(block_on(supervisor.resolve(&name, &path, how, author))?)
        }
        Command::Push { name, options } => Output::Pushed(block_on(supervisor.push(&name, options))?.into()),
    };
    out.put(last)
}

/// Every partition but those whose source is on another replica's machine, which are named.
fn readable_here(engine: &Arc<Engine>, out: &mut Out<'_>) -> Result<Vec<PartitionName>> {
    let mut names = Vec::new();
    for name in engine.live_names()? {
        match engine.live(&name).ok().and_then(|partition| partition.owner_elsewhere()) {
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
        block_on_stream(std::pin::pin!(items)).try_for_each(|item| self.put(output(item?)))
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
