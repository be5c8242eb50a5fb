//! What must hold after a run, after each step, and over the whole history.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use truemark::{Condition, Error, FailedNode, Hash, NodePath, Outcome, Point, Preserved, Report, VerifyOptions, View};

use super::{
    node::Node,
    rules::{Changes, Options, Undone},
    step::Sync,
    world::{Before, NAME, World},
};

impl World<'_> {
    /// Runs the model, and compares the report with it.
    pub fn expect_sync(&mut self, sync: Sync, report: &Report, before: Before) -> Result<()> {
        let listing = self.upstream.found().map(|found| self.model.listing_of(found));
        let is_as_reported = self.fingerprint.as_ref().is_some_and(|(_, last)| Some(last) == listing.as_ref());
        let approved = sync == Sync::Approve && is_as_reported;
        let options = Options { reconcile: sync == Sync::Reconcile, force: sync == Sync::Force, approved };
        self.check_offers(sync)?;
        let mut model = self.model.clone();
        let run = model.run(listing.clone(), options);

        ensure!(report.outcome == run.outcome, "the run should have been {:?}: {report:?}", run.outcome);
        let paths = &report.paths;
        let [written, pruned, merged, settled, discarded] =
            [&paths.written, &paths.pruned, &paths.merged, &paths.settled, &paths.discarded].map(|paths| set_of(paths));
        let changes = Changes { written, pruned, merged, settled, discarded, ..Changes::default() };
        ensure!(changes == run.changes, "the run should have made {:?}, and made {changes:?}", run.changes);
        ensure!(report.converged == model.is_converged(), "the report is wrong about converging: {report:?}");
        if let Some((undone, listing)) = model.undone.as_ref().zip(listing) {
            let counts = (report.preserved, report.failed, report.prune_refused);
            check_undone(undone, counts, &paths.preserved, &paths.failed, &paths.unpruned).context("in the report")?;
            let fingerprint = report.fingerprint.context("the report has no fingerprint")?;
            let is_same = self.fingerprint.as_ref().is_some_and(|(last, _)| *last == fingerprint);
            ensure!(is_same == is_as_reported, "the fingerprint does not follow the content");
            self.fingerprint = Some((fingerprint, listing));
        }

        let (after, revision) = (self.now()?, self.upstream.revision());
        let appended = after.seq - before.seq;
        if sync == Sync::DryRun {
            ensure!(appended == 0, "a dry run appended {appended} events");
            return Ok(());
        }
        let is_new_revision = revision != self.revision;
        ensure!(!run.repeats || appended <= u64::from(is_new_revision), "the same finding appended {appended} events");
        ensure!(run.outcome != Outcome::Skipped || after.bodies_read == before.bodies_read, "a skip read nodes");
        self.authored
            .extend(changes.merged.iter().filter_map(|path| Some((after.seq, path.clone(), model.held(path)?))));
        (self.model, self.revision) = (model, revision);
        self.count_run(report);
        Ok(())
    }

    fn count_run(&mut self, report: &Report) {
        self.count(format!("runs {:?}", report.outcome).to_lowercase(), 1);
        self.count("prunes refused", usize::from(report.prune_refused == Some(true)));
        self.count("nodes failed", report.paths.failed.len());
        self.count("nodes merged", report.paths.merged.len());
        self.count("nodes discarded", report.paths.discarded.len());
        report.paths.preserved.iter().for_each(|node| self.count(format!("nodes preserved: {}", node.reason), 1));
    }

    /// A node that was refused for its content is not offered again.
    fn check_offers(&self, sync: Sync) -> Result<()> {
        let is_remembered = self.model.refusals_stand && !matches!(sync, Sync::Reconcile | Sync::Force);
        for (path, bytes) in self.offered.lock().iter().filter(|_| is_remembered) {
            let was_refused = self.model.refused.get(path).is_some_and(|node| node.bytes() == *bytes);
            ensure!(!was_refused, "`{path}` was offered to the validator again");
        }
        Ok(())
    }

    /// The partition, its replay and its marker are as the model has them. `sample` picks one write from history.
    pub async fn check(&self, sample: usize) -> Result<()> {
        let (model, live) = (&self.model, self.supervisor.view(NAME)?);
        let nodes = nodes_in(&live)?;
        let paths: Vec<_> = nodes.iter().map(|node| node.path.as_str()).collect();
        ensure!(paths.iter().eq(model.files.keys()), "it holds {paths:?}, and should hold {:?}", model.files);
        for (node, (path, expected)) in nodes.iter().zip(&model.files) {
            let bytes = expected.bytes();
            ensure!((node.kind, node.hash) == (expected.kind(), Hash::of(&bytes)), "`{path}` should be {expected:?}");
            ensure!(node.local == model.local.contains_key(path), "`{path}` has the wrong owner");
            ensure!(*live.read_node(node)? == *bytes, "`{path}` reads as other bytes");
        }
        let replayed = self.supervisor.view_at(NAME, Point::Seq(live.seq())).await?;
        ensure!(nodes_in(&replayed)? == nodes, "the replay differs from the live state");

        let status = self.supervisor.status(NAME).await?;
        ensure!((status.state == Condition::Converged) == model.is_converged(), "it is wrongly {}", status.state);
        ensure!(status.settings == model.settings && set_of(&status.claims) == model.claims, "{status:?} is wrong");
        ensure!(status.local == model.local.len() as u64, "it counts {} local changes", status.local);
        ensure!(status.marker.is_some() == model.undone.is_some(), "it has the marker {:?}", status.marker);
        if let Some((marker, undone)) = status.marker.zip(model.undone.as_ref()) {
            let (verdict, paths) = (marker.verdict, status.paths);
            let counts = (verdict.preserved, verdict.failed, verdict.prune_refused);
            check_undone(undone, counts, &paths.preserved, &paths.failed, &paths.unpruned).context("in the marker")?;
        }
        match sample.checked_rem(self.authored.len()) {
            Some(sample) => self.check_kept(&self.authored[sample]).await,
            None => Ok(()),
        }
    }

    async fn check_kept(&self, (seq, path, node): &(u64, String, Node)) -> Result<()> {
        match self.supervisor.view_at(NAME, Point::Seq(*seq)).await?.read(path) {
            Err(Error::Freed { .. }) if self.trimmed && self.model.shipped_content.contains(&node.fields) => {}
            read => ensure!(read.as_deref().ok() == Some(&node.bytes()), "`{path}` of event {seq} is lost: {read:?}"),
        }
        Ok(())
    }

    /// Every write of a person can still be read, and a replay from the first event finds nothing false.
    pub async fn audit(&self) -> Result<()> {
        for write in &self.authored {
            self.check_kept(write).await?;
        }
        let problems = self.supervisor.verify(&[NAME], VerifyOptions::default()).await?.remove(0).problems;
        ensure!(problems.is_empty(), "verify found {problems:?}");
        Ok(())
    }
}

fn nodes_in(view: &View) -> truemark::Result<Vec<truemark::Node>> {
    view.list("").collect()
}

fn set_of(paths: &[NodePath]) -> BTreeSet<String> {
    paths.iter().map(ToString::to_string).collect()
}

fn check_undone(
    expected: &Undone,
    counts: (Option<u64>, Option<u64>, Option<bool>),
    preserved: &[Preserved],
    failed: &[FailedNode],
    unpruned: &[NodePath],
) -> Result<()> {
    let with_known_reason = |node: &Preserved| {
        let is_known = expected.preserved.get(node.path.as_str()) != Some(&None);
        (node.path.to_string(), is_known.then_some(node.reason))
    };
    let named = Undone {
        preserved: preserved.iter().map(with_known_reason).collect(),
        failed: failed.iter().map(|node| node.path.clone()).collect(),
        unpruned: set_of(unpruned),
        prune_refused: counts.2.context("it does not say whether the prune was refused")?,
    };
    ensure!(named == *expected, "expected {expected:?}, found {named:?}");
    ensure!((counts.0, counts.1) == (Some(preserved.len() as u64), Some(failed.len() as u64)), "it counts {counts:?}");
    Ok(())
}
