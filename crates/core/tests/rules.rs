//! The planner and the fold. Each test reads as past events, a command, and its outcome.

use jiff::{SignedDuration, Timestamp};
use truemark_core::{
    Author, Content, Event, FailureKind, Gap, GapKind, Guard, Hash, Kind, Marker, Measured, NodePath, Plan, Policy,
    PreserveReason::{self, Added, Conflict, Deleted, Edited},
    PruneMode, Reading, Record, Rulings, Scratch, Settings, State, StoredBodies, Tree, Upstream, Version,
    decide::{self, Expect, Refusal},
    plan, recall, survey,
};

/// A partition's past, as the fold of its events.
struct Given {
    state: State,
    pages: Scratch<'static>,
    now: Timestamp,
}

fn path(text: &str) -> NodePath {
    text.parse().unwrap()
}

fn version(text: &str) -> Version {
    Content::of(text.as_bytes()).as_kind(Kind::File)
}

fn ada() -> Author {
    Author::person("ada")
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:03}=file")).collect()
}

impl Given {
    /// A partition whose first run imported these nodes, each written as `path=text`.
    fn imported(nodes: &[impl AsRef<str>]) -> Self {
        let given = Self { state: State::default(), pages: Scratch::default(), now: Timestamp::UNIX_EPOCH };
        given.configured(Settings::new("/source")).ran(nodes)
    }

    fn happened(mut self, event: Event) -> Self {
        self.state.apply(&Record { seq: self.state.seq + 1, at: self.now, prev: Hash([0; 32]), event, commit: None });
        self
    }

    fn configured(self, settings: Settings) -> Self {
        self.happened(Event::Configured { settings: settings.into() })
    }

    fn wrote(self, author: Author, at: &str, text: &str) -> Self {
        let event = decide::write(&self.state, &path(at), version(text), &author, Expect::Any, &self.pages);
        self.happened(event.unwrap())
    }

    fn deleted(self, at: &str) -> Self {
        let event = decide::delete(&self.state, &path(at), &ada(), Expect::Any, &self.pages);
        self.happened(event.unwrap())
    }

    fn waited(self, minutes: i64) -> Self {
        Self { now: self.now + SignedDuration::from_mins(minutes), ..self }
    }

    fn ran(self, nodes: &[impl AsRef<str>]) -> Self {
        self.run(nodes, &[]).1
    }

    fn when_upstream_has(self, nodes: &[impl AsRef<str>]) -> Plan {
        self.run(nodes, &[]).0
    }

    fn run(mut self, nodes: &[impl AsRef<str>], gaps: &[Gap]) -> (Plan, Self) {
        let nodes = nodes.iter().map(|node| node.as_ref().split_once('=').unwrap());
        let manifest = Tree::of(nodes.map(|(at, text)| (path(at), version(text))), &self.pages).unwrap();
        let fingerprint = Upstream::fingerprint_of(manifest, gaps);
        let upstream =
            Upstream { manifest, fingerprint, revision: None, cursor: None, gaps: None, retired: Tree::default() };
        let bodies = StoredBodies { has: &|_| true, read: &|_| None };
        let recalled = recall(&self.state, Reading { upstream: &upstream, gaps, dropped: &[] }, bodies, &self.pages);
        self = recalled.unwrap().into_iter().fold(self, Self::happened);

        let survey = survey(&self.state, manifest, gaps, &self.pages).unwrap();
        let guard = Guard::MaxShrink { percent: 50, recent_loss: self.state.recent_loss(self.now) };
        let prune = self.state.settings.as_ref().unwrap().prune;
        let plan = plan(&survey, &Policy { prune, guard, force: false, rulings: &Rulings::default() });
        let mut events = plan.events(&survey, None, None, &self.pages).unwrap();
        let measured = Measured { upstream, undone: None, retained: 0, reason: None, approval: None, validator: None };
        let (fingerprint, measured) = (fingerprint.to_string(), Some(measured.into()));
        events.push(Event::MarkerWritten(Marker { fingerprint, verdict: plan.verdict(), measured }));
        (plan, events.into_iter().fold(self, Self::happened))
    }

    fn may_skip(&self) -> bool {
        self.state.may_skip(self.state.upstream.as_ref().unwrap().fingerprint)
    }
}

fn preserved(plan: &Plan) -> Vec<(&str, PreserveReason)> {
    plan.undone.preserved.iter().map(|kept| (kept.path.as_str(), kept.reason)).collect()
}

#[test]
fn upstreams_changes_are_written_and_its_deletes_are_pruned() {
    let plan = Given::imported(&["a=1", "b=1", "c=1"]).when_upstream_has(&["a=2", "c=1", "d=1"]);
    assert!(plan.written == ["a", "d"] && plan.pruned == ["b"] && plan.verdict().converged());
}

#[test]
fn a_persons_add_edit_and_delete_are_preserved() {
    let given = Given::imported(&["a=1", "b=1"]).wrote(ada(), "a", "mine").deleted("b").wrote(ada(), "c", "mine");
    assert_eq!(preserved(&given.when_upstream_has(&["a=1", "b=1"])), [("a", Edited), ("b", Deleted), ("c", Added)]);
}

#[test]
fn a_conflict_stays_a_conflict_on_later_runs() {
    let given = Given::imported(&["a=1"]).wrote(ada(), "a", "mine").ran(&["a=2"]);
    assert_eq!(preserved(&given.when_upstream_has(&["a=2"])), [("a", Conflict)]);
}

#[test]
fn a_change_is_settled_once_upstream_has_the_same_bytes() {
    let plan = Given::imported(&["a=1"]).wrote(ada(), "a", "mine").when_upstream_has(&["a=mine"]);
    assert!(plan.settled == ["a"] && plan.verdict().converged());
}

#[test]
fn the_systems_nodes_are_the_imports_but_its_write_on_a_persons_change_ends_nothing() {
    let given = Given::imported(&["a=1"]).wrote(Author::System, "s", "1").wrote(ada(), "p", "1").wrote(
        Author::System,
        "p",
        "2",
    );
    let delete = decide::delete(&given.state, &path("p"), &Author::System, Expect::Any, &given.pages);
    assert!(matches!(delete, Err(Refusal::Protected { .. })));
    assert_eq!(given.state.local["p"].writers, [ada(), Author::System]);
    let plan = given.when_upstream_has(&["a=1"]);
    assert!(plan.pruned == ["s"] && preserved(&plan) == [("p", Added)]);
}

#[test]
fn a_claimed_path_is_untouched_and_not_counted() {
    let given = Given::imported(&["d/a=1", "d/b=1"]).happened(Event::Claimed { path: path("d"), author: ada() });
    let plan = given.wrote(ada(), "d/a", "mine").when_upstream_has(&["d/a=2"]);
    assert!(plan.written.is_empty() && plan.pruned.is_empty() && plan.verdict().converged());
}

#[test]
fn a_prune_mode_of_never_retains_and_still_converges() {
    let given =
        Given::imported(&["a=1", "b=1"]).configured(Settings { prune: PruneMode::Never, ..Settings::new("/source") });
    let plan = given.when_upstream_has(&["a=1"]);
    assert!(plan.retained == 1 && plan.verdict().converged());
}

#[test]
fn after_an_incomplete_listing_nothing_is_pruned_and_nothing_can_be_approved() {
    let gap = Gap { path: "d".into(), kind: GapKind::Unlisted, reason: "denied".into(), retry: None };
    let (plan, _) = Given::imported(&["a=1", "b=1", "d/x=1"]).run(&["a=2"], &[gap]);
    assert!(plan.written == ["a"] && plan.undone.unpruned == ["b"] && plan.approval.is_none());
}

#[test]
fn a_node_that_the_source_now_leaves_out_goes_only_by_approval() {
    let gap = Gap { path: "build".into(), kind: GapKind::Ignored, reason: "ignored".into(), retry: None };
    let (plan, _) = Given::imported(&["a=1", "build/x=1"]).run(&["a=1"], &[gap]);
    assert!(plan.undone.unpruned == ["build/x"] && plan.approval.is_some());
}

#[test]
fn a_net_loss_of_more_than_half_and_at_least_ten_is_refused() {
    for (before, after, is_refused) in [(40, 20, false), (40, 19, true), (10, 1, false), (11, 1, true), (1, 0, true)] {
        let plan = Given::imported(&numbered(before)).when_upstream_has(&numbered(after));
        assert_eq!(plan.refusal.is_some(), is_refused, "from {before} to {after}");
    }
}

#[test]
fn losses_within_an_hour_count_together() {
    for (minutes, is_refused) in [(59, true), (61, false)] {
        let plan = Given::imported(&numbered(40)).ran(&numbered(25)).waited(minutes).when_upstream_has(&numbered(15));
        assert_eq!(plan.refusal.is_some(), is_refused);
    }
}

#[test]
fn a_delete_that_absence_settled_stands_again_only_for_the_same_bytes() {
    let given = || Given::imported(&["a=1", "b=1"]).deleted("b").ran(&["a=1"]);
    assert_eq!(preserved(&given().when_upstream_has(&["a=1", "b=1"])), [("b", Deleted)]);
    assert_eq!(given().when_upstream_has(&["a=1", "b=2"]).written, ["b"]);
}

#[test]
fn a_delete_stands_again_although_an_earlier_edit_of_the_node_was_offered() {
    let offered = Event::ChangesOffered { changes: vec![(path("b"), Some(version("2")))] };
    let given = Given::imported(&["a=1", "b=1"]).wrote(ada(), "b", "2").happened(offered).deleted("b").ran(&["a=1"]);
    assert_eq!(preserved(&given.when_upstream_has(&["a=1", "b=1"])), [("b", Deleted)]);
}

#[test]
fn a_write_after_an_offer_is_an_edit_on_what_arrives() {
    let offered = Event::ChangesOffered { changes: vec![(path("a"), Some(version("2")))] };
    let given = Given::imported(&["a=1"]).wrote(ada(), "a", "2").happened(offered).wrote(ada(), "a", "3");
    assert_eq!(preserved(&given.when_upstream_has(&["a=2"])), [("a", Edited)]);
}

#[test]
fn only_the_latest_converged_marker_with_nothing_after_it_licenses_a_skip() {
    let given = || Given::imported(&["a=1"]);
    assert!(given().may_skip());
    assert!(!given().wrote(Author::System, "b", "1").may_skip());
    assert!(!given().configured(Settings { max_shrink: 1, ..Settings::new("/source") }).may_skip());
    assert!(!given().wrote(ada(), "b", "1").ran(&["a=1"]).may_skip());
}

#[test]
fn what_was_withheld_stays_restricted_until_the_same_source_is_read_again() {
    let refusal = Event::RunFailed(truemark_core::Failure {
        code: FailureKind::Unauthorised,
        reason: "no".into(),
        revision: None,
    });
    let elsewhere = Given::imported(&["a=1"]).happened(refusal).configured(Settings::new("/other")).ran(&["b=1"]);
    assert_eq!((elsewhere.state.withheld, elsewhere.state.restrictions.len()), (false, 1));
    assert_eq!(elsewhere.configured(Settings::new("/source")).ran(&["a=1"]).state.restrictions, []);
}
