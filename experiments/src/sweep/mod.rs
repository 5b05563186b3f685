//! Training and measuring many runs on examples, and gathering their results.

mod job;
mod learner;
mod measured;
mod need;
mod plan;
mod spec;
mod stored;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use lip_autodiff::Graph;
use lip_models::Architecture;
use lip_training::{DataSet, Source};
pub use need::Need;
use rayon::prelude::*;
pub use spec::RunSpec;
pub use stored::stored_tables;

use self::job::RunJob;
use self::plan::Plan;
use crate::data::{Data, DataSpec};
use crate::jobs::{Dispatcher, Size};
use crate::measure::Metric;
use crate::results::Results;
use crate::setting::Setting;
use crate::store::Run;

pub const MOST_RUNS: usize = 1_000_000;

/// What works on a store, and the data loaded so far.
pub struct Sweep {
    pub dispatcher: Dispatcher,
    data_dir: PathBuf,
    loaded: HashMap<(Source, bool), DataSet>,
    prepared: HashMap<String, Arc<Data>>,
}

impl Sweep {
    pub fn new(dispatcher: Dispatcher, data_dir: PathBuf) -> Self {
        Self { dispatcher, data_dir, loaded: HashMap::new(), prepared: HashMap::new() }
    }

    /// The results of each setting at each of its noise levels. Only what the store lacks is computed.
    ///
    /// The errors are always among them, as they place the threshold and are what the rest is compared with.
    pub fn results(&mut self, settings: &[Setting], needs: &[Need]) -> Result<Vec<Results>> {
        let count = settings.iter().map(Setting::run_count).fold(0, usize::saturating_add);
        ensure!(count <= MOST_RUNS, "the sweep has {count} runs, but the limit is {MOST_RUNS}");
        let needs = [needs, &[Need::TRAIN_ERROR, Need::TEST_ERROR]].concat();
        let (mut results, mut jobs) = (Vec::new(), Vec::new());
        for setting in settings {
            check(setting, &needs)?;
            for &noise in &setting.noise {
                let data = self.data(&setting.data_with(noise))?;
                self.add_jobs(setting, &needs, &data, &mut jobs)?;
                results.push(Results::new(setting.clone(), noise, data.provenance.samples));
            }
        }
        self.dispatcher.run(&jobs)?;
        if self.dispatcher.has_results() {
            let mut runs = jobs.par_iter().map(RunJob::rows).collect::<Vec<_>>().into_iter();
            for Results { setting, table, .. } in &mut results {
                table.rows.extend(runs.by_ref().take(setting.widths.len() * setting.seeds.len()).flatten());
            }
        }
        Ok(results)
    }

    fn add_jobs(
        &self,
        setting: &Setting,
        needs: &[Need],
        data: &Arc<Data>,
        jobs: &mut Vec<RunJob>,
    ) -> Result<()> {
        setting.training.check_inputs(data.set.train.shape())?;
        let plan = Arc::new(Plan::new(setting, needs, data.clone())?);
        for &width in &setting.widths {
            let graph = setting.architecture.at(width).graph(data.set.train.shape(), data.set.classes)?;
            let size = Size {
                family: setting.architecture.name(),
                round_cost: pass_cost(&graph, data.set.train.count()),
                bytes: plan.bytes(&graph, setting),
            };
            for &seed in &setting.seeds {
                let spec = setting.run(&data.provenance, width, seed);
                let run = Run::in_store(&self.dispatcher.out, spec, self.dispatcher.device.kind())?;
                jobs.push(RunJob { run, plan: plan.clone(), size });
            }
        }
        Ok(())
    }

    /// Loaded and prepared only once.
    pub fn data(&mut self, spec: &DataSpec) -> Result<Arc<Data>> {
        let (key, origin) = (format!("{spec:?}"), (spec.source.clone(), spec.regression));
        if !self.loaded.contains_key(&origin) {
            self.loaded.insert(origin.clone(), spec.load(&self.data_dir)?);
        }
        if !self.prepared.contains_key(&key) {
            self.prepared.insert(key.clone(), Arc::new(spec.prepare(&self.loaded[&origin], &self.data_dir)?));
        }
        Ok(self.prepared[&key].clone())
    }
}

/// Refuses what would fail only once the training is over.
fn check(setting: &Setting, needs: &[Need]) -> Result<()> {
    let bounds_layers = |need: &&Need| matches!(need.metric, Metric::UpperBound | Metric::Theorems);
    if let (Architecture::Vit(_), Some(need)) = (setting.architecture, needs.iter().find(bounds_layers)) {
        anyhow::bail!("{} needs a bound on each layer, and attention has none", need.name());
    }
    setting.check()
}

/// Multiply-adds in thousands, with an allowance for each value that is stored and for each layer's overhead.
fn pass_cost(graph: &Graph, samples: usize) -> u64 {
    let layers = graph.layers().iter().map(|layer| layer.geometry.output.size() * layer.fan_in() + 2000);
    ((layers.sum::<usize>() + 40 * graph.activation_count()) as u64 / 1000).saturating_mul(samples as u64)
}
