//! Sharing numbered jobs among threads, so that their results can be summed in a fixed order.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::Result;

struct Board {
    next: AtomicUsize,
    done: Vec<AtomicBool>,
    /// Every job before this one is known to be done.
    settled: AtomicUsize,
    stopped: AtomicBool,
}

/// One job's place in the order.
pub(super) struct Turn<'a> {
    index: usize,
    board: &'a Board,
    succeeded: bool,
}

impl Turn<'_> {
    pub fn index(&self) -> usize {
        self.index
    }

    /// Waits until every earlier job is done. False if the run was stopped instead.
    ///
    /// Jobs are claimed in order, so the earlier ones are already running and the wait is short.
    pub fn wait(&self) -> bool {
        let Board { done, settled, stopped, .. } = self.board;
        for earlier in &done[settled.load(Ordering::Acquire).min(self.index)..self.index] {
            while !earlier.load(Ordering::Acquire) {
                std::thread::yield_now();
            }
        }
        settled.fetch_max(self.index, Ordering::Release);
        !stopped.load(Ordering::Acquire)
    }
}

// In `drop`, so that a visitor's panic releases those who wait for it.
impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.board.stopped.fetch_or(!self.succeeded, Ordering::AcqRel);
        self.board.done[self.index].store(true, Ordering::Release);
    }
}

/// Runs jobs `0..count`, one thread to each worker, until one fails or returns false. True if all ran.
pub(super) fn run<W: Send>(
    workers: &mut [W],
    count: usize,
    job: impl Fn(&mut W, &Turn<'_>) -> Result<bool> + Sync,
) -> Result<bool> {
    let done = super::workspace::defaults(count);
    let board = Board { next: 0.into(), done, settled: 0.into(), stopped: false.into() };
    let failure = Mutex::new(Ok(()));
    let work = |worker: &mut W| {
        while !board.stopped.load(Ordering::Acquire) {
            let index = board.next.fetch_add(1, Ordering::Relaxed);
            if index >= count {
                break;
            }
            let mut turn = Turn { index, board: &board, succeeded: false };
            match job(worker, &turn) {
                Ok(succeeded) => turn.succeeded = succeeded,
                Err(error) => *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error),
            }
        }
    };
    on_each(workers, work);
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)?;
    Ok(!board.stopped.into_inner())
}

/// Gives each item, with its index, to the first worker that is free.
pub(crate) fn share<W: Send, T>(
    workers: &mut [W],
    items: impl ExactSizeIterator<Item = T> + Send,
    job: impl Fn(&mut W, usize, T) + Sync,
) {
    let (count, items) = (workers.len().min(items.len()), Mutex::new(items.enumerate()));
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    on_each(&mut workers[..count], |worker| {
        while let Some((index, item)) = next() {
            job(worker, index, item);
        }
    });
}

/// The first worker has the caller's thread.
fn on_each<W: Send>(workers: &mut [W], work: impl Fn(&mut W) + Sync) {
    match workers {
        [] => {}
        [only] => work(only),
        [own, others @ ..] => rayon::in_place_scope(|scope| {
            others.iter_mut().for_each(|worker| scope.spawn(|_| work(worker)));
            work(own);
        }),
    }
}
