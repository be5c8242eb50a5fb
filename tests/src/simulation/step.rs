//! The steps, and how likely each is.

use fastrand::Rng;
use truemark::{OnConflict, PruneMode, Resolution};

use super::{
    model::Model,
    node::{INVALID, LONG, Node, SMALL_LIMIT},
    rules::VETOED,
    upstream::{Change, Files, Trouble},
};

/// Few enough to meet often. Some are folders of others.
const PATHS: [&str; 12] = ["a", "a/1", "a/2", "a/x", "a/x/1", VETOED, "a.md", "b", "b/1", "b/2.tmp", "c", "d.tmp"];
const FOLDERS: [&str; 4] = ["a", "b", "many", "more"];
pub const SOURCES: [&str; 2] = ["host:one", "host:two"];

#[derive(Clone, Debug)]
pub enum Step {
    Upstream(Change),
    Edit(Edit),
    Sync(Sync),
    /// An edit while the sync's fetch is under way.
    Race(Sync, Edit),
    /// A step while no file can be written past this many bytes.
    DiskFull(u64, Box<Step>),
    Restart,
    Gc {
        trim: bool,
    },
    /// Goes on in a new store that is loaded from a backup.
    Restore,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Put(String, Node, Who),
    PutCutShort(String, Node),
    PutOnStaleRead(String, Node),
    Delete(String, Who),
    Resolve(String, Resolution),
    Claim(String),
    Unclaim(String),
    Set(Setting),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Person,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    Plain,
    DryRun,
    Reconcile,
    Force,
    /// Approves the fingerprint of the last report.
    Approve,
}

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Prune(PruneMode),
    MaxShrink(u8),
    OnConflict(OnConflict),
    MaxNodeSize(u64),
    Exclude(Option<&'static str>),
    Source(&'static str),
}

pub struct Dice {
    rng: Rng,
    /// In a calm world people seldom edit, so that it converges and skips.
    edit_share: u32,
    /// The size of the folder that comes and goes as a whole.
    many: usize,
    earlier: Files,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let many = if rng.u8(..16) == 0 { 150 } else { rng.usize(9..25) };
        Self { edit_share: [40, 150, 400][rng.usize(..3)], many, earlier: Files::new(), rng }
    }

    pub fn coin(&mut self) -> bool {
        self.rng.bool()
    }

    pub fn any(&mut self) -> usize {
        self.rng.usize(..)
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn step(&mut self, model: &Model, upstream: &Files) -> Step {
        match self.rng.u32(..1000) {
            0 if self.coin() => Step::Restore,
            1..4 => Step::Restart,
            4..8 => Step::Gc { trim: self.coin() },
            8..14 => {
                let limit = self.one_of(&[0, 1 << 12, 1 << 14, 1 << 16, 1 << 19]);
                let step = match self.rng.u8(..5) {
                    0 => Step::Gc { trim: false },
                    1 | 2 => Step::Sync(Sync::Plain),
                    _ => Step::Edit(self.edit(model, upstream)),
                };
                Step::DiskFull(self.rng.u64(..=limit), Box::new(step))
            }
            14..40 => Step::Race(self.sync(), self.edit(model, upstream)),
            roll if roll < 40 + self.edit_share => Step::Edit(self.edit(model, upstream)),
            _ if self.coin() => Step::Sync(self.sync()),
            _ => Step::Upstream(self.change(model, upstream)),
        }
    }

    fn sync(&mut self) -> Sync {
        match self.rng.u8(..25) {
            0 => Sync::DryRun,
            1 => Sync::Reconcile,
            2 => Sync::Force,
            3 | 4 => Sync::Approve,
            _ => Sync::Plain,
        }
    }

    fn path(&mut self) -> String {
        if self.rng.u8(..10) == 0 { format!("many/{}", self.rng.usize(..3)) } else { self.one_of(&PATHS).into() }
    }

    /// Mostly one of `paths`, if there are any.
    fn path_among<'a>(&mut self, paths: impl ExactSizeIterator<Item = &'a String>) -> String {
        self.rng.choice(paths).filter(|_| self.rng.u8(..8) > 0).cloned().unwrap_or_else(|| self.path())
    }

    /// `old` with one change.
    fn node(&mut self, old: Option<Node>, value: u32) -> Node {
        let mut node = old.unwrap_or(Node { fields: [0; 3], executable: false });
        node.fields = node.fields.map(|field| if [INVALID, LONG].contains(&field) { 0 } else { field });
        match self.rng.u8(..30) {
            0 => node.executable ^= true,
            1 => node.fields[0] = self.one_of(&[INVALID, LONG]),
            _ => node.fields[self.rng.usize(..3)] = value,
        }
        node
    }

    fn change(&mut self, model: &Model, upstream: &Files) -> Change {
        let (path, value) = (self.path(), self.rng.u32(..3));
        match self.rng.u8(..100) {
            0..4 => {
                let node = Node { fields: [value; 3], executable: false };
                Change::Write((0..self.many).map(|number| (format!("many/{number}"), node)).collect())
            }
            4..8 => Change::Remove(self.one_of(&FOLDERS).into()),
            8..12 => Change::Move(self.one_of(&FOLDERS).into(), self.one_of(&FOLDERS).into()),
            12..16 => Change::Move(path, self.path()),
            16 => Change::Replace(Files::new()),
            17..22 => Change::Replace(std::mem::replace(&mut self.earlier, upstream.clone())),
            22 => Change::Trouble(Trouble::Down),
            23..25 => Change::Trouble(Trouble::Unreadable(path)),
            25..27 => Change::Trouble(Trouble::Unlisted(self.one_of(&FOLDERS).into())),
            27..45 => Change::Trouble(Trouble::None),
            45..55 => Change::Remove(path),
            // Upstream takes a local change over.
            55..65 => {
                let path = self.path_among(model.local.keys());
                model.held(&path).map_or(Change::Remove(path.clone()), |node| Change::Write(vec![(path, node)]))
            }
            _ => Change::Write(vec![(path.clone(), self.node(upstream.get(&path).copied(), value))]),
        }
    }

    fn edit(&mut self, model: &Model, upstream: &Files) -> Edit {
        let path = self.path();
        // Mostly a value that upstream has never had.
        let value = if self.rng.u8(..4) == 0 { self.rng.u32(..3) } else { self.rng.u32(10..1_000_000) };
        let node = self.node(model.held(&path).or(upstream.get(&path).copied()), value);
        let who = self.one_of(&[Who::Person, Who::Person, Who::System]);
        match self.rng.u8(..100) {
            0..2 => Edit::PutCutShort(path, node),
            2..4 if !node.exceeds(SMALL_LIMIT) => Edit::PutOnStaleRead(path, node),
            4..18 => Edit::Delete(path, who),
            18..36 => {
                let how = self.one_of(&[Resolution::Ours, Resolution::Theirs, Resolution::Merge]);
                Edit::Resolve(self.path_among(model.local.keys()), how)
            }
            36..39 => Edit::Claim(if self.coin() { path } else { self.one_of(&FOLDERS).into() }),
            39..45 => Edit::Unclaim(self.path_among(model.claims.iter())),
            45..57 => Edit::Set(self.setting()),
            _ => Edit::Put(path, node, who),
        }
    }

    fn setting(&mut self) -> Setting {
        match self.rng.u8(..9) {
            0 | 1 => {
                Setting::Prune(self.one_of(&[PruneMode::Mirror, PruneMode::Mirror, PruneMode::Owned, PruneMode::Never]))
            }
            2 => Setting::MaxShrink(self.one_of(&[0, 50, 50, 100])),
            3 | 4 => Setting::OnConflict(self.one_of(&[OnConflict::Keep, OnConflict::Merge])),
            5 => Setting::MaxNodeSize(self.one_of(&[SMALL_LIMIT, 1 << 20])),
            6 | 7 => Setting::Exclude(self.one_of(&[None, None, Some("*.tmp"), Some("/many"), Some("/b")])),
            _ => Setting::Source(self.one_of(&SOURCES)),
        }
    }
}
