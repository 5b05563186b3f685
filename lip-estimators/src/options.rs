//! The options of the iterations.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require_at_least, require_fraction};

/// Options for eigenvalues, singular values and solves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IterationOptions {
    /// The residual to reach, relative to the operator's norm (for a solve, to the right side's).
    /// Zero asks for all that rounding allows. Default 1e-4.
    pub tolerance: f64,
    /// The most products to take. Default 1,000.
    pub max_products: usize,
    /// The most vectors in a Lanczos basis; a restart briefly holds about half as many again.
    /// The default, `None`, is 32, or 8 for each wanted eigenvalue if that is more.
    pub basis_size: Option<usize>,
    /// Whether to return eigenvectors or singular vectors. Default `false`.
    pub vectors: bool,
    /// The seed of the starting vectors. Default 0.
    pub seed: u64,
}

impl Default for IterationOptions {
    fn default() -> Self {
        Self { tolerance: 1e-4, max_products: 1000, basis_size: None, vectors: false, seed: 0 }
    }
}

impl IterationOptions {
    /// The defaults, with this tolerance.
    pub fn with_tolerance(tolerance: f64) -> Self {
        Self { tolerance, ..Self::default() }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require_fraction("tolerance", self.tolerance)?;
        require_at_least("max_products", self.max_products, 1)
    }
}
