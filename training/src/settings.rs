//! The settings of a run.

use lip_autodiff::Shape;
use serde::{Deserialize, Serialize};

use crate::{Error, Loss, Optimiser, Result};

/// An optimiser with a warm-up. The defaults are the paper's for the ConvNet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The rule of a step.
    pub optimiser: Optimiser,
    /// The learning rate η after the warm-up.
    pub rate: f64,
    /// SGD's momentum, or Adam's β₁.
    pub momentum: f64,
    /// λ in g ← g + λθ, on weights and biases: the `weight_decay` of PyTorch's SGD and Adam, not AdamW's.
    /// No reported loss includes it.
    pub weight_decay: f64,
    /// Whether each image is padded with zeros by an eighth of its sides, cropped back to its size at random,
    /// and mirrored half of the time. The seed, the epoch and the sample fix the draw.
    pub augment: bool,
    /// Samples in a step. An epoch's last batch may be smaller.
    pub batch_size: usize,
    /// Epochs over which the rate rises linearly from η/10, once an epoch.
    pub warmup_epochs: usize,
    /// What is minimised.
    pub loss: Loss,
    /// Fixes the order of the samples in every epoch, and their crops.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            optimiser: Optimiser::Sgd,
            rate: 5e-3,
            momentum: 0.9,
            weight_decay: 0.0,
            augment: false,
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
        self.optimiser.check(self.rate, self.momentum)?;
        let decay = self.weight_decay;
        Error::require(
            decay >= 0.0 && decay.is_finite(),
            "the weight decay",
            decay,
            "at least 0 and finite",
        )?;
        Error::require(self.batch_size > 0, "the batch size", 0.0, "at least 1")
    }

    /// Checks that the settings suit inputs of this shape: only images can be augmented.
    pub fn check_inputs(&self, shape: Shape) -> Result<()> {
        if self.augment && shape.height.min(shape.width) < 2 { Err(Error::NotImages(shape)) } else { Ok(()) }
    }

    /// The rate once `epochs` epochs are complete.
    pub fn rate_after(&self, epochs: usize) -> f64 {
        if epochs >= self.warmup_epochs {
            return self.rate;
        }
        self.rate * (0.1 + 0.9 * epochs as f64 / self.warmup_epochs as f64)
    }
}
