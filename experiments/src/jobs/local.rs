//! Working through jobs in this process, beside any others on the same store.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, anyhow};

use super::{Job, Pending};
use crate::lanes::{Lane, Lanes, Worker};
use crate::progress::{Progress, say};
use crate::store::Lock;

/// Returns how many jobs failed. Those that another process has are left until nothing else remains.
pub fn compute<J: Job>(pending: Vec<Pending<J>>, lanes: &Lanes) -> Result<usize> {
    let work = pending.iter().fold(0u64, |work, (_, cost)| work.saturating_add(*cost));
    let progress = Progress::new(format!("training and measuring {} runs", pending.len()), work);
    let (taken, failures) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
    let attempt = |job: &J, lock: Result<Lock>, lane: &Lane| {
        if let Err(error) = lock.and_then(|lock| finish(job, &lock, lane, &progress)) {
            say(format_args!("{} failed: {error:#}", job.describe()));
            failures.fetch_add(1, Ordering::Relaxed);
        }
    };
    lanes.run(
        pending,
        |&(_, cost)| cost,
        |(job, cost), lane| {
            match job.folder().try_lock().transpose() {
                Some(lock) => attempt(job, lock, lane),
                None => taken.lock().unwrap_or_else(PoisonError::into_inner).push((job, cost)),
            }
            Ok(())
        },
    )?;
    lanes.run(
        taken.into_inner().unwrap_or_else(PoisonError::into_inner),
        |&(_, cost)| cost,
        |(job, _), lane| {
            attempt(job, job.folder().lock(), lane);
            Ok(())
        },
    )?;
    Ok(failures.into_inner())
}

fn finish(job: &impl Job, lock: &Lock, lane: &Lane, progress: &Progress) -> Result<()> {
    // Another process may have done it meanwhile.
    if job.cost_left().is_none() {
        return Ok(());
    }
    let worker = Worker { lane, progress, round_cost: job.size().round_cost };
    job.folder().attempt(lock, || {
        catch_unwind(AssertUnwindSafe(|| job.work(lock, worker))).map_err(|_| anyhow!("it panicked"))?
    })
}
