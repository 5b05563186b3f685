//! Why an estimator stops.

use serde::{Deserialize, Serialize};

/// Why an estimator stopped. The residual or error beside it holds in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The requested accuracy was reached.
    Converged,
    /// The products determine the answer, up to rounding.
    Exact,
    /// The tolerance is finer than the products' precision allows, and that precision was reached.
    RoundingLimit,
    /// The allowed products were spent. A fixed number of probes always ends so.
    Budget,
}

impl Stop {
    /// Whether the answer is as accurate as requested, or exact.
    pub fn is_converged(self) -> bool {
        matches!(self, Self::Converged | Self::Exact)
    }
}

/// The residual that an iteration aims at.
#[derive(Clone, Copy)]
pub(crate) struct Accuracy {
    pub requested: f64,
    /// Recurrences drive their own residual to zero, but the true one stalls about here.
    pub rounding: f64,
}

impl Accuracy {
    pub fn target(self) -> f64 {
        self.requested.max(self.rounding)
    }

    /// The reason to give once the target is met.
    pub fn reached(self) -> Stop {
        if self.requested >= self.rounding { Stop::Converged } else { Stop::RoundingLimit }
    }

    /// The residual to report for a computed one.
    pub fn reported(self, residual: f64) -> f64 {
        residual.max(self.rounding)
    }
}
