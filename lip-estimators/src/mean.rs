//! The mean of independent samples, with its standard error and confidence interval.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::error::{Result, finite, require, require_at_least};

/// A closed interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Its lower end.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
}

impl Interval {
    /// Whether `value` lies in the interval.
    pub fn contains(&self, value: f64) -> bool {
        (self.lower..=self.upper).contains(&value)
    }

    /// Student's interval for an estimate whose standard error has `freedom` ≥ 1 degrees of freedom.
    pub(crate) fn student(value: f64, std_error: f64, freedom: usize, confidence: f64) -> Result<Self> {
        require_confidence(confidence)?;
        let (freedom, tail) = (freedom as f64, (1.0 - confidence) / 2.0);
        let quantile = match StudentsT::new(0.0, 1.0, freedom) {
            Ok(student) if freedom <= 1e4 => -student.inverse_cdf(tail),
            // Inverting the beta function is unreliable out here; this expansion errs by O(1/freedom²).
            _ => {
                let z = -Normal::standard().inverse_cdf(tail);
                z + (z.powi(3) + z) / (4.0 * freedom)
            }
        };
        Ok(Self { lower: value - quantile * std_error, upper: value + quantile * std_error })
    }
}

pub(crate) fn require_confidence(confidence: f64) -> Result<()> {
    require(confidence > 0.0 && confidence < 1.0, "confidence", confidence, "between 0 and 1")
}

/// The mean and spread of a stream of independent samples, by Welford's update.
///
/// ```
/// use lip_estimators::RunningMean;
///
/// let mean: RunningMean = [1.0, 2.0, 3.0, 6.0].into_iter().collect();
/// assert_eq!(mean.mean(), Some(3.0));
/// assert!(mean.interval(0.95)?.contains(4.0));
/// # Ok::<(), lip_estimators::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunningMean {
    count: usize,
    pub(crate) mean: f64,
    squared_deviations: f64,
}

impl RunningMean {
    /// Adds a sample.
    pub fn push(&mut self, sample: f64) {
        self.merge(&Self { count: 1, mean: sample, squared_deviations: 0.0 });
    }

    /// Adds all the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.count > 0 {
            let share = other.count as f64 / (self.count + other.count) as f64;
            let step = other.mean - self.mean;
            self.squared_deviations += other.squared_deviations + step * step * share * self.count as f64;
            self.mean += step * share;
            self.count += other.count;
        }
    }

    /// The number of samples.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The mean, once there is a sample.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    /// The unbiased variance of one sample, once there are two.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squared_deviations / (self.count - 1) as f64)
    }

    /// The standard error of the mean, once there are two samples.
    pub fn std_error(&self) -> Option<f64> {
        self.variance().map(|variance| (variance / self.count as f64).sqrt())
    }

    /// Student's interval for the mean at a `confidence` such as 0.95. It needs two finite samples,
    /// and about 30 to keep its promise when they are skewed.
    pub fn interval(&self, confidence: f64) -> Result<Interval> {
        require_at_least("the number of samples", self.count, 2)?;
        let std_error = finite("the standard error", self.std_error_or_infinity())?;
        Interval::student(self.mean, std_error, self.count - 1, confidence)
    }

    pub(crate) fn std_error_or_infinity(&self) -> f64 {
        self.std_error().unwrap_or(f64::INFINITY)
    }
}

impl Extend<f64> for RunningMean {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| self.push(sample));
    }
}

impl FromIterator<f64> for RunningMean {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut mean = Self::default();
        mean.extend(samples);
        mean
    }
}
