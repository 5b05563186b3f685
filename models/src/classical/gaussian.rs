//! Linear regression on Gaussian features, whose risk is known exactly (Belkin, Hsu and Xu).

use std::f64::consts::PI;

use faer::{ColRef, Mat};
use lip_autodiff::random;
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::least_squares::singular_values;
use super::{Solutions, checks, nested_minimum_norm};
use crate::Result;

/// Trials that are fitted side by side before they are summed in order.
const TRIALS_AT_ONCE: usize = 64;

/// y = ⟨β, x⟩ + σε for standard normal x and ε, fitted by minimum-norm least squares on the first p features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaussianRegression {
    /// β.
    pub coefficients: Vec<f64>,
    /// σ².
    pub noise_variance: f64,
    /// n, the size of a training set.
    pub samples: usize,
}

/// E(y − ⟨β̂, x⟩)² over training sets and a new sample, and its three parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Risk {
    /// The whole.
    pub total: f64,
    /// ‖Eβ̂ − β‖².
    pub squared_bias: f64,
    /// E‖β̂ − Eβ̂‖².
    pub variance: f64,
    /// σ².
    pub noise: f64,
}

/// A [`Risk`] from resampled training sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RiskEstimate {
    /// Each part is unbiased, so the squared bias can be negative where the variance is huge.
    pub risk: Risk,
    /// Of the total. Within about 10 of p = n the tails are too heavy for it to be trusted.
    pub std_error: f64,
}

/// Welford's running mean of vectors, and the sum of their squared distances from it.
#[derive(Clone, Default)]
struct Spread {
    count: f64,
    mean: Vec<f64>,
    squares: f64,
}

impl GaussianRegression {
    /// The closed form. It is `None` within 1 of p = n, where the risk is infinite, and for more features than β has.
    pub fn exact_risk(&self, features: usize) -> Option<Risk> {
        let gap = features.abs_diff(self.samples);
        let (inside, outside) = self.coefficients.split_at_checked(features).filter(|_| gap > 1)?;
        let (inside, outside) = (squared_norm(inside), squared_norm(outside));
        // The mean fit is this share of the true coefficients.
        let seen = (self.samples as f64 / features as f64).min(1.0);
        let unexplained = outside + self.noise_variance;
        let amplified = unexplained * features.min(self.samples) as f64 / (gap - 1) as f64;
        Some(Risk {
            total: inside * (1.0 - seen) + unexplained + amplified,
            squared_bias: inside * (1.0 - seen).powi(2) + outside,
            variance: inside * seen * (1.0 - seen) + amplified,
            noise: self.noise_variance,
        })
    }

    /// The risk at each of the rising feature `counts`, over `trials` training sets. Each fit's own risk,
    /// ‖β̂ − β‖² + σ², is exact.
    pub fn simulate(&self, counts: &[usize], trials: usize, seed: u64) -> Result<Vec<RiskEstimate>> {
        checks::require(trials > 1, "the number of trials", "at least 2")?;
        checks::require(self.noise_variance >= 0.0, "the noise variance", "at least 0")?;
        let mut spreads = vec![(Spread::default(), Spread::default()); counts.len()];
        for start in (0..trials).step_by(TRIALS_AT_ONCE) {
            let batch = (start..trials.min(start + TRIALS_AT_ONCE)).into_par_iter();
            for solutions in
                batch.map(|trial| self.fit(counts, seed, trial as u64)).collect::<Result<Vec<_>>>()?
            {
                for (solution, (fits, risks)) in solutions.iter().zip(&mut spreads) {
                    let fit: Vec<f64> = solution.col(0).iter().copied().collect();
                    risks.add(&[self.squared_distance(&fit) + self.noise_variance]);
                    fits.add(&fit);
                }
            }
        }
        let estimate = |(fits, risks): &(Spread, Spread)| RiskEstimate {
            risk: Risk {
                total: risks.mean[0],
                squared_bias: self.squared_distance(&fits.mean) - fits.variance() / fits.count,
                variance: fits.variance(),
                noise: self.noise_variance,
            },
            std_error: (risks.variance() / risks.count).sqrt(),
        };
        Ok(spreads.iter().map(estimate).collect())
    }

    fn fit(&self, counts: &[usize], seed: u64, trial: u64) -> Result<Solutions> {
        let design = design(self.samples, self.coefficients.len(), seed, trial)?;
        let signal = &design * ColRef::from_slice(&self.coefficients);
        let mut stream = random::stream(seed, "target noise", trial);
        let targets = Mat::from_fn(self.samples, 1, |sample, _| {
            signal[sample] + self.noise_variance.sqrt() * stream.sample::<f64, _>(StandardNormal)
        });
        nested_minimum_norm(design.as_ref(), targets.as_ref(), counts, 0.0)
    }

    /// From β, for a fit on the first features.
    fn squared_distance(&self, fit: &[f64]) -> f64 {
        let inside: f64 = fit.iter().zip(&self.coefficients).map(|(fit, truth)| (fit - truth).powi(2)).sum();
        inside + squared_norm(&self.coefficients[fit.len()..])
    }
}

impl Spread {
    fn add(&mut self, values: &[f64]) {
        self.count += 1.0;
        self.mean.resize(values.len(), 0.0);
        for (mean, value) in self.mean.iter_mut().zip(values) {
            let step = value - *mean;
            *mean += step / self.count;
            self.squares += step * (value - *mean);
        }
    }

    fn variance(&self) -> f64 {
        self.squares / (self.count - 1.0)
    }
}

/// The singular values of X/√n, largest first, for the X that [`GaussianRegression::simulate`] draws in `trial`.
pub fn gaussian_singular_values(samples: usize, features: usize, seed: u64, trial: u64) -> Result<Vec<f64>> {
    checks::require(samples > 0 && features > 0, "the numbers of samples and features", "at least 1")?;
    singular_values((design(samples, features, seed, trial)? / (samples as f64).sqrt()).as_ref())
}

/// The limit of the spectrum of XᵀX/n, for standard normal X of n rows and p columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MarchenkoPastur {
    /// p/n.
    pub ratio: f64,
}

impl MarchenkoPastur {
    /// The ends of the non-zero eigenvalues, (1 ∓ √(p/n))².
    pub fn edges(self) -> (f64, f64) {
        ((1.0 - self.ratio.sqrt()).powi(2), (1.0 + self.ratio.sqrt()).powi(2))
    }

    /// The density of the min(n, p) non-zero eigenvalues. It integrates to 1.
    pub fn density(self, eigenvalue: f64) -> f64 {
        let (low, high) = self.edges();
        if eigenvalue <= low || eigenvalue >= high {
            return 0.0;
        }
        ((high - eigenvalue) * (eigenvalue - low)).sqrt() / (2.0 * PI * self.ratio.min(1.0) * eigenvalue)
    }
}

/// Drawn column by column, so that fewer features are the first columns of more.
fn design(samples: usize, features: usize, seed: u64, trial: u64) -> Result<Mat<f64>> {
    let (mut design, mut stream) =
        (checks::zeros(samples, features)?, random::stream(seed, "gaussian design", trial));
    let values = design.col_iter_mut().flat_map(|column| column.iter_mut());
    values.for_each(|value| *value = stream.sample(StandardNormal));
    Ok(design)
}

fn squared_norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}
