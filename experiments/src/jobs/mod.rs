//! Getting the missing parts of many runs made: here, or by Slurm, or not at all in a dry run.

mod dry_run;
mod local;
mod slurm;

use std::path::PathBuf;

use anyhow::{Result, ensure};
pub use dry_run::seconds_each;
use lip_autodiff::{Device, Graph};
use lip_training::Optimiser;
use rayon::prelude::*;

use self::slurm::Assignment;
use crate::device::DeviceChoice;
use crate::lanes::{Lanes, Worker};
use crate::progress::say;
use crate::store::{Folder, Lock};

/// A run with the measurements that are asked of it.
pub trait Job: Sync {
    fn folder(&self) -> &Folder;
    fn describe(&self) -> String;
    fn size(&self) -> Size;
    /// The cost of what the store lacks of it, or `None` if it lacks nothing.
    fn cost_left(&self) -> Option<u64>;
    /// Puts what is missing into the store.
    fn work(&self, lock: &Lock, worker: Worker) -> Result<()>;
    /// The seconds that a round of training takes on one lane, from a short trial.
    fn time_round(&self, device: &Device) -> Result<f64>;
}

#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// The costs of one family are roughly proportional to time.
    pub family: &'static str,
    pub round_cost: u64,
    /// On disk, when it is finished.
    pub bytes: u64,
}

impl Size {
    /// Those of `kept` sets of weights, the state to resume from, the record and the measurements.
    pub fn bytes(
        graph: &Graph,
        optimiser: Optimiser,
        kept: usize,
        rounds: usize,
        measurements: usize,
    ) -> u64 {
        const ROUND_IN_RECORD: usize = 80;
        const BLOCK: usize = 4096;
        let vectors = kept + if optimiser == Optimiser::Sgd { 2 } else { 3 };
        (4 * vectors * graph.parameter_count() + ROUND_IN_RECORD * rounds + BLOCK * (measurements + kept + 5))
            as u64
    }
}

/// The options that say where a sweep is stored and run.
#[derive(Clone, Debug, clap::Args)]
pub struct Venue {
    /// The folder for figures, and for the runs that all figures share
    #[arg(long, default_value = "results")]
    pub out: PathBuf,
    /// The folder that holds the named data sets
    #[arg(long, default_value_os_t = crate::download::default_data_folder())]
    pub data_dir: PathBuf,
    /// Where to train and measure: cpu, cuda for all GPUs, or cuda:N [default: cuda in a CUDA build, or else cpu]
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// List the runs with their estimated time and disk, and change nothing in the store
    #[arg(long, conflicts_with = "slurm")]
    pub dry_run: bool,
    #[command(flatten)]
    pub slurm: slurm::Options,
}

/// A job, and the cost of what it lacks.
type Pending<'a, J> = (&'a J, u64);

pub struct Dispatcher {
    pub out: PathBuf,
    pub device: DeviceChoice,
    dry_run: bool,
    slurm: slurm::Options,
    /// What this process is to do, if it is one of our Slurm jobs.
    assignment: Option<Assignment>,
    /// The study file as it was read, which Slurm's jobs must see unchanged.
    study: Option<String>,
    /// Opened only for work, since a login node has no GPU.
    lanes: Option<Lanes>,
    /// A figure may choose its next runs from the results of the last. This counts its sets of runs so far.
    stage: usize,
    failures: usize,
    /// Whether this process has done its part, which was to list runs, to submit them, or to be the task of one.
    is_over: bool,
}

impl Dispatcher {
    pub fn new(venue: &Venue) -> Result<Self> {
        Ok(Self {
            out: venue.out.clone(),
            device: venue.device.unwrap_or_default(),
            dry_run: venue.dry_run,
            slurm: venue.slurm.clone(),
            assignment: if venue.slurm.slurm { Assignment::of_this_process()? } else { None },
            study: None,
            lanes: None,
            stage: 0,
            failures: 0,
            is_over: false,
        })
    }

    /// The text of the study file: what `read` gives or, in a Slurm job, what it gave at the submission.
    pub fn study(&mut self, read: impl FnOnce() -> Result<String>) -> Result<&str> {
        let text = self.assignment.as_ref().map_or_else(read, Assignment::study)?;
        Ok(self.study.insert(text))
    }

    /// Afterwards, if it [has results](Self::has_results), each job is in the store or has failed.
    pub fn run<J: Job>(&mut self, jobs: &[J]) -> Result<()> {
        self.stage += 1;
        if self.is_over {
            return Ok(());
        }
        if self.dry_run {
            self.is_over = true;
            return dry_run::list(jobs, self.device);
        }
        match self.assignment.as_ref().filter(|assignment| self.stage <= assignment.stage) {
            Some(Assignment { run: Some(name), stage, .. }) if *stage == self.stage => {
                let own: Vec<_> = jobs.iter().filter(|job| job.folder().name() == *name).collect();
                ensure!(!own.is_empty(), "the sweep no longer has the run {name}: has its data changed?");
                (self.failures, self.is_over) = (0, true);
                self.compute(pending(own))
            }
            // Its tasks are over, and what they have not made is not for the job that draws.
            Some(_) => {
                for (job, _) in pending(jobs) {
                    let failure = job.folder().failure().unwrap_or("its job ended first".into());
                    say(format_args!("{} is unfinished: {failure}", job.describe()));
                    self.failures += 1;
                }
                Ok(())
            }
            None => match pending(jobs) {
                pending if pending.is_empty() => Ok(()),
                pending if self.slurm.slurm => self.submit(pending),
                pending => self.compute(pending),
            },
        }
    }

    /// A dry run, a submission and a Slurm task have none. Their sweeps come back empty, and nothing is drawn.
    pub fn has_results(&self) -> bool {
        !self.is_over
    }

    /// Ends a command: it draws, if there are results, and then fails if any run has.
    pub fn conclude(self, draw: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.has_results() {
            draw()?;
        }
        let (count, out) = (self.failures, self.out.display());
        let runs = if count == 1 { "run" } else { "runs" };
        ensure!(
            count == 0,
            "{count} {runs} failed, as `lip status --out {out}` shows. The same command tries again"
        );
        Ok(())
    }

    fn compute<J: Job>(&mut self, pending: Vec<Pending<J>>) -> Result<()> {
        let lanes = self.lanes.take().map_or_else(|| self.device.lanes(), Ok)?;
        self.failures += local::compute(pending, self.lanes.insert(lanes))?;
        Ok(())
    }

    fn submit<J: Job>(&mut self, mut pending: Vec<Pending<J>>) -> Result<()> {
        (self.failures, self.is_over) = (0, true);
        pending.sort_by_key(|(job, cost)| (std::cmp::Reverse(*cost), job.folder().name()));
        let mut runs: Vec<String> = pending.iter().map(|(job, _)| job.folder().name()).collect();
        let mut seen = std::collections::HashSet::new();
        runs.retain(|run| seen.insert(run.clone()));
        let (out, study) = (&self.out, self.study.as_deref());
        slurm::Submission { out, study, stage: self.stage, runs, device: self.device }.submit(&self.slurm)
    }
}

fn pending<'a, J: Job>(jobs: impl IntoParallelIterator<Item = &'a J>) -> Vec<Pending<'a, J>> {
    jobs.into_par_iter().filter_map(|job| Some((job, job.cost_left()?))).collect()
}
