use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use futures::{StreamExt, future::join_all};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, broadcast, watch},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use truemark::{
    Activity, Applied, ApplyOptions, Error, Follow, Outcome, PartitionName, Result, SubscriberState, Supervisor,
    SyncOptions,
};
use truemark_folders::{Mirror, Partition};
use url::Url;

use super::{mirror, notify, receiver::Receiver, saved, worker::Worker};
use crate::file::{Entry, FleetFile};

/// How many mirrors are published, or statuses read, at once.
const SLOTS: usize = 8;

/// Keeps a supervisor's partitions, their mirrors and their notifications as a fleet file says. It needs a tokio
/// runtime, and stops when it is dropped.
pub struct Fleet {
    supervisor: Supervisor,
    notify_secret: Option<Vec<u8>>,
    members: HashMap<PartitionName, Member>,
    /// What wakes each member's tasks.
    bells: Bells,
    slots: Arc<Semaphore>,
    readiness: Readiness,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

type Bells = Arc<Mutex<HashMap<PartitionName, watch::Sender<()>>>>;

/// One partition's tasks.
struct Member {
    entry: Entry,
    stop: CancellationToken,
    tasks: Vec<JoinHandle<()>>,
}

/// Tells how much of a [`Fleet`] is not ready. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<HashSet<PartitionName>>>);

impl Readiness {
    /// How many partitions have no content yet, or a mirror that has never been published. A source that fails later
    /// leaves its partition ready, since it still has something to serve.
    pub fn unready(&self) -> usize {
        self.0.lock().len()
    }

    fn set(&self, name: &PartitionName, is_ready: bool) {
        let mut unready = self.0.lock();
        if is_ready {
            unready.remove(name)
        } else {
            unready.insert(name.clone())
        };
    }
}

impl Fleet {
    /// A fleet with no partitions yet. Without a `notify_secret`, notifications are signed with one that is generated
    /// and kept in the store's file `notify-secret`.
    pub fn new(supervisor: &Supervisor, notify_secret: Option<Vec<u8>>) -> Self {
        let (bells, stop) = (Bells::default(), CancellationToken::new());
        tokio::spawn(stop.clone().run_until_cancelled_owned(ring_bells(supervisor.activity(), bells.clone())));
        Self {
            supervisor: supervisor.clone(),
            notify_secret,
            members: HashMap::new(),
            bells,
            slots: Arc::new(Semaphore::new(SLOTS)),
            readiness: Readiness::default(),
            _stop_on_drop: stop.clone().drop_guard(),
            stop,
        }
    }

    /// What a readiness probe should ask.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// Makes the store match `file`, in place of the file before, and starts a sync of each of its partitions. It
    /// returns without waiting for those, and retires nothing. After an error, all is as it was.
    pub async fn apply(&mut self, file: FleetFile) -> Result<Vec<Applied>> {
        let receivers = self.receivers(&file)?;
        let mirrors = file.entries().iter().map(|entry| self.mirror_of(entry)).collect::<Result<Vec<_>>>()?;
        let applied = self.supervisor.apply(file.partitions(), ApplyOptions::default()).await?;

        let wanted: HashMap<_, _> = file.entries().iter().map(|entry| (&entry.name, entry)).collect();
        let is_outdated = |name: &PartitionName, Member { entry, .. }: &mut Member| {
            wanted.get(name).is_none_or(|new| (&new.mirror, &new.notify) != (&entry.mirror, &entry.notify))
        };
        let outdated: Vec<_> = self.members.extract_if(is_outdated).map(|(_, member)| member).collect();
        let known: HashSet<_> =
            self.members.keys().chain(outdated.iter().map(|old| &old.entry.name)).cloned().collect();
        join_all(outdated.into_iter().map(|member| self.dismiss(member, &wanted))).await;
        for (entry, mirror) in file.entries().iter().zip(mirrors) {
            if !self.members.contains_key(&entry.name) {
                // One whose hooks changed stays ready, so that a reload does not take the service out of use.
                if !known.contains(&entry.name) {
                    self.readiness.set(&entry.name, false);
                }
                let receiver = entry.notify.as_ref().map(|url| receivers[url].clone());
                let member = self.start(entry.clone(), mirror, receiver);
                self.members.insert(entry.name.clone(), member);
            }
            let stop = self.members[&entry.name].stop.clone();
            tokio::spawn(stop.run_until_cancelled_owned(sync(
                self.supervisor.clone(),
                entry.clone(),
                self.slots.clone(),
            )));
        }
        Ok(applied)
    }

    /// Ends the mirrors and notifications, and waits for that. A hook that is running is killed, and stays owed.
    pub async fn stop(mut self) {
        self.stop.cancel();
        join_all(self.members.drain().flat_map(|(_, member)| member.tasks)).await;
    }

    fn receivers(&self, file: &FleetFile) -> Result<HashMap<Url, Arc<Receiver>>> {
        let urls: HashSet<_> = file.entries().iter().filter_map(|entry| entry.notify.as_ref()).collect();
        let secret = match &self.notify_secret {
            None if !urls.is_empty() => saved::secret_in(self.supervisor.dir())?,
            given => given.clone().unwrap_or_default(),
        };
        Ok(urls.into_iter().map(|url| (url.clone(), Receiver::new(url.clone(), &secret))).collect())
    }

    fn mirror_of(&self, Entry { name, mirror, .. }: &Entry) -> Result<Option<Mirror>> {
        let Some((link, options)) = mirror else { return Ok(None) };
        let mirror = Mirror::new(Partition::of(&self.supervisor, name.as_str()), link, options.clone());
        mirror.map(Some).map_err(|error| Error::InvalidInput(format!("the mirror of `{name}`: {error}")))
    }

    fn start(&self, entry: Entry, mirror: Option<Mirror>, receiver: Option<Arc<Receiver>>) -> Member {
        let ((bell, commits), name, stop) = (watch::channel(()), entry.name.clone(), self.stop.child_token());
        self.bells.lock().insert(name.clone(), bell);
        let worker = Worker { supervisor: self.supervisor.clone(), name: name.clone(), commits, stop: stop.clone() };
        let readiness = self.readiness();
        let set_ready = move |is_ready| readiness.set(&name, is_ready);
        let content = match mirror {
            Some(mirror) => tokio::spawn(mirror::keep(worker.clone(), mirror, self.slots.clone(), set_ready)),
            None => {
                let mut worker = worker.clone();
                tokio::spawn(async move {
                    if worker.await_content().await {
                        set_ready(true)
                    }
                })
            }
        };
        let notifier = receiver.map(|receiver| tokio::spawn(notify::keep(worker, receiver)));
        Member { entry, stop, tasks: [content].into_iter().chain(notifier).collect() }
    }

    /// Ends a member's tasks. What the file no longer asks for leaves the status.
    async fn dismiss(&self, Member { entry, stop, tasks }: Member, wanted: &HashMap<&PartitionName, &Entry>) {
        stop.cancel();
        join_all(tasks).await;
        let (name, new) = (&entry.name, wanted.get(&entry.name));
        self.bells.lock().remove(name);
        let link_of = |entry: &Entry| Some(self.mirror_of(entry).ok()??.subscriber());
        let old_link = link_of(&entry).filter(|old| new.and_then(|new| link_of(new)).as_ref() != Some(old));
        let old_receiver = new.is_none_or(|new| new.notify.is_none()).then(|| notify::SUBSCRIBER.into());
        if new.is_none() {
            self.readiness.set(name, true);
        }
        for subscriber in old_link.into_iter().chain(old_receiver) {
            drop(self.supervisor.note_subscriber(name, &subscriber, SubscriberState::Gone).await);
        }
    }
}

async fn ring_bells(mut activity: broadcast::Receiver<Activity>, bells: Bells) {
    loop {
        match activity.recv().await {
            Ok(Activity::Committed { partition, .. }) => {
                bells.lock().get(&partition).into_iter().for_each(|bell| bell.send_replace(()));
            }
            Ok(_) => {}
            Err(broadcast::error::RecvError::Lagged(_)) => bells.lock().values().for_each(|bell| bell.send_replace(())),
            Err(broadcast::error::RecvError::Closed) => return,
        }
    }
}

/// Makes one run. If it fails, the reconciler tries again until one succeeds, even where nothing polls.
async fn sync(supervisor: Supervisor, entry: Entry, slots: Arc<Semaphore>) {
    let status = async {
        let _slot = slots.acquire().await;
        supervisor.status(&entry.name).await
    };
    let Ok(status) = status.await else { return };
    for lag in status.behind.iter().filter(|lag| is_abandoned(&lag.subscriber, &entry)) {
        drop(supervisor.note_subscriber(&entry.name, &lag.subscriber, SubscriberState::Gone).await);
    }
    if entry.settings.follow == Follow::Green && status.green.is_none() && status.marker.is_none() {
        return;
    }
    let reports: Vec<_> = supervisor.sync_each(vec![entry.name.clone()], SyncOptions::default()).collect().await;
    if reports.iter().any(|report| report.outcome == Outcome::Failed) {
        drop(supervisor.note_due(&entry.name).await);
    }
}

/// Whether a subscriber that is behind is one that an earlier file had. A mirror that exists may be another program's.
fn is_abandoned(subscriber: &str, entry: &Entry) -> bool {
    match subscriber.strip_prefix("mirror ").map(Path::new) {
        Some(link) => !link.is_symlink() && entry.mirror.as_ref().is_none_or(|(ours, _)| ours != link),
        None => subscriber == notify::SUBSCRIBER && entry.notify.is_none(),
    }
}
