//! What a sweep gives of one setting at one noise level.

use std::collections::{BTreeMap, BTreeSet};

use crate::plot::Point;
use crate::row::{Row, group, over_seeds};
use crate::setting::Setting;
use crate::table::Table;

#[derive(Clone, Debug)]
pub struct Results {
    pub setting: Setting,
    pub noise: f64,
    pub table: Table,
}

impl Results {
    /// Without any rows yet. A `train_count` of 0 says that nothing is trained.
    pub fn new(setting: Setting, noise: f64, train_count: usize) -> Self {
        let reuse = if setting.reusing.is_empty() { "" } else { ",reuse" };
        let table = Table {
            network: setting.architecture.name().into(),
            architecture: format!("{}{reuse}", setting.architecture),
            dataset: setting.source().to_string(),
            noise: Some(noise),
            loss: setting.training.loss,
            train_count,
            training: (train_count > 0).then_some((setting.epochs, setting.training)),
            rows: Vec::new(),
        };
        Self { setting, noise, table }
    }

    /// A metric's rows for the whole network, at any epoch.
    pub fn rows_of<'a>(&'a self, metric: &'a str) -> impl Iterator<Item = &'a Row> {
        self.table.rows.iter().filter(move |row| row.metric == metric && row.layer.is_empty())
    }

    /// The final values of a metric at the setting's widths.
    pub fn by_width(&self, metric: &str, layer: &str) -> Vec<Point> {
        self.table.curve_at(&self.setting.widths, metric, layer)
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
        self.table
            .rows
            .iter()
            .filter(|row| row.metric == metric && !row.layer.is_empty() && seen.insert(&row.layer))
            .collect()
    }
}
