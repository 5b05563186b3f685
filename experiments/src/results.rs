//! Measured values as tidy rows, and their means over seeds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lip_autodiff::Loss;
use lip_training::DataSet;
use serde::{Deserialize, Serialize};

use crate::data::Split;
use crate::measure::{Measurement, Remark};
use crate::plot::Point;
use crate::preset::Setting;

const DIVERGED: &str = "diverged";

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

    /// A row for the value, for each detail and for each layer. Names start with the split, except that only
    /// the loss and the error spell out `train`.
    pub fn measured(&self, epoch: usize, split: Split, name: &str, measurement: &Measurement) -> Vec<Self> {
        let plain = split == Split::Train && !matches!(name, "loss" | "error");
        let metric = if plain { name.into() } else { format!("{}_{name}", split.name()) };
        let mut rows = Vec::new();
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
    pub fn new(setting: Setting, noise: f64, data: &DataSet) -> Self {
        Self { setting, noise, train_count: data.train.count(), rows: Vec::new() }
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
        self.setting.widths.iter().map(|width| over_seeds(*width, groups.get(width))).collect()
    }

    /// For each width, a metric against the epochs at which it was measured.
    pub fn by_epoch(&self, metric: &str) -> BTreeMap<usize, Vec<Point>> {
        let epochs: BTreeSet<_> = self.rows_of(metric).filter_map(|row| row.epoch).collect();
        let groups = group(self.rows_of(metric), |row| (row.width, row.epoch));
        let curve = |width| {
            epochs.iter().map(|&epoch| over_seeds(epoch, groups.get(&(width, Some(epoch))))).collect()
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

    pub fn diverged_widths(&self) -> BTreeSet<usize> {
        self.rows_of(DIVERGED).map(|row| row.width).collect()
    }
}

/// The rows of any model on one data set, with what a CSV file says of them.
#[derive(Clone, Debug)]
pub struct Table {
    pub network: String,
    /// With its options.
    pub architecture: String,
    pub dataset: String,
    pub noise: Option<f64>,
    pub loss: Loss,
    /// 0 if nothing was fitted.
    pub train_count: usize,
    pub rows: Vec<Row>,
}

impl Table {
    /// A metric against the widths that have a row for it.
    pub fn curve(&self, metric: &str) -> Vec<Point> {
        let groups = group(self.rows.iter().filter(|row| row.metric == metric), |row| row.width);
        groups.iter().map(|(&width, rows)| over_seeds(width, Some(rows))).collect()
    }
}

impl From<Results> for Table {
    fn from(Results { setting, noise, train_count, rows }: Results) -> Self {
        let reuse = if setting.reusing.is_empty() { "" } else { ",reuse" };
        Self {
            network: setting.architecture.name().into(),
            architecture: format!("{}{reuse}", setting.architecture),
            dataset: setting.source.to_string(),
            noise: Some(noise),
            loss: setting.training.loss,
            train_count,
            rows,
        }
    }
}

fn group<'a, K: Ord>(
    rows: impl Iterator<Item = &'a Row>,
    key: impl Fn(&Row) -> K,
) -> BTreeMap<K, Vec<&'a Row>> {
    let mut groups: BTreeMap<K, Vec<&Row>> = BTreeMap::new();
    rows.for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups
}

/// The mean, in a band from the lowest seed to the highest.
fn over_seeds(x: usize, rows: Option<&Vec<&Row>>) -> Point {
    let values: Vec<f64> = rows.into_iter().flatten().filter_map(|row| row.value).collect();
    let band = values
        .iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| (low.min(value), high.max(value)));
    Point {
        x: x as f64,
        y: values.iter().sum::<f64>() / values.len() as f64,
        band: (values.len() > 1).then_some(band),
    }
}

/// A spreadsheet would run a path that starts like a formula. With ./ it is the same path, and text.
pub fn as_text(path: &str) -> String {
    format!("{}{path}", if path.starts_with(['=', '+', '-', '@', '\t', '\r']) { "./" } else { "" })
}

/// Every row, as a tidy CSV file.
pub fn csv(tables: &[Table]) -> Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    let columns = "network,dataset,noise,width,seed,epoch,layer,metric,value,std_error,remark,architecture,loss,train_size";
    file.write_record(columns.split(','))?;
    for Table { network, architecture, dataset, noise, loss, train_count, rows } in tables {
        let dataset = as_text(dataset);
        let fitted = (*train_count > 0).then_some(train_count);
        for Row { width, seed, epoch, layer, metric, value, std_error, remark } in rows {
            let run = (network, &dataset, fitted.and(*noise), width, seed, epoch);
            file.serialize((
                run,
                layer,
                metric,
                value,
                std_error,
                remark,
                architecture,
                fitted.and(Some(loss)),
                fitted,
            ))?;
        }
    }
    Ok(file.into_inner()?)
}
