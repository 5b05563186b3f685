//! A family of runs that differ only in noise, width and seed.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use lip_autodiff::Loss;
use lip_models::{Architecture, Vit};
use lip_training::{Optimiser, Settings, Source, log_spaced_epochs};

use crate::data::{DataSpec, Provenance};
use crate::sweep::{Need, RunSpec};

/// One architecture on one data set: a column of panels, and a run for each noise level, width and seed.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub architecture: Architecture,
    /// Its own noise is not used.
    pub data: DataSpec,
    pub noise: Vec<f64>,
    pub widths: Vec<usize>,
    pub seeds: Vec<u64>,
    pub epochs: usize,
    /// Its own seed is not used.
    pub training: Settings,
    /// Weight reuse: each of these rising widths starts from the trained units of the one before it.
    pub reusing: Vec<usize>,
    pub checkpoints_per_decade: u16,
    /// Keep the weights of every checkpoint, and not only the first and the last.
    pub keep_checkpoints: bool,
    /// Measured at each checkpoint as training passes it, so that no figure has to train again for them.
    pub along: Vec<Need>,
    /// Measure all but the errors, losses and confidence on this many samples.
    pub samples: Option<NonZeroUsize>,
}

impl Setting {
    /// One run with the paper's optimiser, rate and epochs. The MLP takes the ConvNet's.
    pub fn new(architecture: Architecture, data: DataSpec) -> Self {
        let (optimiser, rate, epochs, width) = match architecture {
            Architecture::ResNet18 => (Optimiser::Sgd, 1e-4, 4000, 1),
            Architecture::Vit(Vit { heads, .. }) => (Optimiser::ADAM, 5e-4, 500, heads),
            _ => (Optimiser::Sgd, 5e-3, 500, 1),
        };
        let loss = if data.regression { Loss::Squared } else { Loss::CrossEntropy };
        Self {
            architecture,
            noise: vec![data.noise],
            data,
            widths: vec![width],
            seeds: vec![0],
            epochs,
            training: Settings { optimiser, rate, loss, ..Settings::default() },
            reusing: Vec::new(),
            checkpoints_per_decade: 6,
            keep_checkpoints: false,
            along: Vec::new(),
            samples: None,
        }
    }

    pub fn source(&self) -> &Source {
        &self.data.source
    }

    pub fn run_count(&self) -> usize {
        self.noise.len().saturating_mul(self.widths.len()).saturating_mul(self.seeds.len())
    }

    pub fn checkpoint_epochs(&self) -> Vec<usize> {
        log_spaced_epochs(self.epochs, self.checkpoints_per_decade)
    }

    pub fn data_with(&self, noise: f64) -> DataSpec {
        DataSpec { noise, ..self.data.clone() }
    }

    /// Refuses a protocol that no run could follow.
    pub fn check(&self) -> Result<()> {
        let is_possible = !self.data.regression || self.training.loss == Loss::Squared;
        ensure!(is_possible, "regression needs the squared loss");
        Ok(self.training.check()?)
    }

    pub fn run(&self, data: &Provenance, width: usize, seed: u64) -> RunSpec {
        RunSpec {
            network: self.architecture.at(width),
            data: data.clone(),
            training: Settings { seed, ..self.training },
            epochs: self.epochs,
            grown_from: self.reusing[..self.reusing.binary_search(&width).unwrap_or(0)].into(),
        }
    }
}
