//! Stored measurements, and reading all of a store's.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::RunSpec;
use crate::data::Split;
use crate::measure::Measurements;
use crate::progress::say;
use crate::results::{Results, Row};
use crate::setting::Setting;
use crate::store::{self, Record, Run, Spec, Status};

/// A file of a run's `measurements`: all that one computation gave.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub epoch: usize,
    pub split: Split,
    /// The size of the subset, if one was asked for.
    pub samples: Option<NonZeroUsize>,
    pub values: Measurements,
}

impl Measured {
    /// The rows of the values whose names are `wanted`.
    pub fn rows(&self, blank: &Row, wanted: impl Fn(&str) -> bool) -> Vec<Row> {
        let values = self.values.iter().filter(|(name, _)| wanted(name));
        values.flat_map(|(name, value)| blank.measured(self.epoch, self.split, name, value)).collect()
    }
}

/// Everything that has been measured of the store's runs, grouped by all settings but the width and the seed.
/// Files that cannot be read are named and left out.
pub fn stored_results(out: &Path, wanted: impl Fn(&RunSpec) -> bool) -> Result<Vec<Results>> {
    let mut groups: BTreeMap<String, Results> = BTreeMap::new();
    for folder in store::entries(&out.join(RunSpec::SHELF))? {
        let Some(run) = told(Run::<RunSpec>::open(&folder)).filter(|run| wanted(run.spec())) else {
            continue;
        };
        let (spec, setting) = (run.spec(), Setting::around(run.spec()));
        let group = format!("{setting:?} {} {}", spec.data.sha256, run.asked.maker.device);
        let results = groups.entry(group).or_insert_with(|| Results::new(setting, &spec.data));
        results.setting.widths.push(spec.network.width);
        results.setting.seeds.push(spec.training.seed);
        results.rows.extend(rows(&run)?);
    }
    let tidy = |mut results: Results| {
        results.setting.widths.sort_unstable();
        results.setting.widths.dedup();
        results.setting.seeds.sort_unstable();
        results.setting.seeds.dedup();
        results.rows.sort_by_key(|row| (row.width, row.seed, row.epoch));
        results
    };
    Ok(groups.into_values().map(tidy).collect())
}

/// Of several measurements of one thing, the one on the most samples counts, and then the newest.
fn rows(run: &Run<RunSpec>) -> Result<Vec<Row>> {
    let Record { spec, status, .. } = &run.asked;
    let blank = Row::blank(spec.network.width, spec.training.seed);
    if let Status::Diverged(epoch) = status {
        return Ok(vec![blank.diverged(*epoch)]);
    }
    let mut found = Vec::new();
    for path in store::entries(&run.folder.measurements())? {
        let Some(measured) = told(store::read_json::<Measured>(&path)).flatten() else { continue };
        let rank = (measured.samples.map_or(usize::MAX, usize::from), path.metadata()?.modified()?);
        found.push((rank, measured));
    }
    found.sort_by_key(|&(rank, _)| rank);
    let what = |measured: &Measured| {
        (measured.epoch, measured.split.name(), measured.values.first().map(|value| value.0.clone()))
    };
    let best: BTreeMap<_, _> = found.iter().map(|(_, measured)| (what(measured), measured)).collect();
    Ok(best.into_values().flat_map(|measured| measured.rows(&blank, |_| true)).collect())
}

fn told<T>(read: Result<T>) -> Option<T> {
    read.inspect_err(|error| say(format_args!("left out: {error:#}"))).ok()
}
