//! Measured values as tidy rows, and their means over seeds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::Split;
use crate::measure::{Measurement, Remark};
use crate::plot::Point;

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
