//! Training and measuring many runs side by side, and gathering their results.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lip_autodiff::{DType, Network};
use lip_training::{DataSet, Source};

use crate::data::{Data, DataSpec, Split};
use crate::lanes::{Lane, Lanes};
use crate::measure::{Metric, Options, Subject};
use crate::preset::Setting;
use crate::progress::Progress;
use crate::results::{Results, Row};
use crate::store::{Record, Run, Status};

const MOST_RUNS: usize = 1_000_000;

/// One measurement that a figure needs of every run.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub metric: Metric,
    pub split: Split,
    /// At every checkpoint, or else only at the end.
    pub over_epochs: bool,
    /// Use at most this many samples.
    pub samples: Option<NonZeroUsize>,
}

impl Need {
    pub const TRAIN_ERROR: Self = Self::of(Metric::Error);
    pub const TEST_ERROR: Self = Self::of(Metric::Error).on(Split::Test);

    pub const fn of(metric: Metric) -> Self {
        Self { metric, split: Split::Train, over_epochs: false, samples: None }
    }

    pub const fn on(self, split: Split) -> Self {
        Self { split, ..self }
    }

    pub const fn over_epochs(self) -> Self {
        Self { over_epochs: true, ..self }
    }
}

/// A store, the lanes that work on it, and the data loaded so far.
pub struct Sweep {
    out: PathBuf,
    data_dir: PathBuf,
    lanes: Lanes,
    loaded: HashMap<Source, DataSet>,
    prepared: Vec<(DataSpec, Arc<Data>)>,
}

struct Job {
    /// Its place among the results.
    place: usize,
    seed: u64,
    run: Run,
    data: Arc<Data>,
    /// Roughly the time of one pass over the training set.
    pass_cost: u64,
    rows: Vec<Row>,
}

impl Sweep {
    pub fn new(out: PathBuf, data_dir: PathBuf, lanes: Lanes) -> Self {
        Self { out, data_dir, lanes, loaded: HashMap::new(), prepared: Vec::new() }
    }

    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// The results of each setting at each of its `main_noise` levels. Only what the store lacks is computed.
    pub fn results(&mut self, settings: &[Setting], needs: &[Need]) -> Result<Vec<Results>> {
        let count: usize = settings.iter().map(|s| s.main_noise.len() * s.widths.len() * s.seeds.len()).sum();
        ensure!(count <= MOST_RUNS, "the sweep has {count} runs, but the limit is {MOST_RUNS}");
        let (mut results, mut jobs) = (Vec::new(), Vec::new());
        for (setting, &noise) in
            settings.iter().flat_map(|setting| setting.main_noise.iter().map(move |noise| (setting, noise)))
        {
            let data = self.data(&setting.run(noise, 1, 0).data)?;
            for (&width, &seed) in
                setting.widths.iter().flat_map(|width| setting.seeds.iter().map(move |seed| (width, seed)))
            {
                let spec = setting.run(noise, width, seed);
                let pass_cost = pass_cost(
                    &spec.network.graph(data.set.train.shape(), data.set.classes)?,
                    data.set.train.count(),
                );
                let run =
                    Run::in_store(&self.out, Record::new(spec, &data, &self.data_dir, self.lanes.first())?)?;
                jobs.push(Job {
                    place: results.len(),
                    seed,
                    run,
                    data: data.clone(),
                    pass_cost,
                    rows: Vec::new(),
                });
            }
            results.push(Results::new(setting.clone(), noise, &data.set));
        }
        self.train(&mut jobs)?;
        let progress =
            Progress::new(format!("measuring {count} runs"), jobs.iter().map(|job| job.pass_cost).sum());
        self.side_by_side(
            jobs.iter_mut().collect(),
            |job| job.pass_cost,
            |job, lane| {
                Self::measure(job, needs, lane)?;
                progress.advance(job.pass_cost);
                Ok(())
            },
        )?;
        jobs.into_iter().for_each(|job| results[job.place].rows.extend(job.rows));
        Ok(results)
    }

    /// Loaded and prepared only once.
    pub fn data(&mut self, spec: &DataSpec) -> Result<Arc<Data>> {
        if let Some((_, data)) = self.prepared.iter().find(|(prepared, _)| prepared == spec) {
            return Ok(data.clone());
        }
        if !self.loaded.contains_key(&spec.source) {
            self.loaded.insert(spec.source.clone(), crate::download::load(&spec.source, &self.data_dir)?);
        }
        let data = Arc::new(spec.prepare(&self.loaded[&spec.source])?);
        self.prepared.push((spec.clone(), data.clone()));
        Ok(data)
    }

    fn train(&self, jobs: &mut [Job]) -> Result<()> {
        let unfinished: Vec<_> =
            jobs.iter_mut().filter(|job| job.run.record.status == Status::Unfinished).collect();
        let cost = |job: &Job| {
            job.pass_cost.saturating_mul(job.run.record.spec.epochs.saturating_sub(job.run.record.history.len()) as u64)
        };
        let work = unfinished.iter().fold(0u64, |work, job| work.saturating_add(cost(job)));
        let progress = Progress::new(format!("training {} runs", unfinished.len()), work);
        self.side_by_side(unfinished, cost, |job, lane| {
            job.run.train(&job.data, lane.device, |trainer| {
                trainer.set_threads(lane.threads());
                progress.advance(job.pass_cost);
            })
        })
    }

    /// Names the run in its error.
    fn side_by_side(
        &self,
        jobs: Vec<&mut Job>,
        cost: impl Fn(&Job) -> u64,
        work: impl Fn(&mut Job, &Lane) -> Result<()> + Sync,
    ) -> Result<()> {
        self.lanes.run(
            jobs,
            |job| cost(job),
            |job, lane| {
                work(job, lane).with_context(|| format!("{}, seed {}", job.run.record.spec.network, job.seed))
            },
        )
    }

    fn measure(job: &mut Job, needs: &[Need], lane: &Lane) -> Result<()> {
        let Job { run, data, rows, .. } = job;
        let spec = &run.record.spec;
        let blank = Row::blank(spec.network.width, job.seed);
        if let Status::Diverged(epoch) = run.record.status {
            rows.push(blank.diverged(epoch));
            return Ok(());
        }
        let load = |epoch| -> Result<Network> {
            let mut network = run.network(epoch, data, DType::F32, lane.device)?;
            network.set_threads(lane.threads());
            Ok(network)
        };
        for need in needs {
            let Some(hash) = data.hash(need.split) else { continue };
            let mut options = Options::standard()?;
            options.samples = need.samples;
            // Moved to the device once for all epochs, and only if something is missing from the store.
            let mut placed = None;
            for epoch in if need.over_epochs { spec.checkpoint_epochs() } else { vec![spec.epochs] } {
                let request = (need.metric.family(), epoch, need.split, hash, &options);
                let found = run.remembered(&request, || {
                    let network = load(epoch)?;
                    let start = matches!(need.metric, Metric::Distance | Metric::Theorems)
                        .then(|| load(0))
                        .transpose()?;
                    let examples = placed.take().map_or_else(|| data.examples(need.split), Ok)?;
                    let examples = placed.insert(examples.like(network.parameters())?);
                    let mut subject = Subject::new(&network, examples, spec.training.loss, &options)?;
                    subject.origin = start.as_ref().map(|start| (start, spec.training));
                    subject
                        .measure(need.metric)
                        .with_context(|| format!("cannot measure {} at epoch {epoch}", need.metric.name()))
                })?;
                for (name, measurement) in found.iter().filter(|(name, _)| need.metric.covers(name)) {
                    rows.extend(blank.measured(epoch, need.split, name, measurement));
                }
            }
        }
        Ok(())
    }
}

/// Multiply-adds, with an allowance for each value that is stored and for each layer's overhead.
fn pass_cost(graph: &lip_autodiff::Graph, samples: usize) -> u64 {
    let layers = graph.layers().iter().map(|layer| layer.geometry.output.size() * layer.fan_in() + 2000);
    ((layers.sum::<usize>() + 40 * graph.activation_count()) as u64 / 1000).saturating_mul(samples as u64)
}
