//! The partition's actor: the only writer of its log.

use std::{collections::VecDeque, sync::Arc};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use tokio::sync::oneshot;

use super::{
    Partition,
    partition::Reply,
    transaction::{Decision, Job, Transaction, take_turn},
};
use crate::{Error, Report, Result, SyncOptions, engine::spawn_thread, run};

/// Work that needs the source to itself. It is given an error if it cannot be started.
type Task = Box<dyn FnOnce(Result<&Arc<Partition>>) + Send>;

pub(super) enum Request {
    Decide(Box<dyn Job>),
    Sync(SyncOptions, Reply<Report>),
    Task(Task),
    Drain(oneshot::Sender<()>),
}

impl Request {
    pub fn decide<T: Send + 'static>(
        decide: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
        reply: Reply<T>,
    ) -> Self {
        Self::Decide(Box::new(Decision::new(decide, reply)))
    }
}

impl Message for Request {
    type Result = ();
}

enum Run {
    Sync(SyncOptions, Vec<Reply<Report>>),
    Task(Task),
}

pub(super) struct PartitionActor {
    partition: Arc<Partition>,
    /// What arrived during the turn in progress. It is all committed together in the next.
    jobs: Vec<Box<dyn Job>>,
    in_turn: bool,
    runs: VecDeque<Run>,
    in_run: bool,
    draining: Vec<oneshot::Sender<()>>,
}

impl Actor for PartitionActor {
    type Context = Context<Self>;
}

impl Handler<Request> for PartitionActor {
    type Result = ();

    fn handle(&mut self, request: Request, context: &mut Context<Self>) {
        match request {
            Request::Decide(job) => self.jobs.push(job),
            Request::Sync(options, reply) => self.queue_sync(options, reply),
            Request::Task(task) => self.runs.push_back(Run::Task(task)),
            Request::Drain(done) => self.draining.push(done),
        }
        self.advance(context);
    }
}

impl PartitionActor {
    pub fn new(partition: Arc<Partition>) -> Self {
        Self { partition, jobs: Vec::new(), in_turn: false, runs: VecDeque::new(), in_run: false, draining: Vec::new() }
    }

    /// A trigger joins a run that has not begun. One that has may already have read past the change.
    fn queue_sync(&mut self, options: SyncOptions, reply: Reply<Report>) {
        let waiting = self.runs.iter_mut().find_map(|run| match run {
            Run::Sync(queued, replies) if *queued == options => Some(replies),
            _ => None,
        });
        match waiting {
            Some(replies) => replies.push(reply),
            None => self.runs.push_back(Run::Sync(options, vec![reply])),
        }
    }

    fn advance(&mut self, context: &mut Context<Self>) {
        if !self.in_turn && !self.jobs.is_empty() {
            self.in_turn = true;
            let (partition, jobs) = (self.partition.clone(), std::mem::take(&mut self.jobs));
            let turn = tokio::task::spawn_blocking(move || take_turn(&partition, jobs));
            self.when_done(turn, context, |actor| actor.in_turn = false);
        }
        if !self.in_turn {
            self.draining.clear();
        }
        if !self.in_run
            && let Some(run) = self.runs.pop_front()
        {
            self.in_run = true;
            let ended = start(self.partition.clone(), run);
            self.when_done(ended, context, |actor| actor.in_run = false);
        }
    }

    fn when_done(&self, work: impl Future + 'static, context: &mut Context<Self>, then: fn(&mut Self)) {
        context.spawn(work.into_actor(self).map(move |_, actor, context| {
            then(actor);
            actor.advance(context);
        }));
    }
}

/// A run gets a thread of its own, so that one which hangs takes nothing from any pool and can be left behind.
fn start(partition: Arc<Partition>, run: Run) -> oneshot::Receiver<()> {
    let (ended, has_ended) = oneshot::channel();
    let (hand_over, handed) = std::sync::mpsc::sync_channel::<Run>(1);
    let spawned = spawn_thread("truemark-run", move || {
        for run in handed {
            let engine = &partition.engine;
            let reserved = engine.check_running().and_then(|()| engine.authority.reserve_source(&partition));
            run.carry_out(reserved.as_ref().map(|_| &partition).map_err(Error::clone));
        }
        drop(ended);
    });
    if let Err(unsent) = hand_over.send(run) {
        unsent.0.carry_out(Err(spawned.err().unwrap_or(Error::ShutDown)));
    }
    has_ended
}

impl Run {
    fn carry_out(self, partition: Result<&Arc<Partition>>) {
        match self {
            Self::Task(task) => task(partition),
            Self::Sync(options, mut replies) => {
                let report = partition.and_then(|partition| run::run(partition, &options, None));
                let last = replies.pop();
                replies.into_iter().for_each(|reply| reply.send(report.clone()));
                last.into_iter().zip([report]).for_each(|(reply, report)| reply.send(report));
            }
        }
    }
}
