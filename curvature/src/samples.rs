//! A quantity at each sample, and its summaries.

use lip_estimators::RunningMean;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A number with its standard error, which is 0 if nothing about it is random.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The number.
    pub value: f64,
    /// Its standard error.
    pub std_error: f64,
}

/// One finite value for each sample, in the samples' order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerSample(Vec<f64>);

impl PerSample {
    /// Checks that every value is finite. The error calls them `quantity`.
    pub fn new(quantity: &'static str, values: Vec<f64>) -> Result<Self> {
        match values.iter().position(|value| !value.is_finite()) {
            Some(sample) => Err(Error::NonFiniteSample { quantity, sample }),
            None => Ok(Self(values)),
        }
    }

    /// The values.
    pub fn values(&self) -> &[f64] {
        &self.0
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// √(mean of the squares).
    pub fn root_mean_square(&self) -> f64 {
        self.squares().mean().sqrt()
    }

    /// The largest value.
    pub fn max(&self) -> f64 {
        self.0.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// The mean over a `population` from which these samples were drawn at random without replacement.
    pub fn mean_in(&self, population: usize) -> Estimate {
        let std_error = sampling_error(self.0.iter().copied().collect(), self.0.len(), population);
        Estimate { value: self.mean(), std_error }
    }

    /// The root mean square over such a population, with its error to first order.
    pub fn root_mean_square_in(&self, population: usize) -> Estimate {
        let Estimate { value, std_error } = self.squares().mean_in(population);
        Estimate {
            value: value.sqrt(),
            std_error: if value > 0.0 { std_error / (2.0 * value.sqrt()) } else { 0.0 },
        }
    }

    fn squares(&self) -> Self {
        Self(self.0.iter().map(|value| value * value).collect())
    }
}

/// The standard error of a mean of `parts` that cover `drawn` of a population. One part gives no estimate: ∞.
pub(crate) fn sampling_error(parts: RunningMean, drawn: usize, population: usize) -> f64 {
    if drawn >= population {
        return 0.0;
    }
    parts.std_error().unwrap_or(f64::INFINITY) * (1.0 - drawn as f64 / population as f64).sqrt()
}
