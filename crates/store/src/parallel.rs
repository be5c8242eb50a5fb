//! Sharing work between threads, where there is enough of it.

use rayon::prelude::*;

/// Fewer items than this are not worth waking other threads for.
const FEW_ITEMS: usize = 32;

/// Does `work` for each item, in any order, up to an error. It suits work of some microseconds for each.
///
/// The threads may be waiting for a [collection](crate::Store::collect) to end, so one must never call this.
pub fn share_out<T: Sync, E: Send>(items: &[T], work: impl Fn(&T) -> Result<(), E> + Send + Sync) -> Result<(), E> {
    match items.len() {
        ..FEW_ITEMS => items.iter().try_for_each(work),
        _ => items.par_iter().with_min_len(FEW_ITEMS / 2).try_for_each(work),
    }
}
