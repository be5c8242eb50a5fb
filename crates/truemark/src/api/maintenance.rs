//! Work on the store as a whole.

use std::{
    io::{Read, Write},
    time::Duration,
};

use truemark_core::{Hash, NodePath, PartitionName};
use truemark_store::Repair;

use super::Supervisor;
use crate::{
    maintenance::{self, Adopted, Archived, Collected, Redacted, Verification, VerifyOptions},
    model::{Report, Result},
};

/// More than a tree has levels.
const REPAIR_ROUNDS: usize = 8;

impl Supervisor {
    /// Frees content that nothing refers to and, with `keep`, bodies that only history older than that refers to.
    /// Current nodes, every side of a conflict and people's bytes that upstream never had always stay.
    ///
    /// Writes wait until it is done. Reads do not.
    pub async fn gc(&self, keep: Option<Duration>) -> Result<Collected> {
        self.catch_up(None).await?;
        let by = self.caller.by.clone();
        self.all().blocking(move |all| maintenance::gc(all, keep, &by)).await
    }

    /// Erases upstream's content, current and past, and the partition's caches. What people wrote stays, and so do
    /// bodies that another partition has too. The next run imports afresh. It refuses to erase claimed nodes, since
    /// no run brings those back.
    pub async fn purge(&self, name: &str) -> Result<Collected> {
        self.purge_with(name, false).await
    }

    /// [`Supervisor::purge`], and with `force` also of claimed nodes. The status then names them.
    pub async fn purge_with(&self, name: &str, force: bool) -> Result<Collected> {
        self.catch_up(Some(name)).await?;
        let (partition, by) = (self.all().logged(name)?, self.caller.by.clone());
        self.all().blocking(move |all| maintenance::purge(all, &partition, force, &by)).await
    }

    /// Erases the versions of a node that have these `hashes`, or with none all of its past versions, whoever wrote
    /// them. They go from the packs, the caches, the replicas and later backups, and from every partition's history.
    /// Bytes that were lost already are no longer missed.
    ///
    /// It [refuses](crate::Error::InUse) while any partition has those bytes as a current node, as the base of a change
    /// or as upstream's version.
    pub async fn redact(&self, name: &str, path: &str, hashes: &[Hash]) -> Result<Redacted> {
        self.redact_within(name, path, hashes, |_| true).await
    }

    /// [`Supervisor::redact`] for someone who may change only some partitions. It also refuses, and erases nothing, if
    /// the history of any other has those bytes.
    pub async fn redact_within(
        &self,
        name: &str,
        path: &str,
        hashes: &[Hash],
        may_touch: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Redacted> {
        self.catch_up(None).await?;
        let (partition, path) = (self.all().logged(name)?, NodePath::new(path)?);
        let (hashes, by) = (hashes.to_vec(), self.caller.by.clone());
        self.all().blocking(move |all| maintenance::redact(all, &partition, path, &hashes, &may_touch, &by)).await
    }

    /// The damage to the store's log that has been found and made good since this was last called.
    pub fn take_repairs(&self) -> Vec<Repair> {
        self.all().store().take_repairs()
    }

    /// Writes an archive of every partition, with its history. The store stays in use meanwhile.
    pub async fn backup(&self, writer: impl Write + Send + 'static) -> Result<Archived> {
        self.backup_of(&[], writer).await
    }

    /// [`Supervisor::backup`] of the partitions that are named, or with none of all. It holds nothing of any other, and
    /// loads and verifies by itself.
    pub async fn backup_of(&self, names: &[&str], writer: impl Write + Send + 'static) -> Result<Archived> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        self.catch_up(None).await?;
        self.all().blocking(move |all| maintenance::backup(all, &names, writer)).await
    }

    /// Restores an archive into this store, which must have no partitions. A damaged archive restores nothing.
    pub async fn load(&self, reader: impl Read + Send + 'static) -> Result<Archived> {
        self.all().blocking(|all| maintenance::load(all, reader)).await
    }

    /// Loads JSON Lines of nodes and markers, as one commit, into a partition that is still empty. A bad line loads
    /// nothing. A node is a person's unless its author is empty or one of `system_authors`, which are `system` and
    /// `system-security` if none are given.
    pub async fn adopt(
        &self,
        name: &str,
        lines: impl Read + Send + 'static,
        system_authors: &[&str],
    ) -> Result<Adopted> {
        let (job, system_authors) =
            (self.job(name).await?, system_authors.iter().map(ToString::to_string).collect::<Vec<_>>());
        self.all().blocking(move |_| maintenance::adopt(&job, lines, &system_authors)).await
    }

    /// Verifies the partitions that are named, or with none every one that has a log. Of several, the noted head
    /// must be in one.
    pub async fn verify(&self, names: &[&str], options: VerifyOptions) -> Result<Vec<Verification>> {
        let mut names = names.iter().map(|name| PartitionName::new(name)).collect::<Result<Vec<_>, _>>()?;
        self.catch_up(None).await?;
        if names.is_empty() {
            names = self.all().blocking(|all| Ok(all.store().partitions()?)).await?;
        }
        let check = |names: Vec<PartitionName>| {
            self.all().blocking(move |all| maintenance::verify_all(all, &names, options.head))
        };
        if !options.repair {
            return check(names).await;
        }
        let derived = names.clone();
        self.all().blocking(move |all| maintenance::rebuild_derived(all, &derived)).await?;
        // Reading everything is what finds the damage that a run then heals.
        let (mut verified, mut repairs) = (check(names.clone()).await?, vec![None; names.len()]);
        // A lost page hides the damage below it until a run has restored it, so each level may take a round.
        for _ in 0..REPAIR_ROUNDS {
            for (name, repair) in names.iter().zip(&mut repairs) {
                *repair = self.fetch_lost(name).await?.or(repair.take());
            }
            let before = std::mem::replace(&mut verified, check(names.clone()).await?);
            let is_settled = |(now, before): (&Verification, &Verification)| now.ok || now.problems == before.problems;
            if verified.iter().zip(&before).all(is_settled) {
                break;
            }
        }
        Ok(verified.into_iter().zip(repairs).map(|(verified, repair)| Verification { repair, ..verified }).collect())
    }

    async fn fetch_lost(&self, name: &PartitionName) -> Result<Option<Box<Report>>> {
        let Ok(partition) = self.all().logged(name) else { return Ok(None) };
        let needs_run = self.all().blocking(move |all| maintenance::mend(all, &partition)).await?;
        Ok(if needs_run { Some(Box::new(self.sync(name).await?)) } else { None })
    }
}
