//! Short ways to say what the tests of several rules look at.

use std::{
    fs,
    path::{Path, PathBuf},
};

use truemark::{PreserveReason, PruneMode, Report, SettingsChange, SyncOptions};
use truemark_tests::{Fixture, Scripted, read_files};

pub const RECONCILE: SyncOptions = SyncOptions { dry_run: false, reconcile: true, force: false, approve: None };
pub const FORCE: SyncOptions = SyncOptions { dry_run: false, reconcile: false, force: true, approve: None };
pub const DRY_RUN: SyncOptions = SyncOptions { dry_run: true, reconcile: false, force: false, approve: None };

pub fn approve(report: &Report) -> SyncOptions {
    SyncOptions { approve: report.fingerprint, ..SyncOptions::default() }
}

pub fn preserved(report: &Report) -> Vec<(&str, PreserveReason)> {
    report.paths.preserved.iter().map(|preserved| (preserved.path.as_str(), preserved.reason)).collect()
}

pub fn failed(report: &Report) -> Vec<&str> {
    report.paths.failed.iter().map(|failed| failed.path.as_str()).collect()
}

pub fn prune(mode: PruneMode) -> SettingsChange {
    SettingsChange { prune: Some(mode), ..SettingsChange::default() }
}

pub fn exclude(glob: &str) -> SettingsChange {
    SettingsChange { exclude: Some(vec![glob.into()]), ..SettingsChange::default() }
}

/// Ships exactly `count` files whose names start with `prefix`.
pub fn ship_numbered(source: &Scripted, prefix: &str, count: usize) {
    source.ship(&[]);
    (0..count).for_each(|number| source.write(&format!("{prefix}{number:03}"), format!("file {number}")));
}

pub fn packs(store: &Path) -> Vec<PathBuf> {
    fs::read_dir(store.join("packs")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Flips one byte of `body`, which must be too short to have been compressed.
pub fn flip_a_byte_of(body: &str, store: &Path) {
    assert_eq!(packs(store).iter().filter(|pack| flip_in(pack, body)).count(), 1);
}

/// Flips the first byte of `text` in `file`, and tells whether it was there.
pub fn flip_in(file: &Path, text: &str) -> bool {
    let mut bytes = fs::read(file).unwrap();
    let found = bytes.windows(text.len()).position(|window| window == text.as_bytes());
    found.inspect(|at| bytes[*at] ^= 1).inspect(|_| fs::write(file, &bytes).unwrap()).is_some()
}

/// Whether a pack holds `text`, which must be too short to have been compressed.
pub fn store_has(store: &Fixture, text: &str) -> bool {
    let has = |(_, bytes): &(_, Vec<u8>)| bytes.windows(text.len()).any(|found| found == text.as_bytes());
    read_files(&store.store().join("packs")).values().any(has)
}
