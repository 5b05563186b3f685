//! A stored measurement.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::data::Split;
use crate::measure::Measurements;
use crate::row::Row;

/// A file of a run's `measurements`: all that one computation gave.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub epoch: usize,
    pub split: Split,
    /// Of the examples that the split is, or is made from.
    pub sha256: String,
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
