//! The rows of any model with the settings that they share, and their CSV file.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use lip_autodiff::Loss;
use lip_training::Settings;

use crate::plot::Point;
use crate::row::{Row, group, over_seeds};
use crate::study::Rule;

/// The settings that are neither the model, its data, its width nor its seed.
pub const SETTINGS: [&str; 11] = [
    "noise",
    "loss",
    "train_size",
    "epochs",
    "optimiser",
    "rate",
    "momentum",
    "batch_size",
    "warmup_epochs",
    "weight_decay",
    "augment",
];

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
    /// The epochs and the settings of networks that train in epochs.
    pub training: Option<(usize, Settings)>,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn is_final(&self, row: &Row) -> bool {
        self.training.is_none_or(|(epochs, _)| row.epoch == Some(epochs))
    }

    /// The final values of a metric against width. A width without any value is a gap.
    pub fn curve_at(&self, widths: &[usize], metric: &str, layer: &str) -> Vec<Point> {
        let groups = self.finals(metric, layer);
        widths.iter().map(|width| over_seeds(*width as f64, groups.get(width))).collect()
    }

    /// Those of the whole model, at the widths that have a row for it.
    pub fn curve(&self, metric: &str) -> Vec<Point> {
        self.finals(metric, "").iter().map(|(&width, rows)| over_seeds(width as f64, Some(rows))).collect()
    }

    fn finals(&self, metric: &str, layer: &str) -> BTreeMap<usize, Vec<&Row>> {
        let wanted = |row: &&Row| row.metric == metric && row.layer == layer && self.is_final(row);
        group(self.rows.iter().filter(wanted), |row| row.width)
    }

    /// The smallest width at which every run that did not diverge ends with zero train error.
    pub fn threshold(&self) -> Option<usize> {
        self.curve("train_error").iter().find(|point| point.y == 0.0).map(|point| point.x as usize)
    }

    /// The value of each of [`SETTINGS`]. Those that do not apply are empty.
    pub fn settings(&self) -> [String; SETTINGS.len()] {
        if self.train_count == 0 {
            return Default::default();
        }
        let noise = self.noise.map_or(String::new(), |noise| noise.to_string());
        let loss = if self.loss == Loss::Squared { "squared" } else { "cross-entropy" };
        let trained = |value: fn(usize, Settings) -> String| {
            self.training.map_or(String::new(), |(epochs, settings)| value(epochs, settings))
        };
        [
            noise,
            loss.into(),
            self.train_count.to_string(),
            trained(|epochs, _| epochs.to_string()),
            trained(|_, settings| Rule(settings.optimiser).name().into()),
            trained(|_, settings| settings.rate.to_string()),
            trained(|_, settings| settings.momentum.to_string()),
            trained(|_, settings| settings.batch_size.to_string()),
            trained(|_, settings| settings.warmup_epochs.to_string()),
            trained(|_, settings| settings.weight_decay.to_string()),
            trained(|_, settings| settings.augment.to_string()),
        ]
    }
}

/// Joins the tables that have the same model, data and settings. A run that is in several counts once.
pub fn merged(tables: Vec<Table>) -> Vec<Table> {
    let (mut places, mut merged) = (HashMap::new(), Vec::<Table>::new());
    for table in tables {
        let key = (table.architecture.clone(), table.dataset.clone(), table.settings());
        let place = *places.entry(key).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(earlier) => earlier.rows.extend(table.rows),
            None => merged.push(table),
        }
    }
    for Table { rows, .. } in &mut merged {
        let mut seen = HashSet::new();
        rows.retain(|row| {
            seen.insert((row.width, row.seed, row.epoch, row.metric.clone(), row.layer.clone()))
        });
        rows.sort_by_key(|row| (row.width, row.seed));
    }
    merged
}

/// A spreadsheet would run a path that starts like a formula. With ./ it is the same path, and text.
pub fn as_text(path: &str) -> String {
    format!("{}{path}", if path.starts_with(['=', '+', '-', '@', '\t', '\r']) { "./" } else { "" })
}

/// Every row, as a tidy CSV file.
pub fn csv(tables: &[Table]) -> Result<Vec<u8>> {
    let mut file = csv::Writer::from_writer(Vec::new());
    let columns = "network,dataset,noise,width,seed,epoch,layer,metric,value,std_error,remark,architecture";
    file.write_record(columns.split(',').chain(SETTINGS.into_iter().skip(1)))?;
    for table in tables {
        let (dataset, [noise, settings @ ..]) = (as_text(&table.dataset), table.settings());
        for Row { width, seed, epoch, layer, metric, value, std_error, remark } in &table.rows {
            let run = (&table.network, &dataset, &noise, width, seed, epoch);
            file.serialize((run, layer, metric, value, std_error, remark, &table.architecture, &settings))?;
        }
    }
    Ok(file.into_inner()?)
}
