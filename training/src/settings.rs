//! The settings of a run.

use serde::{Deserialize, Serialize};

use crate::{Error, Loss, Result};

/// SGD with momentum and warm-up. The defaults are the paper's for the ConvNet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The learning rate η after the warm-up.
    pub rate: f64,
    /// μ in PyTorch's form: v ← μv + g, then θ ← θ − ηv.
    pub momentum: f64,
    /// Samples in a step. An epoch's last batch may be smaller.
    pub batch_size: usize,
    /// Epochs over which the rate rises linearly from η/10, once an epoch.
    pub warmup_epochs: usize,
    /// What is minimised.
    pub loss: Loss,
    /// Fixes the order of the samples in every epoch.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rate: 5e-3,
            momentum: 0.9,
            batch_size: 128,
            warmup_epochs: 5,
            loss: Loss::CrossEntropy,
            seed: 0,
        }
    }
}

impl Settings {
    /// Checks that each setting is in its range.
    pub fn check(&self) -> Result<()> {
        Error::require(
            self.rate > 0.0 && self.rate.is_finite(),
            "the learning rate",
            self.rate,
            "positive and finite",
        )?;
        Error::require(
            (0.0..1.0).contains(&self.momentum),
            "the momentum",
            self.momentum,
            "at least 0 and below 1",
        )?;
        Error::require(self.batch_size > 0, "the batch size", 0.0, "at least 1")
    }

    /// The rate once `epochs` epochs are complete.
    pub fn rate_after(&self, epochs: usize) -> f64 {
        if epochs >= self.warmup_epochs {
            return self.rate;
        }
        self.rate * (0.1 + 0.9 * epochs as f64 / self.warmup_epochs as f64)
    }
}
