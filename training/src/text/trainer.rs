//! The training loop for translation.

use lip_autodiff::tensors;
use lip_autodiff::tokens::TokenLoss;
use serde::{Deserialize, Serialize};

use super::Pairs;
use crate::optimiser::State;
use crate::{Checkpoint, Error, Network, Optimiser, Result, Summary, Tensor, epoch_order};

/// The settings of a run on text. The defaults are the paper's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextSettings {
    /// The rule of a step.
    pub optimiser: Optimiser,
    /// The highest learning rate, at the end of the warm-up.
    pub rate: f64,
    /// SGD's momentum, or Adam's β₁.
    pub momentum: f64,
    /// Steps over which the rate rises linearly. After them it falls as the inverse square root of the step.
    pub warmup_steps: usize,
    /// The most positions in a batch, padding included.
    pub batch_tokens: usize,
    /// The label smoothing ε.
    pub smoothing: f64,
    /// Fixes the order of the batches in every epoch.
    pub seed: u64,
}

impl Default for TextSettings {
    fn default() -> Self {
        let optimiser = Optimiser::Adam { beta2: 0.98 };
        Self {
            optimiser,
            rate: 5e-4,
            momentum: 0.9,
            warmup_steps: 4000,
            batch_tokens: 4096,
            smoothing: 0.1,
            seed: 0,
        }
    }
}

impl TextSettings {
    /// Checks that each setting is in its range.
    pub fn check(&self) -> Result<()> {
        self.optimiser.check(self.rate, self.momentum)?;
        Error::require(
            (0.0..=1.0).contains(&self.smoothing),
            "the label smoothing",
            self.smoothing,
            "from 0 to 1",
        )
    }

    /// The rate of the step with this number, counted from 1.
    pub fn rate_at(&self, step: usize) -> f64 {
        let progress = step as f64 / self.warmup_steps.max(1) as f64;
        self.rate * progress.min(progress.sqrt().recip())
    }
}

/// A translation network in training.
#[derive(Debug)]
pub struct TextTrainer {
    network: Network,
    settings: TextSettings,
    state: State,
    batches: Vec<Tensor>,
    /// The latest epoch that took a step, and its order of the batches.
    order: (usize, Vec<usize>),
}

impl TextTrainer {
    /// Starts from the network's present parameters.
    pub fn new(network: Network, pairs: &Pairs, settings: TextSettings) -> Result<Self> {
        settings.check()?;
        let state = settings.optimiser.start(&network)?;
        let batches: Vec<_> =
            pairs.batches(settings.batch_tokens)?.into_iter().map(|(_, batch)| batch).collect();
        let order = (0, epoch_order(batches.len(), settings.seed, 0));
        Ok(Self { network, settings, state, batches, order })
    }

    /// The network as trained so far.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Limits the threads that training uses. The results do not depend on it.
    pub fn set_threads(&mut self, threads: usize) {
        self.network.set_threads(threads);
    }

    /// The number of steps taken.
    pub fn steps(&self) -> usize {
        self.state.steps
    }

    /// One update on the next batch, in an order fixed by the seed and the epoch.
    pub fn step(&mut self) -> Result<Summary> {
        let Self { network, settings, state, batches, order: (epoch, order) } = self;
        let current = state.steps / batches.len();
        if *epoch != current {
            (*epoch, *order) = (current, epoch_order(batches.len(), settings.seed, current));
        }
        let gradient =
            TokenLoss::new(network, &batches[order[state.steps % order.len()]], settings.smoothing)?
                .gradient()?;
        let (rates, threads) = ([settings.rate_at(state.steps + 1), settings.momentum], network.threads());
        let check = |vector: &Tensor| match (gradient.loss + tensors::dot(vector, vector)?).is_finite() {
            true => Ok(()),
            false => Err(Error::Diverged { epoch: current + 1 }),
        };
        // Before it can spoil the moments.
        check(&gradient.vector)?;
        network.step_parameters(|parameters| {
            let next = settings.optimiser.step(state, parameters, gradient.vector, rates, threads)?;
            check(&next).map(|()| next)
        })?;
        Ok(Summary { loss: gradient.loss, error: gradient.error })
    }

    /// Everything needed to go on from here.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.state.checkpoint(&self.network, self.state.steps / self.batches.len())
    }

    /// Goes on from a checkpoint of the same network, pairs and settings.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.state = self.settings.optimiser.resume(&mut self.network, checkpoint)?;
        Ok(())
    }
}
