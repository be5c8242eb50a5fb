//! Publishes once, or after every commit.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use truemark::SubscriberState;

use super::{
    options::{MirrorOptions, MirrorReport},
    publish::Publisher,
};
use crate::{
    error::{Context, Error, Result},
    partition::Partition,
    stop::Stop,
    watch::{Alarm, Listener, retry_pause},
};

/// An idle watch looks for damage this often at most.
const INSPECTION_PAUSE: Duration = Duration::from_secs(5);
/// It also rests this many times as long as looking took, so that a large mirror costs no more than a small one.
const REST_FACTOR: u32 = 500;

/// Keeps a symlink leading to a folder that holds a partition. Its methods block.
#[derive(Debug)]
pub struct Mirror {
    partition: Partition,
    link: PathBuf,
    options: MirrorOptions,
}

impl Mirror {
    /// Touches nothing yet. Relative paths start at the current folder.
    pub fn new(partition: Partition, link: impl AsRef<Path>, options: MirrorOptions) -> Result<Self> {
        let absolute = |path: &Path| std::path::absolute(path).context(|| format!("find `{}`", path.display()));
        // Without a closing slash, which would lead through the link.
        let link: PathBuf = absolute(link.as_ref())?.components().collect();
        if link.file_name().is_none() {
            return Err(Error::NotAMirror(link));
        }
        Ok(Self { partition, link, options: MirrorOptions { origin: absolute(&options.origin)?, ..options } })
    }

    /// Brings the mirror up to date, mends it if it is damaged, and deletes the versions whose time is up.
    pub fn publish(&self) -> Result<MirrorReport> {
        self.publish_once(&Stop::default(), |_| SubscriberState::Gone)
    }

    /// Like [`Mirror::publish`], for a caller that does so after each commit: the partition's status lists the mirror
    /// among its followers. A request to `stop` kills a hook that is running, which then counts as failed.
    pub fn publish_until(&self, stop: &Stop) -> Result<MirrorReport> {
        self.publish_once(stop, |seq| self.following(seq))
    }

    /// What a partition's status calls this mirror.
    pub fn subscriber(&self) -> String {
        format!("mirror {}", self.link.display())
    }

    /// Its state once it has published event `seq`.
    pub fn following(&self, seq: u64) -> SubscriberState {
        SubscriberState::Following { seq, detail: self.options.hooks().map(Into::into) }
    }

    fn publish_once(&self, stop: &Stop, if_well: impl FnOnce(u64) -> SubscriberState) -> Result<MirrorReport> {
        let mut publisher = self.open()?;
        let report = self.announce(publisher.publish(stop), if_well)?;
        self.partition.release();
        Ok(MirrorReport { next_cleanup: publisher.tidy(false)?, ..report })
    }

    /// Publishes after each commit until `stop` is requested, and tries again whatever fails. `on_report` hears of each
    /// new version and each change in what is wrong. An error is returned only if the mirror cannot be opened at first.
    pub fn watch(&self, stop: &Stop, mut on_report: impl FnMut(Result<&MirrorReport, &Error>)) -> Result<()> {
        let alarm = Alarm::new(stop);
        let _listener = Listener::start(&self.partition, &alarm)?;
        let mut open = Some(self.open()?);
        let (mut failures, mut mends, mut last_problem) = (0, 0, None);
        while !stop.is_requested() {
            let report = self.announce(self.publish_with(&mut open, stop), |seq| self.following(seq));
            let problem = Some(problem_of(&report));
            if problem != last_problem || report.as_ref().is_ok_and(|report| report.published) {
                on_report(report.as_ref());
            }
            last_problem = problem;
            let must_retry = report.as_ref().map_or(true, |it| it.behind.is_some() || it.exec_failed.is_some());
            failures = if must_retry { failures + 1 } else { 0 };
            // A program that keeps writing into the mirror must not keep it publishing at full speed.
            mends = if report.is_ok_and(|report| report.mended) { mends + 1 } else { 0 };
            self.partition.release();

            let pause = match open.as_mut().map(Self::look_after) {
                Some(Ok(Some(pause))) => pause,
                Some(Ok(None)) if mends == 0 => Duration::ZERO,
                Some(Ok(None)) | None => retry_pause(mends),
                Some(Err(error)) => {
                    on_report(Err(&error));
                    open = None;
                    INSPECTION_PAUSE
                }
            };
            alarm.wait(if must_retry { retry_pause(failures) } else { pause });
        }
        // What is wrong stays in the status. If the store is away, it has forgotten its followers anyway.
        if last_problem == Some(None) {
            drop(self.partition.note_subscriber(self.subscriber(), SubscriberState::Gone));
            self.partition.release();
        }
        Ok(())
    }

    /// Publishes with the publisher that is `open`, or else a new one. After an error, none is open.
    fn publish_with(&self, open: &mut Option<Publisher>, stop: &Stop) -> Result<MirrorReport> {
        let mut publisher = open.take().filter(Publisher::is_as_opened).map_or_else(|| self.open(), Ok)?;
        let report = publisher.publish(stop)?;
        *open = Some(publisher);
        Ok(report)
    }

    /// Looks for damage and tidies up. Returns how long that will do for, or nothing if there is damage to mend.
    fn look_after(publisher: &mut Publisher) -> Result<Option<Duration>> {
        let started = Instant::now();
        if publisher.inspect() {
            return Ok(None);
        }
        let rest = INSPECTION_PAUSE.max(started.elapsed() * REST_FACTOR);
        Ok(Some(publisher.tidy(true)?.map_or(rest, |expiry| expiry.min(rest))))
    }

    /// Whether anything is at the link's path yet.
    pub fn exists(&self) -> bool {
        self.link.symlink_metadata().is_ok()
    }

    fn open(&self) -> Result<Publisher> {
        if !self.exists() {
            // So that a mistyped name leaves no folder behind.
            self.partition.check_exists()?;
        }
        let mut publisher = Publisher::open(&self.partition, &self.link, &self.options)?;
        publisher.inspect();
        Ok(publisher)
    }

    /// Completes the report, and lets the partition's status show what is wrong, or else the state `if_well`.
    fn announce(
        &self,
        published: Result<MirrorReport>,
        if_well: impl FnOnce(u64) -> SubscriberState,
    ) -> Result<MirrorReport> {
        let seq = published.as_ref().ok().and_then(|report| report.seq).unwrap_or(0);
        let state = problem_of(&published).map_or_else(|| if_well(seq), SubscriberState::Behind);
        let (noted, link) = (self.partition.note_subscriber(self.subscriber(), state), self.link.display().to_string());
        let report = MirrorReport { partition: self.partition.name().to_owned(), link, ..published? };
        noted.map(|()| report)
    }
}

fn problem_of(published: &Result<MirrorReport>) -> Option<String> {
    published.as_ref().map_or_else(|error| Some(error.to_string()), MirrorReport::problem)
}
