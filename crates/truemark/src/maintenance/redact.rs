//! Erases chosen versions of a node, whoever wrote them.
//!
//! All partitions share the packs, so the erasure is logged in each one whose history has the same bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use truemark_core::{Cause, Event, Hash, NodePath, PartitionName, Salvage, State, Version};
use truemark_store::Store;

use super::gc::gc;
use crate::{
    content::Mentions,
    model::{Error, Result, VersionUse},
    partition::{Partition, Partitions},
};

/// What `redact` erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Redacted {
    /// The node.
    pub path: NodePath,
    /// The hashes of its versions that are now erased.
    pub hashes: Vec<Hash>,
    /// The other partitions whose history had the same bytes, and has lost them too.
    pub also_in: Vec<PartitionName>,
    /// Bytes of packs.
    pub freed_bytes: u64,
}

/// Without `chosen` hashes, it erases all past versions. Doing it again completes one that was cut short.
pub(crate) fn redact(
    partitions: &Partitions,
    partition: &Partition,
    path: NodePath,
    chosen: &[Hash],
    may_touch: &dyn Fn(&str) -> bool,
    by: &Cause,
) -> Result<Redacted> {
    let (store, hashes) = (partitions.store(), Arc::new(select_versions(partition, &path, chosen)?));
    let all: Vec<_> = store.partitions()?.iter().map(|name| partitions.logged(name)).collect::<Result<_>>()?;
    let check_all = || refuse(all.iter().map(|each| uses_of(store, &each.name, &each.current().state, &hashes)));
    check_all()?;

    let places_in =
        |each: &Partition| Mentions::of(store, &each.name, each.current().head)?.unredacted_places(store, &hashes);
    let places = all.iter().map(|each| places_in(each)).collect::<Result<Vec<_>>>()?;
    refuse(all.iter().zip(&places).filter(|(each, _)| !may_touch(&each.name)).map(|(each, places)| {
        let past = |(hash, path): (&Hash, &NodePath)| VersionUse {
            partition: each.name.clone(),
            path: path.clone(),
            hash: *hash,
            role: "a past version",
        };
        Ok(places.iter().map(past).collect())
    }))?;

    let mut also_in = Vec::new();
    for (each, mut places) in all.iter().zip(places) {
        let is_named = each.name == partition.name;
        if is_named {
            places.values_mut().for_each(|place| place.clone_from(&path));
        }
        if !places.is_empty() {
            append_redaction(each, places, hashes.clone(), by)?;
            also_in.extend((!is_named).then(|| each.name.clone()));
        }
        if hashes.iter().any(|hash| each.current().state.redacted.contains_key(hash)) {
            each.borrow_log()?.clear_cache()?;
        }
    }
    let freed_bytes = gc(partitions, None, by).map_err(|cause| Error::StillStored(cause.into()))?.freed_bytes;
    // A write in the meantime may have brought the bytes back.
    check_all()?;
    Ok(Redacted { path, hashes: hashes.iter().copied().collect(), also_in, freed_bytes })
}

fn append_redaction(
    partition: &Partition,
    places: BTreeMap<Hash, NodePath>,
    hashes: Arc<BTreeSet<Hash>>,
    by: &Cause,
) -> Result<()> {
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    places.into_iter().for_each(|(hash, path)| by_path.entry(path).or_default().push(hash));
    partition.transact_blocking(by, move |transaction| {
        refuse([uses_of(transaction.store, transaction.name, transaction.state(), &hashes)])?;
        for (path, hashes) in by_path.clone() {
            transaction.notes.shared.erasing = Some(transaction.append(Event::Redacted { path, hashes }));
        }
        Ok(())
    })
}

/// `chosen`, if the node had each of them. Otherwise all versions that it had, here or upstream, and has no longer.
fn select_versions(partition: &Partition, path: &NodePath, chosen: &[Hash]) -> Result<BTreeSet<Hash>> {
    let (store, name, current) = (&*partition.store, &partition.name, partition.current());
    let mut versions = versions_of(store, name, current.head.seq, path)?;
    if versions.is_empty() {
        return Err(Error::invalid(format!("`{name}` has never had a node `{path}`")));
    }
    if let Some(stranger) = chosen.iter().find(|hash| !versions.iter().any(|version| version.hash == **hash)) {
        return Err(Error::invalid(format!(
            "`{path}` has never had the version {stranger}; in its history, see each `version` and not the event's `hash`"
        )));
    }
    if !chosen.is_empty() {
        return Ok(chosen.iter().copied().collect());
    }
    // An empty version has nothing to erase, and is the same bytes as every empty node.
    versions.retain(|version| version.size > 0);
    let ours = current.state.get(path, store)?.map(|node| node.hash);
    let upstreams = current.state.manifest().get(path, store)?.map(|node| node.hash);
    // Upstream's version is a past one only as the base of a change, and is then refused by name.
    let base = current.state.local.get(path).and_then(|change| change.base).map(|base| base.hash);
    let is_past = |hash: &Hash| Some(*hash) != ours && (Some(*hash) != upstreams || upstreams == base);
    let past: BTreeSet<_> = versions.iter().map(|version| version.hash).filter(is_past).collect();
    if past.is_empty() {
        return Err(Error::invalid(format!("`{path}` has no past version; change or delete the node first")));
    }
    Ok(past)
}

/// Every version at `path` up to event `last`, here or upstream, and those that a node had before a change moved it there.
fn versions_of(store: &Store, name: &PartitionName, last: u64, path: &NodePath) -> Result<Vec<Version>> {
    let (pages, mut versions) = (Salvage(store), Vec::new());
    // Going backwards, a former path counts only as far as the event that made the node there.
    let mut former_paths = BTreeSet::<NodePath>::new();
    for seq in (1..=last).rev() {
        let event = store.record(name, seq)?.record.event;
        let (paths, transition) = (Vec::from_iter(former_paths.iter().chain([path]).cloned()), event.transition());
        for at in &paths {
            let change = match transition {
                Some(change) => Some((change.from.get(at, &pages)?, change.to.get(at, &pages)?)),
                None => event.write().filter(|(written, ..)| *written == at).map(|(_, before, after)| (before, after)),
            };
            if let Some((None, Some(_))) = change {
                former_paths.remove(at);
            }
            versions.extend(change.and_then(|(_, after)| after));
            versions.extend(event.upstream().map(|it| it.manifest.get(at, &pages)).transpose()?.flatten());
        }
        if let Event::NodeWritten { path, moved_from: Some(from), .. }
        | Event::ChangeMoved { from, path, .. }
        | Event::MoveFound { from, path } = event
            && paths.contains(&path)
        {
            former_paths.insert(from);
        }
    }
    Ok(versions)
}

/// Where a partition cannot do without any of `hashes`.
fn uses_of(store: &Store, name: &PartitionName, state: &State, hashes: &BTreeSet<Hash>) -> Result<Vec<VersionUse>> {
    let (mut uses, pages) = (BTreeMap::new(), Salvage(store));
    let mut note = |path: &NodePath, version: Option<Version>, role| {
        if let Some(Version { hash, .. }) = version.filter(|version| hashes.contains(&version.hash)) {
            let found = VersionUse { partition: name.clone(), path: path.clone(), hash, role };
            uses.entry((path.clone(), hash)).or_insert(found);
        }
    };
    for node in state.nodes_from("", &pages) {
        node.map(|(path, version)| note(&path, Some(version), "the current node"))?;
    }
    let bases = state.local.iter().map(|(path, change)| (path, &change.base)).chain(&state.system);
    bases.for_each(|(path, base)| note(path, *base, "the base of a change"));
    for node in state.manifest().entries_from("", &pages) {
        node.map(|(path, version)| note(&path, Some(version), "upstream's version"))?;
    }
    Ok(uses.into_values().collect())
}

fn refuse(uses: impl IntoIterator<Item = Result<Vec<VersionUse>>>) -> Result<()> {
    let uses = uses.into_iter().collect::<Result<Vec<_>>>()?.concat();
    if uses.is_empty() { Ok(()) } else { Err(Error::InUse(uses)) }
}
