//! Traces of the curvature matrices, and the choice of a method.

mod products;
mod pullbacks;

use serde::{Deserialize, Serialize};

use crate::{Curvature, Error, Estimate, Matrix, PerSample, Result};

/// The fewest probes that show their own error.
const FEWEST_PROBES: usize = 2;

/// How a trace is found. The Fisher matrix's and the gradient noise's take one exact pass, unless Hutchinson's
/// method is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TraceMethod {
    /// The cheapest of the others that is valid for the network and reaches this standard error.
    Auto {
        /// The standard error as a share of the trace.
        relative_error: f64,
    },
    /// One pullback for each class. The Hessian of a network that is not piecewise linear takes one product for
    /// each parameter instead, and at most 20,000.
    Exact,
    /// Exact on the least certain tenth of the samples, with random pullbacks on the others. It is refused for
    /// the Hessian of a network that is not piecewise linear.
    Sampled {
        /// Pullbacks for each of those others: at least 2.
        probes: usize,
    },
    /// For such a Hessian: tr G, plus Hutchinson's estimate of tr(H − G), which varies far less than that of tr H.
    Corrected {
        /// The number of products: at least 2.
        probes: usize,
    },
    /// The paper's: the mean of zᵀAz over random signs z, each a product over all samples. It uses 100.
    Hutchinson {
        /// The number of products: at least 2.
        probes: usize,
    },
}

impl Default for TraceMethod {
    fn default() -> Self {
        Self::Auto { relative_error: 0.01 }
    }
}

/// A trace and its parts. The standard errors are those of the random probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The whole trace.
    pub total: Estimate,
    /// Each layer's name and its share.
    pub layers: Vec<(String, Estimate)>,
    /// The method that gave it. Never `Auto`.
    pub method: TraceMethod,
    /// Each sample's term of the mean. The methods that take products have none.
    pub per_sample: Option<PerSample>,
    /// The same for each of `layers`, or nothing.
    pub per_sample_by_layer: Vec<PerSample>,
}

impl Trace {
    /// The trace over a `population` from which the examples were drawn at random: the total and each layer then
    /// have both of their errors. `None` for the methods that take products.
    pub fn in_population(mut self, population: usize) -> Option<Self> {
        let layers = self.layers.iter_mut().map(|(_, estimate)| estimate).zip(&self.per_sample_by_layer);
        for (estimate, terms) in layers.chain([(&mut self.total, self.per_sample.as_ref()?)]) {
            // The spread of the terms holds the probes' noise already, but the finite population shrinks that part too.
            let drawn = (terms.values().len() as f64 / population as f64).min(1.0);
            estimate.std_error = terms.mean_in(population).std_error.hypot(estimate.std_error * drawn.sqrt());
        }
        Some(self)
    }

    /// Adds the errors of an independent trace of the same layers to this one's.
    pub fn with_errors_of(mut self, other: &Self) -> Self {
        let layers = self.layers.iter_mut().zip(&other.layers).map(|(own, other)| (&mut own.1, other.1));
        for (own, other) in layers.chain([(&mut self.total, other.total)]) {
            own.std_error = own.std_error.hypot(other.std_error);
        }
        self
    }
}

impl Curvature<'_> {
    /// The trace, whole and by layer. Probes are keyed by the seed and the sample, not by the batch.
    pub fn trace(&self, method: TraceMethod, seed: u64) -> Result<Trace> {
        if let TraceMethod::Sampled { probes }
        | TraceMethod::Hutchinson { probes }
        | TraceMethod::Corrected { probes } = method
        {
            Error::require(probes >= FEWEST_PROBES, "the number of probes", probes as f64, "at least 2")?;
        }
        match (method, self.matrix) {
            (TraceMethod::Hutchinson { probes }, _) => self.hutchinson(probes, seed),
            (_, Matrix::EmpiricalFisher | Matrix::GradientNoise) => self.gradient_trace(),
            (_, Matrix::Hessian) if !self.network.graph().is_piecewise_linear() => self.curved(method, seed),
            (TraceMethod::Auto { relative_error }, _) => self.cheapest(relative_error, seed),
            (TraceMethod::Exact | TraceMethod::Corrected { .. }, _) => self.exact(),
            (TraceMethod::Sampled { probes }, _) => self.sampled(probes, seed),
        }
    }
}
