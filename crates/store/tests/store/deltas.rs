//! Versions cost what changed, and erasing one leaves nothing of it and takes nothing from the others.

use std::{
    collections::HashSet,
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use fastrand::Rng;
use tempfile::TempDir;
use truemark_core::{Content, Difference, Event, Hash, Kind, NodePath};
use truemark_store::{CHUNK_BYTES, Patch, Store, StoreError};

use crate::support::{append, files_in, flip, text};

fn packs(dir: &Path) -> Vec<u8> {
    files_in(&dir.join("packs")).iter().flat_map(|pack| fs::read(pack).unwrap()).collect()
}

/// Bytes that do not compress, so that a search of the packs finds them if they are there.
fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
}

/// Stores `count` versions, each of which has a line in place of some bytes of the one before.
fn history(store: &Store, first: Vec<u8>, count: usize) -> Vec<Vec<u8>> {
    let (mut rng, mut predecessor, mut versions) = (Rng::with_seed(1), None, vec![first]);
    loop {
        let mut bytes = versions.last().unwrap().clone();
        predecessor = Some(store.put_after(&bytes, predecessor).unwrap().hash);
        if versions.len() == count {
            append(store, [Event::Removed {}]);
            return versions;
        }
        let start = rng.usize(..bytes.len() - 50);
        bytes.splice(start..start + rng.usize(..50), noise(&mut rng, 40));
        versions.push(bytes);
    }
}

fn keep_only<'a>(store: &Store, bodies: impl IntoIterator<Item = &'a Vec<u8>>) {
    let live: HashSet<_> = bodies.into_iter().map(|body| Hash::of(body)).collect();
    store.collect(|| Ok::<_, StoreError>(live)).unwrap();
}

#[track_caller]
fn assert_reads<'a>(store: &Store, bodies: impl IntoIterator<Item = &'a Vec<u8>>) {
    assert!(bodies.into_iter().all(|body| store.read_once(Hash::of(body)).unwrap() == *body));
}

#[test]
fn small_edits_of_a_large_text_cost_little_whatever_its_size() {
    for (size, edits) in [(20_000, 600), (1_000_000, 40), (5 * CHUNK_BYTES / 2, 20)] {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path(), true).unwrap();
        history(&store, text(1, size), 1);
        let first = packs(dir.path()).len();
        let versions = history(&store, text(1, size), edits);
        let each = (packs(dir.path()).len() - first) / edits;
        assert!(each < 400 * size.div_ceil(CHUNK_BYTES), "{each} bytes for each edit of {size}");
        assert_reads(&store, &versions);
    }
}

#[test]
fn what_is_freed_leaves_no_trace_and_what_stays_does_not_need_it() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..6 {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path(), true).unwrap();
        // Each version has a secret of its own, which the next replaces.
        let (shared, mut predecessor, mut versions) = (noise(&mut rng, 2000), None, Vec::new());
        for _ in 0..40 {
            versions.push([&shared[..1000], &noise(&mut rng, 24), &shared[1000..]].concat());
            predecessor = Some(store.put_after(versions.last().unwrap(), predecessor).unwrap().hash);
        }
        let mut freed = Vec::new();
        while !versions.is_empty() {
            freed.extend(versions.extract_if(.., |_| rng.u8(..3) == 0));
            keep_only(&store, &versions);
            let left = packs(dir.path());
            let is_left = |version: &Vec<u8>| left.windows(16).any(|window| *window == version[1004..1020]);
            assert!(versions.iter().all(is_left) && !freed.iter().any(is_left));
            assert!(!freed.iter().any(|version| store.has(Hash::of(version)).unwrap()));
            assert!(left.len() < 4 * shared.len() + 200 * versions.len());
            assert_reads(&store, &versions);
        }
    }
}

#[test]
fn damage_takes_the_versions_that_depend_on_it_until_it_is_put_again() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path(), true).unwrap();
    history(&store, text(1, 5000), 3);
    let versions = history(&store, text(1, 5000), 4);
    let (pack, end_of_fourth) = (files_in(&dir.path().join("packs")).remove(0), packs(dir.path()).len());
    let versions = [versions, history(&store, text(1, 5000), 20).split_off(4)].concat();
    flip(&pack, 8 * (end_of_fourth - 10));

    // The seventeenth goes back to the first, past the damage.
    let is_lost = |version: &Vec<u8>| store.read_once(Hash::of(version)).is_err_and(|error| error.is_loss());
    assert_eq!(Vec::from_iter((0..20).filter(|position| is_lost(&versions[*position]))), Vec::from_iter(3..16));
    assert!(!store.has(Hash::of(&versions[10])).unwrap());

    // Neither a new version nor a second copy is built on what is lost.
    let next = [&versions[15], &b"more"[..]].concat();
    store.put_after(&next, Some(Hash::of(&versions[15]))).unwrap();
    store.put_after(&versions[10], Some(Hash::of(&versions[9]))).unwrap();
    assert_reads(&store, versions[10..].iter().chain([&next]));
    store.put_after(&versions[3], Some(Hash::of(&versions[4]))).unwrap();
    assert_reads(&store, &versions);
}

#[test]
fn reads_and_puts_go_on_during_collections() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path(), true).unwrap();
    let (versions, is_done) = (history(&store, text(1, 5000), 30), AtomicBool::new(false));
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut drafts = Vec::new();
            while !is_done.load(Ordering::SeqCst) {
                assert_reads(&store, &versions[28..]);
                let body = [&versions[drafts.len() % 30], &drafts.len().to_le_bytes()[..]].concat();
                let predecessor = Hash::of(&versions[drafts.len() % 30]);
                drafts.push((store.draft(&mut &body[..], Some(predecessor)).unwrap().unwrap(), body));
            }
            drafts
        });
        (1..28).for_each(|first_kept| keep_only(&store, &versions[first_kept..]));
        is_done.store(true, Ordering::SeqCst);
        assert_reads(&store, reader.join().unwrap().iter().map(|(_, body)| body));
    });
}

#[test]
fn a_batch_stores_each_body_against_the_one_that_it_replaces_even_if_that_moved() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path(), true).unwrap();
    let old = [text(1, 9000), text(2, 9000), text(3, 2 * CHUNK_BYTES + 9000)];
    old.iter().for_each(|body| drop(history(&store, body.clone(), 1)));
    let (before, batch) = (packs(dir.path()).len(), store.batch(true));
    let new = old.clone().map(|body| [&b"a new first line\n"[..], &body].concat());
    new.iter().for_each(|body| assert_eq!(batch.put(body).unwrap(), Content::of(body)));

    assert!(new.iter().all(|body| batch.read(Hash::of(body)).unwrap() == *body));

    let version = |body: Option<&Vec<u8>>| body.map(|body| Content::of(body).as_kind(Kind::File));
    let changes =
        [("a", Some(0), Some(0)), ("from/b", Some(1), None), ("large", Some(2), Some(2)), ("to/b", None, Some(1))];
    let differences = changes.map(|(path, before, after): (_, Option<usize>, Option<usize>)| Difference {
        path: NodePath::new(path).unwrap(),
        before: version(before.map(|position| &old[position])),
        after: version(after.map(|position| &new[position])),
    });
    batch.finish(&differences).unwrap();
    append(&store, [Event::Removed {}]);
    assert!(packs(dir.path()).len() - before < 1500);
    assert_reads(&store, &new);
}

#[test]
fn a_patch_gives_the_new_version_wherever_the_two_differ_and_other_bytes_never_panic() {
    let (dir, mut rng, mut patches) = (TempDir::new().unwrap(), Rng::with_seed(3), 0);
    let store = Store::open(dir.path(), true).unwrap();
    for seed in 0..300 {
        let [start, end, old, new] = [900, 900, 300, 300].map(|most| rng.usize(..most) * usize::from(rng.u8(..4) > 0));
        let version = |middle| [text(seed, start), middle, text(seed, end)].concat();
        let (old, new) = (version(text(seed, old)), version(text(seed + rng.u64(..2), new)));
        let base = store.put(&old).unwrap().hash;
        let Some(mut patch) = store.patch_of(store.put_after(&new, Some(base)).unwrap().hash).unwrap() else {
            continue;
        };
        assert!(store.apply_patch(&patch).unwrap() == Some(new));
        patches += 1;

        let at = rng.usize(..patch.bytes.len());
        patch.bytes[at] ^= 1 << rng.u8(..8);
        store.apply_patch(&patch).unwrap();
        store.apply_patch(&Patch { base, bytes: patch.bytes[..at].to_vec() }).unwrap();
    }
    assert!(patches > 100, "{patches}");
}

#[test]
fn a_body_that_starts_like_a_zstd_dictionary_is_a_base_like_any_other() {
    for length in [4_000, 400_000] {
        let (dir, mut rng) = (TempDir::new().unwrap(), Rng::with_seed(2));
        let store = Store::open(dir.path(), true).unwrap();
        let old = [&0xEC30_A437_u32.to_le_bytes(), &noise(&mut rng, length)[..]].concat();
        let mut new = old.clone();
        [10, length - 10].into_iter().for_each(|position| new[position] ^= 1);
        store.put_after(&new, Some(store.put(&old).unwrap().hash)).unwrap();
        append(&store, [Event::Removed {}]);
        assert_reads(&store, [&old, &new]);
        assert!(packs(dir.path()).len() < length + 500);
    }
}
