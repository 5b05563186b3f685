//! Measured values as tidy rows, and their means over seeds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::data::{Provenance, Split};
use crate::measure::{Measurement, Remark};
use crate::plot::Point;
use crate::setting::Setting;

pub const DIVERGED: &str = "diverged";
pub const FAILED: &str = "failed";

/// One number of one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub width: usize,
    pub seed: Option<u64>,
    pub epoch: Option<usize>,
    /// Empty for the whole network.
    pub layer: String,
    pub metric: String,
    pub value: Option<f64>,
    pub std_error: Option<f64>,
    pub remark: Option<Remark>,
}

impl Row {
    pub fn blank(width: usize, seed: u64) -> Self {
        Self { width, seed: Some(seed), ..Self::default() }
    }

    pub fn with(&self, metric: &str, value: f64) -> Self {
        Self { metric: metric.into(), value: Some(value), ..self.clone() }
    }

    pub fn diverged(&self, epoch: usize) -> Self {
        Self { epoch: Some(epoch), ..self.with(DIVERGED, 1.0) }
    }

    pub fn failed(&self) -> Self {
        self.with(FAILED, 1.0)
    }

    /// A row for the value, for each detail and for each layer.
    pub fn measured(&self, epoch: usize, split: Split, name: &str, measurement: &Measurement) -> Vec<Self> {
        let (metric, mut rows) = (split.qualify(name), Vec::new());
        for (layer, &Measurement { value, std_error, remark, ref details, .. }) in measurement.parts() {
            let row = Self { epoch: Some(epoch), layer: layer.into(), ..self.clone() };
            rows.push(Self { metric: metric.clone(), value, std_error, remark, ..row.clone() });
            rows.extend(
                details.iter().map(|(detail, &value)| row.with(&format!("{metric}_{detail}"), value)),
            );
        }
        rows
    }
}

/// The rows of one setting at one noise level.
#[derive(Clone, Debug)]
pub struct Results {
    pub setting: Setting,
    pub noise: f64,
    pub train_count: usize,
    pub rows: Vec<Row>,
}

impl Results {
    pub fn new(setting: Setting, data: &Provenance) -> Self {
        Self { setting, noise: data.spec.noise, train_count: data.samples, rows: Vec::new() }
    }

    /// A metric's rows for the whole network, at any epoch.
    pub fn rows_of<'a>(&'a self, metric: &'a str) -> impl Iterator<Item = &'a Row> {
        self.rows.iter().filter(move |row| row.metric == metric && row.layer.is_empty())
    }

    /// The final values of a metric against width. A width without any value is a gap.
    pub fn by_width(&self, metric: &str, layer: &str) -> Vec<Point> {
        let wanted =
            |row: &&Row| row.metric == metric && row.layer == layer && row.epoch == Some(self.setting.epochs);
        let groups = group(self.rows.iter().filter(wanted), |row| row.width);
        self.setting.widths.iter().map(|width| over_seeds(*width as f64, groups.get(width))).collect()
    }

    /// For each width, a metric against the epochs at which it was measured.
    pub fn by_epoch(&self, metric: &str) -> BTreeMap<usize, Vec<Point>> {
        let epochs: BTreeSet<_> = self.rows_of(metric).filter_map(|row| row.epoch).collect();
        let groups = group(self.rows_of(metric), |row| (row.width, row.epoch));
        let curve = |width| {
            epochs.iter().map(|&epoch| over_seeds(epoch as f64, groups.get(&(width, Some(epoch))))).collect()
        };
        self.setting.widths.iter().map(|&width| (width, curve(width))).collect()
    }

    /// The layers that have a metric, in the network's order, each with its first row.
    pub fn layers(&self, metric: &str) -> Vec<&Row> {
        let mut seen = BTreeSet::new();
        self.rows
            .iter()
            .filter(|row| row.metric == metric && !row.layer.is_empty() && seen.insert(&row.layer))
            .collect()
    }

    /// The smallest width at which every run that did not diverge ends with zero train error.
    pub fn threshold(&self) -> Option<usize> {
        self.by_width("train_error", "").iter().find(|point| point.y == 0.0).map(|point| point.x as usize)
    }
}

pub fn group<'a, K: Ord>(
    rows: impl Iterator<Item = &'a Row>,
    key: impl Fn(&Row) -> K,
) -> BTreeMap<K, Vec<&'a Row>> {
    let mut groups: BTreeMap<K, Vec<&Row>> = BTreeMap::new();
    rows.for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups
}

/// The mean, in a band from the lowest seed to the highest.
pub fn over_seeds(x: f64, rows: Option<&Vec<&Row>>) -> Point {
    let values: Vec<f64> = rows.into_iter().flatten().filter_map(|row| row.value).collect();
    let band = values
        .iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| (low.min(value), high.max(value)));
    Point { x, y: values.iter().sum::<f64>() / values.len() as f64, band: (values.len() > 1).then_some(band) }
}
