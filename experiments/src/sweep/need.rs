//! What is to be measured of a run.

use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::data::Split;
use crate::measure::Metric;

/// One measurement of every run of a sweep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub metric: Metric,
    pub split: Split,
    /// At every checkpoint, or else only at the end.
    pub over_epochs: bool,
    /// Use at most this many samples, unless the setting has a number of its own.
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

    /// As in a CSV file.
    pub fn name(self) -> String {
        self.split.qualify(&self.metric.name())
    }
}

/// Reads names such as `lipschitz` and `test_error`.
impl FromStr for Need {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let qualified =
            name.split_once('_').and_then(|(split, rest)| Some((Split::from_str(split, false).ok()?, rest)));
        let (split, metric) = qualified.unwrap_or((Split::Train, name));
        let metric = Metric::from_str(metric, false).ok().with_context(|| {
            let names: Vec<_> = Metric::value_variants().iter().map(|metric| metric.name()).collect();
            format!(
                "the metrics are {}, each with an optional split before it, as in test_error",
                names.join(", ")
            )
        })?;
        ensure!(split.is_labelled() || !metric.needs_labels(), "the {} inputs have no labels", split.name());
        Ok(Self::of(metric).on(split))
    }
}
