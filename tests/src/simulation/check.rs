//! What must hold of each answer, after each step, and over the whole history.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use truemark::{
    Committed, Condition, Error, FailedNode, NodePath, Outcome, Point, Preserved, PushReport, Report, Resolution,
    VerifyOptions, View, source::Outgoing,
};

use super::{
    guard::Approval,
    model::{Model, Undone},
    node::Node,
    rules::{Changes, Options, Run},
    step::{Edit, Sync, Who, Write},
    world::{Before, NAME, World},
};

impl World<'_> {
    /// Makes the edit in the model, and compares the answer with it.
    pub fn expect_edit(
        &mut self,
        edit: &Edit,
        who: Who,
        answer: truemark::Result<Option<Committed>>,
        [before, after]: [Before; 2],
    ) -> Result<()> {
        let (code, appended) = (answer.as_ref().err().map(Error::code), after.seq - before.seq);
        let expected = self.model.edit(edit, who, code == Some("would_undo"));
        ensure!(code == expected.err(), "expected {expected:?}, got {answer:?}");
        ensure!(appended == expected.unwrap_or(0) as u64, "it appended {appended} events");
        self.count(code.map_or("edits".into(), |code| format!("edits refused: {code}")), 1);
        let paths = match (edit, answer) {
            (Edit::Changeset(writes), Ok(Some(Committed { written, .. }))) => {
                self.count("writes merged with their base", written.iter().filter(|written| written.merged).count());
                self.count("moves", writes.iter().filter(|write| matches!(write, Write::Move(..))).count());
                written.iter().filter(|_| who != Who::System).map(|written| written.path.to_string()).collect()
            }
            (Edit::Resolve(path, Resolution::Merge), Ok(_)) => vec![path.clone()],
            _ => Vec::new(),
        };
        self.note_authored(&paths, after.seq);
        Ok(())
    }

    fn note_authored<'a>(&mut self, paths: impl IntoIterator<Item = &'a String>, seq: u64) {
        self.authored.extend(paths.into_iter().filter_map(|path| Some((seq, path.clone(), self.model.held(path)?))));
    }

    /// Runs the model, and compares the report with it.
    pub fn expect_sync(&mut self, sync: Sync, report: &Report, before: Before) -> Result<()> {
        let approval = match sync {
            Sync::ApproveCode => self.code.clone().map(|(_, nodes)| Approval::Nodes(nodes)),
            Sync::ApproveFingerprint => self.fingerprint.clone().map(|(_, listing)| Approval::Content(listing)),
            _ => None,
        };
        let options = Options { reconcile: sync == Sync::Reconcile, force: sync == Sync::Force, approval };
        self.check_offers(sync)?;
        let mut model = self.model.clone();
        let run = model.run(self.host.upstream.head(), &options);
        self.expect_report(report, &run, &model)?;

        let after = self.now()?;
        let appended = after.seq - before.seq;
        if sync == Sync::DryRun || run.stale_approval {
            self.count("stale approvals", run.stale_approval.into());
            ensure!(appended == 0, "a run that may only report appended {appended} events");
            return Ok(());
        }
        let is_new_revision = model.revision != self.model.revision;
        ensure!(!run.repeats || appended <= u64::from(is_new_revision), "the same finding appended {appended} events");
        ensure!(run.outcome != Outcome::Skipped || after.bodies_read == before.bodies_read, "a skip read nodes");
        self.model = model;
        self.note_authored(&run.changes.merged, after.seq);
        self.count("prunes approved", usize::from(options.approval.is_some() && report.pruned > 0));
        self.count_recalled(&run);
        self.count_run(report);
        Ok(())
    }

    /// `model` is the model after `run`.
    fn expect_report(&mut self, report: &Report, run: &Run, model: &Model) -> Result<()> {
        ensure!(report.outcome == run.outcome, "the run should have been {:?}: {report:?}", run.outcome);
        ensure!(report.stale_approval == run.stale_approval, "the report is wrong about the approval: {report:?}");
        let paths = &report.paths;
        let [written, pruned, merged, settled, discarded] =
            [&paths.written, &paths.pruned, &paths.merged, &paths.settled, &paths.discarded].map(|paths| set_of(paths));
        let moved = paths.moved.iter().map(|moved| (moved.from.to_string(), moved.to.to_string())).collect();
        let changes = Changes { written, pruned, merged, moved, settled, discarded, ..Changes::default() };
        ensure!(changes == run.changes, "the run should have made {:?}, and made {changes:?}", run.changes);
        ensure!(report.converged == model.is_converged(), "the report is wrong about converging: {report:?}");
        let findings = model.undone.as_ref().zip(model.listing.as_ref());
        let Some((undone, listing)) = findings.filter(|_| run.outcome != Outcome::Failed) else { return Ok(()) };
        let counts = (report.preserved, report.failed, report.prune_refused);
        check_undone(undone, counts, &paths.preserved, &paths.failed, &paths.unpruned).context("in the report")?;
        let fingerprint = report.fingerprint.context("the report has no fingerprint")?;
        if let Some((last, content)) = self.fingerprint.replace((fingerprint, listing.clone())) {
            ensure!((last == fingerprint) == (content == *listing), "the fingerprint does not follow the content");
        }
        self.code = report.approval.map(|code| (code, undone.unpruned.clone())).or(self.code.take());
        Ok(())
    }

    /// The source was given these changes, each on its base and with the names of all who wrote it.
    pub fn check_outgoing(&self, expected: &BTreeSet<String>, given: &[Outgoing]) -> Result<()> {
        ensure!(
            given.iter().map(|it| it.path.as_str()).eq(expected),
            "it should send {expected:?}, and sent {given:?}"
        );
        for (path, change) in expected.iter().zip(given) {
            let local = &self.model.local[path];
            let versions = [self.model.held(path), local.base].map(|node| node.as_ref().map(Node::version));
            ensure!([change.version, change.base] == versions, "{change:?} should be on {:?}", local.base);
            let origin = self.model.unpushed_move(path).map(String::as_str);
            ensure!(change.moved_from.as_deref() == origin, "{change:?} should be moved from {origin:?}");
            let writers: Vec<_> = local.writers.iter().map(|writer| writer.author()).collect();
            ensure!(change.writers == writers, "{change:?} should credit {writers:?}");
        }
        Ok(())
    }

    /// `run` is the last one of the push, and the model has taken it.
    pub fn expect_push(
        &mut self,
        report: &PushReport,
        run: &Run,
        sent: &BTreeSet<String>,
        held_back: &BTreeSet<String>,
    ) -> Result<()> {
        ensure!(set_of(&report.sent) == *sent, "it should report {sent:?} as sent: {report:?}");
        let named: BTreeSet<_> = report.held_back.iter().map(|node| node.path.clone()).collect();
        ensure!(named == *held_back, "it should hold back {held_back:?}: {report:?}");
        self.count("changes pushed", sent.len());
        self.expect_report(&report.sync, run, &self.model.clone())
    }

    pub fn count_recalled(&mut self, run: &Run) {
        self.count("deletes that stood again", run.recalled.deletes_restored);
        self.count("dropped pushes restored", run.recalled.pushes_restored);
    }

    fn count_run(&mut self, report: &Report) {
        self.count(format!("runs {:?}", report.outcome).to_lowercase(), 1);
        self.count("prunes refused", usize::from(report.prune_refused == Some(true)));
        self.count("slow drains stopped", report.reason.iter().filter(|why| why.contains("in recent runs")).count());
        let details = report.paths.preserved.iter().filter_map(|node| node.detail.as_deref());
        self.count("conflicts that followed a move", details.filter(|why| why.contains("moved from")).count());
        self.count("nodes failed", report.paths.failed.len());
        self.count("changes that followed a move", report.paths.moved.len());
        self.count("nodes merged", report.paths.merged.len());
        self.count("nodes discarded", report.paths.discarded.len());
        report.paths.preserved.iter().for_each(|node| self.count(format!("nodes preserved: {}", node.reason), 1));
    }

    /// A node that was refused for its content is not offered again.
    fn check_offers(&self, sync: Sync) -> Result<()> {
        let is_remembered = self.model.refusals_stand && !matches!(sync, Sync::Reconcile | Sync::Force);
        for (path, bytes) in self.host.offered.lock().iter().filter(|_| is_remembered) {
            let was_refused = self.model.refused.get(path).is_some_and(|node| node.bytes() == *bytes);
            ensure!(!was_refused, "`{path}` was offered to the validator again");
        }
        Ok(())
    }

    /// The partition, its replay, its marker and the subscribers' copies are as the model has them. `sample` picks one
    /// write from history.
    pub async fn check(&mut self, sample: usize) -> Result<()> {
        if sample.is_multiple_of(31) {
            self.latecomer.leap(&self.supervisor, NAME).await?;
        }
        let (model, live) = (&self.model, self.supervisor.view(NAME)?);
        let nodes = nodes_in(&live)?;
        let paths: Vec<_> = nodes.iter().map(|node| node.path.as_str()).collect();
        ensure!(paths.iter().eq(model.files.keys()), "it holds {paths:?}, and should hold {:?}", model.files);
        for (node, (path, expected)) in nodes.iter().zip(&model.files) {
            ensure!(node.version() == expected.version(), "`{path}` should be {expected:?}");
            ensure!(node.local == model.local.contains_key(path), "`{path}` has the wrong owner");
            ensure!(*live.read_node(node)? == *expected.bytes(), "`{path}` reads as other bytes");
        }
        let versions = nodes.iter().map(|node| (node.path.to_string(), node.version())).collect();
        ensure!(self.subscriber.files == versions, "the subscriber missed a change");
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
