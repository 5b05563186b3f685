//! What all runs of one setting at one noise level are to keep and to measure.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use lip_autodiff::Graph;

use super::Need;
use crate::data::{Data, Split};
use crate::jobs::Size;
use crate::measure::{Metric, Options};
use crate::setting::Setting;
use crate::store;

pub struct Plan {
    pub data: Arc<Data>,
    /// The epochs whose weights are kept.
    pub kept: BTreeSet<usize>,
    pub requests: Vec<Request>,
}

/// One computation at one epoch.
pub struct Request {
    pub epoch: usize,
    pub split: Split,
    pub family: Metric,
    pub options: Options,
    pub file: String,
    /// The metrics that are reported of it. With none, it is made only if training passes its epoch.
    pub reported: Vec<Metric>,
    /// Its rough time, in epochs of training.
    pub cost: f64,
}

impl Plan {
    pub fn new(setting: &Setting, needs: &[Need], data: Arc<Data>) -> Result<Self> {
        let (checkpoints, standard) = (setting.checkpoint_epochs(), Options::standard()?);
        let (mut requests, mut places) = (Vec::<Request>::new(), HashMap::new());
        let along = setting.along.iter().map(|need| (need.over_epochs(), false));
        for (need, is_reported) in needs.iter().map(|&need| (need, true)).chain(along) {
            let Need { metric, split, .. } = need;
            let applies = !(metric.needs_classes() && setting.data.regression);
            let Some(hash) = data.hash(split).filter(|_| applies) else { continue };
            let (family, mut options) = (metric.family(), standard.clone());
            options.samples = setting.samples.or(need.samples).filter(|_| family != Metric::Loss);
            let count = options.samples.map_or(usize::MAX, NonZeroUsize::get).min(data.count(split));
            let cost = passes(family) * count as f64 / data.set.train.count() as f64;
            for &epoch in checkpoints.iter().filter(|&&epoch| need.over_epochs || epoch == setting.epochs) {
                let key = store::key(&(family, epoch, split, hash, &options))?;
                let file = format!("{epoch}-{}-{}-{key}.json", split.name(), family.name());
                let place = *places.entry(key).or_insert(requests.len());
                if place == requests.len() {
                    let (options, reported) = (options.clone(), Vec::new());
                    requests.push(Request { epoch, split, family, options, file, reported, cost });
                }
                requests[place].reported.extend(is_reported.then_some(metric));
            }
        }
        let kept = if setting.keep_checkpoints { checkpoints } else { vec![0, setting.epochs] };
        Ok(Self { data, kept: kept.into_iter().collect(), requests })
    }

    /// What a finished run takes on disk.
    pub fn bytes(&self, graph: &Graph, setting: &Setting) -> u64 {
        Size::bytes(graph, setting.training.optimiser, self.kept.len(), setting.epochs, self.requests.len())
    }
}

impl Request {
    pub fn is_reported(&self) -> bool {
        !self.reported.is_empty()
    }
}

/// The rough time of a metric's computation, in passes of training over the same samples.
fn passes(metric: Metric) -> f64 {
    match metric {
        Metric::UpperBound | Metric::Distance | Metric::ParameterNorm => 0.0,
        Metric::Loss | Metric::Error | Metric::Confidence => 0.4,
        Metric::LossJacobian => 0.8,
        Metric::Lipschitz => 4.0,
        Metric::HessianTrace | Metric::GgnTrace | Metric::NoiseTrace => 5.0,
        Metric::GgnMax | Metric::NoiseMax => 25.0,
        Metric::HessianMax | Metric::HessianMin | Metric::HessianMinNonzero | Metric::Theorems => 150.0,
    }
}
