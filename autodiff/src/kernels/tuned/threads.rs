//! Sharing the work of one kernel among threads. No result depends on how it is shared.

use rayon::prelude::*;

/// Below this many weights, waking another thread costs more than it saves.
const PARALLEL_WEIGHTS: usize = 1 << 15;

/// Runs `job` on each item with its index, and on several threads if `parallel`.
pub(super) fn for_each<T: Send>(items: &mut [T], parallel: bool, job: impl Fn(usize, &mut T) + Sync) {
    if parallel {
        items.par_iter_mut().enumerate().for_each(|(index, item)| job(index, item));
    } else {
        items.iter_mut().enumerate().for_each(|(index, item)| job(index, item));
    }
}

/// Runs `job` on rayon's own threads if it pays, and tells it so.
pub(super) fn on_threads<T: Send>(weights: usize, threads: usize, job: impl FnOnce(bool) -> T + Send) -> T {
    if threads > 1 && weights >= PARALLEL_WEIGHTS { rayon::scope(|_| job(true)) } else { job(false) }
}
