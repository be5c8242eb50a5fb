//! Reading and freeing a partition's content.

use std::collections::HashSet;

use tokio_postgres::{Row, types::Type};
use truemark_core::{Hash, PartitionName};

use crate::{
    Bundle, Session,
    bundle::contents_in,
    error::Result,
    link::{PATIENT, Parameter},
};

const BUNDLES: &str = "SELECT part, listing, bytes FROM truemark_content WHERE partition = $1";
const IN_ORDER: &str = "ORDER BY seq, bundle, part";
const ONE_BUNDLE: &str = "partition = $1 AND seq = $2 AND bundle = $3";

/// What one bundle holds.
struct Listing {
    seq: i64,
    bundle: i64,
    hashes: Vec<Hash>,
}

fn bundle_in(row: &Row) -> Result<Bundle> {
    Ok(Bundle { part: row.try_get(0)?, listing: row.try_get(1)?, bytes: row.try_get(2)? })
}

impl Session<'_> {
    /// All content that was written after event `after`.
    ///
    /// It has no upper end, because a sweep keeps only the newest copy of a body, which may be in a later commit.
    pub fn content_after(
        &self,
        name: &PartitionName,
        after: u64,
    ) -> Result<impl Iterator<Item = Result<Bundle>> + use<'_>> {
        let query = format!("{BUNDLES} AND seq > $2 {IN_ORDER}");
        let rows = self.link().rows(&query, &[(&name.as_str(), Type::TEXT), (&(after as i64), Type::INT8)])?;
        Ok(rows.map(|row| bundle_in(&row?)))
    }

    /// The bundles that have any of `wanted`.
    pub fn content_with(
        &self,
        name: &PartitionName,
        wanted: &HashSet<Hash>,
    ) -> Result<impl Iterator<Item = Result<Bundle>> + use<'_>> {
        let listings = self.listings(name)?.into_iter();
        let useful = listings.filter(|listing| listing.hashes.iter().any(|hash| wanted.contains(hash)));
        let bundles: Vec<_> = useful.map(|listing| listing.bundle).collect();
        let query = format!("{BUNDLES} AND bundle = ANY($2) {IN_ORDER}");
        let rows = self.link().rows(&query, &[(&name.as_str(), Type::TEXT), (&bundles, Type::INT8_ARRAY)])?;
        Ok(rows.map(|row| bundle_in(&row?)))
    }

    /// The hashes of all of the partition's content.
    pub fn stock(&self, name: &PartitionName) -> Result<HashSet<Hash>> {
        Ok(self.listings(name)?.into_iter().flat_map(|listing| listing.hashes).collect())
    }

    /// Frees all that was written up to event `seq` but one copy of each of `needed`, which is what the log needed then.
    ///
    /// It shuts no commit out. A later one either brings its own copy of a body or relies on `needed`.
    pub fn sweep(&self, name: &PartitionName, seq: u64, mut needed: HashSet<Hash>) -> Result<()> {
        // Newest first: a sweep at an earlier event may take an older copy for garbage.
        self.retain(name, seq, |hash| needed.remove(hash))
    }

    /// Frees every copy of `damaged` that was written up to event `seq`.
    pub fn discard(&self, name: &PartitionName, seq: u64, damaged: &HashSet<Hash>) -> Result<()> {
        self.retain(name, seq, |hash| !damaged.contains(hash))
    }

    /// Asks `keeps` about each body that was written up to event `seq`, from the newest back.
    fn retain(&self, name: &PartitionName, seq: u64, mut keeps: impl FnMut(&Hash) -> bool) -> Result<()> {
        for listing in self.listings(name)?.iter().rev().filter(|listing| listing.seq as u64 <= seq) {
            let kept: HashSet<_> = listing.hashes.iter().copied().filter(&mut keeps).collect();
            if kept.len() < listing.hashes.len() {
                self.thin(name, listing, &kept)?;
            }
        }
        Ok(())
    }

    fn thin(&self, name: &PartitionName, listing: &Listing, kept: &HashSet<Hash>) -> Result<()> {
        let (link, name) = (self.link(), name.as_str());
        let key: [Parameter<'_>; 3] = [(&name, Type::TEXT), (&listing.seq, Type::INT8), (&listing.bundle, Type::INT8)];
        if kept.is_empty() {
            return link.query(PATIENT, &format!("DELETE FROM truemark_content WHERE {ONE_BUNDLE}"), &key).map(drop);
        }
        // The row is held, so that this does not put back what another sweep takes out meanwhile.
        link.run(PATIENT, "BEGIN")?;
        let rewrite = || {
            for row in link.query(PATIENT, &format!("{BUNDLES} AND {ONE_BUNDLE} FOR UPDATE"), &key)? {
                let thinned = bundle_in(&row)?.only(kept);
                let values: [Parameter<'_>; 2] = [(&thinned.listing, Type::BYTEA), (&thinned.bytes, Type::BYTEA)];
                let update = format!("UPDATE truemark_content SET listing = $4, bytes = $5 WHERE {ONE_BUNDLE}");
                link.query(PATIENT, &update, &[&key[..], &values].concat())?;
            }
            link.run(PATIENT, "COMMIT")
        };
        rewrite().inspect_err(|_| link.abandon())
    }

    fn listings(&self, name: &PartitionName) -> Result<Vec<Listing>> {
        let query =
            format!("SELECT seq, bundle, listing FROM truemark_content WHERE partition = $1 AND part = 0 {IN_ORDER}");
        let listing_in = |row: Result<Row>| {
            let row = row?;
            let hashes = contents_in(row.try_get(2)?).map(|content| content.hash).collect();
            Ok(Listing { seq: row.try_get(0)?, bundle: row.try_get(1)?, hashes })
        };
        self.link().rows(&query, &[(&name.as_str(), Type::TEXT)])?.map(listing_in).collect()
    }
}
