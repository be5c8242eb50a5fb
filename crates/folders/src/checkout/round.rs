//! One exchange between a checkout and its partition: read the news, find the edits, commit them, and update the rest.

use std::{collections::BTreeSet, fs::File, path::Path, time::SystemTime};

use truemark::{ErrorCode, FailedNode, Version, text};

use super::{
    bases::Bases,
    commit::{Edits, Outgoing, Planner, describe},
    conflicts,
    guard::{self, Counts},
    options::{CheckoutReport, CommitOptions, EditKind},
    scan::{Finding, Findings, scan},
    state::State,
    update::Updater,
};
use crate::{
    by_folder::ancestors,
    error::{Context, Error, Result},
    partition::Partition,
};

/// How often a commit is planned, when others keep changing its nodes first or saves keep coming late.
const ATTEMPTS: usize = 8;

pub(super) type Paths = BTreeSet<String>;

pub(super) struct Round<'a> {
    pub root: &'a File,
    pub state_dir: &'a Path,
    pub state: &'a mut State,
    pub partition: &'a Partition,
    /// Absent for an update alone.
    pub commit: Option<&'a CommitOptions>,
    /// Whether a file is being written right now. Its edit is left for the round that will follow.
    pub is_in_flux: &'a dyn Fn(&str) -> bool,
}

fn saving() -> String {
    "save the checkout's state".into()
}

impl Round<'_> {
    /// Looks for edits everywhere, or at `scope` and wherever something is known to be unsettled.
    pub fn run(mut self, mut scope: Option<Paths>) -> Result<CheckoutReport> {
        let dry_run = self.commit.is_some_and(|options| options.dry_run);
        let (mut report, mut setbacks) = (CheckoutReport::default(), 0);
        let mut restored = if dry_run { Vec::new() } else { Updater::new(self.root, self.state)?.review()? };
        loop {
            // What was done stays in the report. What was left undone is found again.
            report =
                CheckoutReport { committed: report.committed, updated: report.updated, dry_run, ..Default::default() };
            let limit = self.read_news()?;
            if let Some(scope) = &mut scope {
                let header = &self.state.header;
                let edited_by_others = header.behind.keys().filter(|path| self.state.base(path).is_some());
                scope.extend(restored.iter().chain(header.conflicts.keys()).chain(edited_by_others).cloned());
            }
            let findings = scan(self.root, self.state.entries(), scope.as_ref(), limit);
            let mut edits = self.sort_out(&findings, &mut report, dry_run)?;
            let has_more = match self.commit(&mut edits, &findings, &mut report) {
                Err(error) if error.code() == Some(ErrorCode::PreconditionFailed) && setbacks < ATTEMPTS => {
                    setbacks += 1;
                    continue;
                }
                committed => committed?,
            };
            if dry_run {
                break;
            }
            self.update(&edits, limit, &mut report)?;
            restored = Updater::new(self.root, self.state)?.review()?;
            setbacks += usize::from(!restored.is_empty());
            if !has_more && (restored.is_empty() || setbacks > ATTEMPTS) {
                self.state.save().context(saving)?;
                self.name_stray_conflict_texts(&findings, &mut report);
                break;
            }
        }
        if scope.is_none() && !dry_run {
            Bases::new(self.state_dir, self.partition).remove_unused(self.state).context(saving)?;
        }
        Ok(CheckoutReport { seq: self.state.header.cursor.map_or(0, |cursor| cursor.seq()), ..report })
    }

    /// Learns what the partition has now, and returns its limit on a node's size.
    fn read_news(&mut self) -> Result<u64> {
        let changes = self.partition.changes(self.state.header.cursor, None)?;
        changes.nodes.into_iter().for_each(|(path, version)| self.state.set_theirs(&path, version));
        self.state.header.cursor = Some(changes.position.cursor);
        for (path, ours, sent) in std::mem::take(&mut self.state.header.committing) {
            // A commit that was cut short took effect if the partition has what it sent, or a later edit of that.
            if self.state.theirs(&path) == sent || self.has_arrived(&path, ours)? {
                self.state.set_base(&path, ours);
            }
        }
        Ok(changes.max_node_size)
    }

    /// Whether merging `ours` into the partition's version would add nothing to it.
    fn has_arrived(&self, path: &str, ours: Option<Version>) -> Result<bool> {
        let sides = [self.state.base(path), ours, self.state.theirs(path)];
        let [Some(base), Some(ours), Some(theirs)] = sides else { return Ok(false) };
        if theirs == base || ours.kind != base.kind {
            return Ok(false);
        }
        let bases = Bases::new(self.state_dir, self.partition);
        Ok(match (bases.text(path, base)?, bases.text(path, ours)?, bases.text(path, theirs)?) {
            (Some(base), Some(ours), Some(theirs)) => text::merge(path, &base, &ours, &theirs) == Ok(theirs),
            _ => false,
        })
    }

    /// Returns the edits that the partition does not have. All other findings go into the state or the report.
    fn sort_out(&mut self, findings: &Findings, report: &mut CheckoutReport, dry_run: bool) -> Result<Edits> {
        let mut edits = Edits::new();
        for (path, finding) in findings {
            match finding {
                Finding::Edited(ours) if *ours == self.state.theirs(path) => self.state.set_base(path, *ours),
                Finding::Edited(ours) => drop(edits.insert(path.clone(), *ours)),
                Finding::Restamped(stamp) => self.state.set_stamp(path, *stamp),
                Finding::Ignored => report.ignored.push(path.clone()),
                Finding::Unusable(reason) => report.held_back.push(FailedNode::new(path, reason)),
                Finding::ConflictText => {}
            }
        }
        let is_over = |path: &&String| {
            !dry_run && !edits.contains_key(*path) && !is_unusable(findings, path) && !(self.is_in_flux)(path)
        };
        for path in self.state.header.conflicts.keys().filter(is_over).cloned().collect::<Vec<_>>() {
            conflicts::close(self.root, self.state, &path).context(saving)?;
        }
        Ok(edits)
    }

    /// Commits what can be, and takes that out of `edits`. Tells whether more is waiting for another commit.
    fn commit(&mut self, edits: &mut Edits, findings: &Findings, report: &mut CheckoutReport) -> Result<bool> {
        let Some(options) = self.commit else {
            report.uncommitted = edits.iter().map(|(path, ours)| describe(self.state, path, *ours)).collect();
            return Ok(false);
        };
        let (bases, mut quiet) = (Bases::new(self.state_dir, self.partition), edits.clone());
        quiet.retain(|path, _| !(self.is_in_flux)(path));
        let stray_texts = &conflicts::strays(self.root, self.state, findings);
        let (mut outgoing, has_more) =
            Planner { root: self.root, state: self.state, bases: &bases, stray_texts, options, report }.plan(quiet)?;
        outgoing.retain(|outgoing| !outgoing.outcome.iter().any(|(path, ..)| (self.is_in_flux)(path)));
        let (mut described, mut plain_edits, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for Outgoing { described: one, edit, outcome } in outgoing {
            described.push(one);
            plain_edits.push(edit);
            outcomes.extend(outcome);
        }
        if described.is_empty() || options.dry_run {
            report.committed.extend(described);
            return Ok(false);
        }

        self.state.header.committing = outcomes;
        self.state.save_for_a_crash().context(saving)?;
        match self.partition.commit(&options.author, options.message.as_deref(), plain_edits) {
            Err(refusal) if is_about_the_edits(&refusal) => {
                report.held_back.extend(described.iter().map(|edit| FailedNode::new(&edit.path, refusal.to_string())));
                self.state.header.committing.clear();
                return Ok(false);
            }
            committed => committed?,
        }
        for (path, ours, _) in std::mem::take(&mut self.state.header.committing) {
            self.state.set_base(&path, ours);
            conflicts::close(self.root, self.state, &path).context(saving)?;
            edits.remove(&path);
        }
        let count = |kind| described.iter().filter(|edit| edit.change == kind).count();
        let counts = Counts { tracked: 0, deleted: count(EditKind::Deleted), added: count(EditKind::Added) };
        let earlier = self.state.header.shrinkage;
        // What the person has approved is no longer in doubt.
        self.state.header.shrinkage =
            guard::add_up(earlier, counts, SystemTime::now()).filter(|_| options.approve.is_none());
        report.committed.extend(described);
        self.read_news().map(|_| has_more)
    }

    /// Updates the files that are behind and have no edits.
    fn update(&mut self, edits: &Edits, limit: u64, report: &mut CheckoutReport) -> Result<()> {
        let behind = self.state.header.behind.keys().filter(|path| !edits.contains_key(*path));
        let (tracked, new): (Paths, Paths) = behind.cloned().partition(|path| self.state.base(path).is_some());
        // The commit took time, and has brought news of its own, so these are looked at again.
        let findings = scan(self.root, self.state.entries(), Some(&tracked), limit);
        let is_unedited = |path: &String| matches!(findings.get(path), None | Some(Finding::Restamped(_)));
        let tracked = tracked.into_iter().filter(is_unedited);
        let mut paths: Vec<_> = tracked.chain(new).collect();
        paths.sort_unstable();
        let (updated, failed) = Updater::new(self.root, self.state)?.update(self.partition, &paths)?;
        report.updated.extend(updated);
        report.updated.sort_unstable();
        let not_updated = |(path, reason)| FailedNode::new(path, format!("it could not be updated: {reason}"));
        report.held_back.extend(failed.into_iter().map(not_updated));
        Ok(())
    }

    /// A conflict's text that outlives its conflict has something of the person's in it.
    fn name_stray_conflict_texts(&self, findings: &Findings, report: &mut CheckoutReport) {
        let reason = "it has saved text that is not committed; take what you need from it, and delete it";
        let strays = conflicts::strays(self.root, self.state, findings);
        report.held_back.extend(strays.into_iter().map(|(path, _)| FailedNode::new(path, reason)));
    }
}

fn is_unusable(findings: &Findings, path: &str) -> bool {
    ancestors(path).chain([path]).any(|path| matches!(findings.get(path), Some(Finding::Unusable(_))))
}

/// Whether the partition refused the changeset for what it holds, so that the update can still go ahead.
fn is_about_the_edits(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(ErrorCode::Rejected | ErrorCode::PathClash | ErrorCode::TooLarge | ErrorCode::Protected)
    )
}
