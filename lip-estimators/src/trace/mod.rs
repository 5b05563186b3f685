//! The trace: tr A = tr QᵀAQ + E[z·Az], for orthonormal Q and probes z projected off Q.
//!
//! The estimators differ in how they choose Q, and in whether the products that chose it are used
//! again. All take their error, and their decision to stop, from probes independent of Q.

mod sketch;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::mean::{Interval, RunningMean};
use crate::operator::SymmetricOperator;
use crate::sampling::{Estimate, MIN_PROBES, Sampler, SamplingOptions};
use crate::stop::Stop;
use crate::vector::{Vector, project_out};
use sketch::Sketch;

/// An estimate of the trace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The estimate.
    pub value: f64,
    /// Its standard error. Rounding is not included.
    pub std_error: f64,
    /// Student's interval at the requested confidence. It covers too seldom below 30 independent probes.
    pub interval: Interval,
    /// The products taken.
    pub products: usize,
    /// Why the sampling stopped.
    pub stop: Stop,
}

impl Trace {
    fn exact(value: f64, products: usize) -> Self {
        let interval = Interval { lower: value, upper: value };
        Self { value, std_error: 0.0, interval, products, stop: Stop::Exact }
    }
}

/// The trace, from one product for each dimension.
pub fn exact_trace<O: SymmetricOperator>(operator: O) -> Result<Trace> {
    hutchinson(operator, &SamplingOptions::fixed(usize::MAX))
}

/// Hutchinson's estimator: the mean of z·Az. The best choice where many eigenvalues carry the trace.
pub fn hutchinson<O: SymmetricOperator>(operator: O, options: &SamplingOptions) -> Result<Trace> {
    estimate(Sampler::new(operator, options)?, 0, false)
}

/// Hutch++: up to a third of the products find the dominant subspace, as many take its trace exactly,
/// and the rest probe the remainder.
pub fn hutch_plus_plus<O: SymmetricOperator>(operator: O, options: &SamplingOptions) -> Result<Trace> {
    let sampler = Sampler::new(operator, options)?;
    let rank = sampler.budget / 3;
    estimate(sampler, rank, false)
}

/// XTrace: as Hutch++, but each vector that finds the subspace also probes what the others leave.
/// The best choice where a few eigenvalues carry the trace.
///
/// Those samples are correlated, so their own spread is too small. At least 30 products (a third of a
/// budget below 90) go to independent probes, which confirm the error and are averaged in.
pub fn xtrace<O: SymmetricOperator>(operator: O, options: &SamplingOptions) -> Result<Trace> {
    let sampler = Sampler::new(operator, options)?;
    let rank = (sampler.budget - MIN_PROBES.min(sampler.budget / 3)) / 2;
    estimate(sampler, rank, true)
}

fn estimate<O: SymmetricOperator>(mut sampler: Sampler<O>, rank: usize, reuse_sketch: bool) -> Result<Trace> {
    let rank = rank.min(sampler.options.max_rank).min(sampler.budget.saturating_sub(2) / 2);
    let sketch = Sketch::grow(&mut sampler, rank)?;
    if sketch.spans_range {
        return Ok(Trace::exact(sketch.trace(), sampler.products()));
    }
    let reused = if reuse_sketch { sketch.leave_one_out() } else { RunningMean::default() };
    let mut deflated = Deflated { sketch, reused, independent: RunningMean::default() };
    let Some(stop) = sampler.refine(&mut deflated)? else {
        return Ok(Trace::exact(sampler.exact_diagonal()?.iter().sum(), sampler.products()));
    };
    let (value, std_error) = deflated.value_and_error();
    let interval =
        Interval::student(value, std_error, deflated.independent.count() - 1, sampler.options.confidence)?;
    Ok(Trace { value, std_error, interval, products: sampler.products(), stop })
}

struct Deflated<V> {
    sketch: Sketch<V>,
    /// XTrace's samples of the trace, if they are used.
    reused: RunningMean,
    /// The samples of the trace from fresh probes.
    independent: RunningMean,
}

impl<V: Vector> Estimate<V> for Deflated<V> {
    fn prepare(&self, probe: &mut V) -> Result<()> {
        self.sketch.basis.iter().try_for_each(|direction| project_out(probe, direction).map(drop))
    }

    fn add(&mut self, probe: &V, product: &V) -> Result<()> {
        self.independent.push(self.sketch.trace() + probe.dot(product)?);
        Ok(())
    }

    fn value_and_error(&self) -> (f64, f64) {
        let (fresh, fresh_error) = (self.independent.mean, self.independent.std_error_or_infinity());
        let (Some(own_variance), Some(fresh_variance)) =
            (self.reused.variance(), self.independent.variance())
        else {
            return (fresh, fresh_error);
        };
        // XTrace's samples shape one another's subspaces, so each counts as half an independent one.
        // The weights depend on the counts alone, which keeps the average unbiased.
        let worth = self.reused.count() as f64 / 2.0;
        let weight = worth / (worth + self.independent.count() as f64);
        let reused_error = (own_variance.max(fresh_variance) / worth).sqrt();
        let value = weight * self.reused.mean + (1.0 - weight) * fresh;
        (value, (weight * reused_error).hypot((1.0 - weight) * fresh_error))
    }
}
