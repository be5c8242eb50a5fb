//! Carries each step out twice: on the supervisor and on the model.

use std::{
    fs::File,
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use truemark::{
    Author, Builder, Error, Expect, Hash, PutOptions, Report, Resolution, Settings, SettingsChange, Supervisor,
    SyncOptions,
};

use super::{
    Tally,
    model::Model,
    node::{Node, reads_as_invalid},
    rules::{Options, VETOED},
    step::{Edit, SOURCES, Setting, Step, Sync, Who},
    upstream::{Found, Upstream},
};
use crate::ada;

pub const NAME: &str = "docs";

type Offered = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

pub struct World<'a> {
    pub supervisor: Supervisor,
    pub upstream: Upstream,
    pub model: Model,
    /// All that people wrote, each with the event after which it was there.
    pub authored: Vec<(u64, String, Node)>,
    pub trimmed: bool,
    /// The last fingerprint reported, and what it stands for.
    pub fingerprint: Option<(Hash, Found)>,
    /// The revision that the last run read.
    pub revision: u64,
    /// What the validator was shown since the step began.
    pub offered: Offered,
    tally: &'a mut Tally,
    dir: TempDir,
}

/// How things stood when a command was given.
#[derive(Clone, Copy)]
pub struct Before {
    pub seq: u64,
    pub bodies_read: u64,
}

enum Answer {
    Edited(truemark::Result<()>),
    Synced(truemark::Result<Box<Report>>),
}

impl<'a> World<'a> {
    pub async fn new(lists_changes: bool, has_veto: bool, tally: &'a mut Tally) -> Result<Self> {
        let (dir, upstream, offered) = (TempDir::new()?, Upstream::new(lists_changes), Arc::default());
        let model = Model::new(Settings::new(SOURCES[0]), has_veto);
        let supervisor = builder(&dir, &upstream, &offered, has_veto).open().await?;
        supervisor.add_without_sync(NAME, model.settings.clone()).await?;
        let (authored, trimmed, fingerprint, revision) = Default::default();
        Ok(Self { supervisor, upstream, model, authored, trimmed, fingerprint, revision, offered, tally, dir })
    }

    pub fn count(&mut self, what: impl Into<String>, times: usize) {
        *self.tally.entry(what.into()).or_default() += times as u64;
    }

    pub fn now(&self) -> Result<Before> {
        Ok(Before { seq: self.supervisor.view(NAME)?.seq(), bodies_read: self.supervisor.counters().bodies_read })
    }

    pub async fn take(&mut self, step: &Step) -> Result<()> {
        self.offered.lock().clear();
        let before = self.now()?;
        match step {
            Step::Upstream(change) => self.upstream.change(change),
            Step::Edit(edit) => self.expect_edit(edit, self.edit(edit).await, before)?,
            Step::Sync(sync) => self.expect_sync(*sync, &self.sync(*sync).await?, before)?,
            Step::Race(sync, edit) => self.race(*sync, edit).await?,
            Step::DiskFull(limit, step) => self.on_full_disk(*limit, step).await?,
            Step::Restart => {
                self.count("restarts", 1);
                self.reopen().await?;
            }
            Step::Gc { trim } => {
                self.count("gc", 1);
                self.trimmed |= trim;
                self.supervisor.gc(trim.then_some(Duration::ZERO)).await?;
                self.audit().await?;
            }
            Step::Restore => self.restore().await?,
        }
        Ok(())
    }

    async fn reopen(&mut self) -> Result<()> {
        self.supervisor.shutdown().await;
        self.supervisor = builder(&self.dir, &self.upstream, &self.offered, self.model.has_veto).open().await?;
        Ok(())
    }

    async fn restore(&mut self) -> Result<()> {
        self.count("restores", 1);
        let archive = self.dir.path().join("backup");
        let archived = self.supervisor.backup(File::create(&archive)?).await?;
        let old = std::mem::replace(&mut self.dir, TempDir::new()?);
        self.reopen().await?;
        ensure!(self.supervisor.load(File::open(archive)?).await? == archived, "the load differs from the backup");
        Ok(old.close()?)
    }

    async fn race(&mut self, sync: Sync, edit: &Edit) -> Result<()> {
        self.count("edits during a fetch", 1);
        let (before, (paused, resume)) = (self.now()?, self.upstream.pause());
        let meanwhile = async {
            paused.await?;
            let (edited, after) = (self.edit(edit).await, self.now()?);
            drop(resume);
            anyhow::Ok((edited, after))
        };
        let (report, meanwhile) = futures::future::join(self.sync(sync), meanwhile).await;
        let (edited, after) = meanwhile?;
        self.expect_edit_until(edit, edited, before, after.seq)?;
        self.expect_sync(sync, &report?, after)
    }

    /// A command that the disk failed is whole or absent, and either way all goes on once there is room.
    async fn on_full_disk(&mut self, limit: u64, step: &Step) -> Result<()> {
        let (before, unlimited) = (self.now()?, getrlimit(Resource::Fsize));
        setrlimit(Resource::Fsize, Rlimit { current: Some(limit), ..unlimited })?;
        let answer = match step {
            Step::Edit(edit) => Answer::Edited(self.edit(edit).await),
            Step::Sync(sync) => Answer::Synced(self.sync(*sync).await.map(Box::new)),
            _ => Answer::Edited(self.supervisor.gc(None).await.map(drop)),
        };
        setrlimit(Resource::Fsize, unlimited)?;
        match (step, answer) {
            (_, Answer::Edited(Err(error)) | Answer::Synced(Err(error))) if error.code() == "store_io" => {
                self.count("writes that the disk failed", 1);
                self.supervisor.set(NAME, SettingsChange::default()).await?;
                match step {
                    _ if self.now()?.seq == before.seq => {}
                    Step::Edit(edit) => self.expect_edit(edit, Ok(()), before)?,
                    _ => {
                        let listing = self.upstream.found().map(|found| self.model.listing_of(found));
                        self.model.run(listing, Options::default());
                    }
                }
                self.audit().await
            }
            (Step::Edit(edit), Answer::Edited(edited)) => self.expect_edit(edit, edited, before),
            (Step::Sync(sync), Answer::Synced(report)) => self.expect_sync(*sync, &*report?, before),
            (_, Answer::Edited(collected)) => Ok(collected?),
            (_, Answer::Synced(_)) => unreachable!("only a sync gives a report"),
        }
    }

    async fn sync(&self, sync: Sync) -> truemark::Result<Report> {
        let options = SyncOptions {
            dry_run: sync == Sync::DryRun,
            reconcile: sync == Sync::Reconcile,
            force: sync == Sync::Force,
            approve: self.fingerprint.as_ref().filter(|_| sync == Sync::Approve).map(|(hash, _)| *hash),
        };
        self.supervisor.sync_with(NAME, options).await
    }

    async fn edit(&self, edit: &Edit) -> truemark::Result<()> {
        let supervisor = &self.supervisor;
        let author = |who: Who| if who == Who::Person { ada() } else { Author::System };
        let options = |node: &Node, who, expect| PutOptions { author: author(who), expect, kind: Some(node.kind()) };
        match edit {
            Edit::Put(path, node, who) => {
                supervisor.put(NAME, path, node.bytes(), options(node, *who, Expect::Any)).await.map(drop)
            }
            Edit::PutCutShort(path, node) => supervisor
                .put_stream(NAME, path, io::Cursor::new(node.bytes()).take(9).chain(Broken), ada())
                .await
                .map(drop),
            Edit::PutOnStaleRead(path, node) => {
                let options = options(node, Who::Person, Expect::Hash(Hash::of(b"never written")));
                supervisor.put(NAME, path, node.bytes(), options).await.map(drop)
            }
            Edit::Delete(path, who) => supervisor.delete(NAME, path, author(*who), Expect::Any).await.map(drop),
            Edit::Resolve(path, how) => supervisor.resolve(NAME, path, *how, ada()).await.map(drop),
            Edit::Claim(path) => supervisor.claim(NAME, path, ada()).await,
            Edit::Unclaim(path) => supervisor.unclaim(NAME, path, ada()).await,
            Edit::Set(setting) => supervisor.set(NAME, change_of(*setting)).await.map(drop),
        }
    }

    fn expect_edit(&mut self, edit: &Edit, edited: truemark::Result<()>, before: Before) -> Result<()> {
        self.expect_edit_until(edit, edited, before, self.now()?.seq)
    }

    fn expect_edit_until(&mut self, edit: &Edit, edited: truemark::Result<()>, before: Before, seq: u64) -> Result<()> {
        let expected = self.model.edit(edit);
        ensure!(edited.as_ref().err().map(Error::code) == expected.err(), "expected {expected:?}, got {edited:?}");
        ensure!(seq - before.seq == u64::from(expected == Ok(true)), "it appended {} events", seq - before.seq);
        self.count(expected.map_or_else(|code| format!("edits refused: {code}"), |_| "edits".into()), 1);
        if let (Ok(_), Edit::Put(path, _, Who::Person) | Edit::Resolve(path, Resolution::Merge)) = (expected, edit) {
            self.authored.extend(self.model.held(path).map(|node| (seq, path.clone(), node)));
        }
        Ok(())
    }
}

fn builder(dir: &TempDir, upstream: &Upstream, offered: &Offered, veto: bool) -> Builder {
    let offered = offered.clone();
    let builder = Supervisor::builder(dir.path().join("store")).background(false).socket(false);
    let builder = builder.source("one", upstream.clone()).source("two", upstream.clone()).validator("1", move |node| {
        offered.lock().push((node.path.to_string(), node.bytes.to_vec()));
        if reads_as_invalid(node.bytes) { Err("it is invalid".into()) } else { Ok(()) }
    });
    if veto { builder.prune_veto(|_, path| (*path == VETOED).then(|| "it is in use".into())) } else { builder }
}

fn change_of(setting: Setting) -> SettingsChange {
    let mut change = SettingsChange::default();
    match setting {
        Setting::Prune(mode) => change.prune = Some(mode),
        Setting::MaxShrink(percent) => change.max_shrink = Some(percent),
        Setting::OnConflict(choice) => change.on_conflict = Some(choice),
        Setting::MaxNodeSize(bytes) => change.max_node_size = Some(bytes),
        Setting::Exclude(rule) => change.exclude = Some(rule.into_iter().map(Into::into).collect()),
        Setting::Source(source) => change.source = Some(source.into()),
    }
    change
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}
