//! Threads for one walk or push at a time, so that a mount which hangs holds up no other partition.

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::SourceError;

/// The fewest and the most. More threads than cores keep a cold disk busy, and cost a warm one nothing.
const THREADS: (usize, usize) = (8, 16);
/// Starting threads takes several times as long as the walk of a small folder, so some are kept.
const IDLE_POOLS: usize = 8;

static IDLE: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

/// Does `work`, whose parallel iterators then share their threads with nothing else.
pub(super) fn apart<T: Send>(work: impl FnOnce() -> Result<T, SourceError> + Send) -> Result<T, SourceError> {
    let idle = IDLE.lock().pop();
    let pool = idle.map_or_else(start, Ok)?;
    let done = pool.install(work);
    let mut idle = IDLE.lock();
    if idle.len() < IDLE_POOLS {
        idle.push(pool);
    }
    done
}

fn start() -> Result<ThreadPool, SourceError> {
    let count = std::thread::available_parallelism().map_or(0, usize::from).clamp(THREADS.0, THREADS.1);
    let pool = ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "truemark-folder".into()).build();
    pool.map_err(|error| SourceError::unavailable(format!("no threads could be started for the folder: {error}")))
}
