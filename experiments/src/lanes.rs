//! Running jobs side by side, longest first: one to a core, or one to a stream of a GPU.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use lip_autodiff::Device;

use crate::progress::Progress;

/// A device for each job that may run at once. Neighbours are on different GPUs.
pub struct Lanes(Vec<Device>);

/// Where one job runs.
pub struct Lane<'a> {
    pub device: &'a Device,
    busy: &'a AtomicUsize,
}

impl<'a> Lane<'a> {
    /// For a job that has the machine to itself.
    pub fn alone(device: &'a Device) -> Self {
        static ONE: AtomicUsize = AtomicUsize::new(1);
        Self { device, busy: &ONE }
    }

    /// How many threads it may use at the moment: one while jobs are waiting, and more as cores fall idle.
    pub fn threads(&self) -> usize {
        (rayon::current_num_threads() / self.busy.load(Ordering::Relaxed)).max(1)
    }
}

/// Where a run trains, and what hears of its progress.
#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub lane: &'a Lane<'a>,
    pub progress: &'a Progress,
    /// A round of training, in the units of `progress`.
    pub round_cost: u64,
}

impl Worker<'_> {
    /// Reports as much work as this many rounds are.
    pub fn advance(&self, rounds: f64) {
        self.progress.advance((rounds * self.round_cost as f64) as u64);
    }
}

impl Lanes {
    /// Takes the lanes of each GPU, or of the CPU. There must be at least one.
    pub fn new(by_processor: Vec<Vec<Device>>) -> Self {
        Self(in_turns(by_processor))
    }

    pub fn first(&self) -> &Device {
        &self.0[0]
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Runs `work` on every job, even if some fail.
    pub fn run<J: Send>(
        &self,
        mut jobs: Vec<J>,
        cost: impl Fn(&J) -> u64,
        work: impl Fn(J, &Lane) -> Result<()> + Sync,
    ) -> Result<()> {
        jobs.sort_by_key(cost);
        // The longest are dealt out in order, so that they fall on different GPUs.
        let openers: Vec<_> = self.0.iter().map_while(|device| Some((device, jobs.pop()?))).collect();
        let (waiting, busy, outcome) =
            (Mutex::new(jobs), AtomicUsize::new(openers.len()), Mutex::new(Ok(())));
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let worker = |device, opener| {
            for job in [opener].into_iter().chain(std::iter::from_fn(next)) {
                if let Err(error) = work(job, &Lane { device, busy: &busy }) {
                    *outcome.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
                }
            }
            busy.fetch_sub(1, Ordering::Relaxed);
        };
        std::thread::scope(|scope| {
            for (device, opener) in openers {
                scope.spawn(move || worker(device, opener));
            }
        });
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The first of each list, then the second of each, and so on.
fn in_turns<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut placed: Vec<_> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_take_turns() {
        assert_eq!(
            in_turns(vec![vec!["a1", "a2", "a3"], vec!["b1"], vec!["c1", "c2"]]),
            ["a1", "b1", "c1", "a2", "c2", "a3"]
        );
    }

    #[test]
    fn the_longest_jobs_open_the_lanes_and_a_failure_stops_no_other() {
        let (lanes, done) = (Lanes::new(vec![vec![Device::Cpu; 2]]), Mutex::new(Vec::new()));
        let outcome = lanes.run(
            vec![3, 9, 1, 7, 5],
            |&job| job,
            |job, lane| {
                done.lock().unwrap().push((job, std::ptr::eq(lane.device, lanes.first())));
                anyhow::ensure!(job != 7, "seven");
                Ok(())
            },
        );
        assert_eq!(outcome.unwrap_err().to_string(), "seven");
        let done = done.into_inner().unwrap();
        assert!(done.len() == 5 && done.contains(&(9, true)) && done.contains(&(7, false)), "{done:?}");
    }
}
