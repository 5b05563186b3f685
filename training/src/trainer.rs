//! The training loop.

use lip_autodiff::{random, tensors};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::sgd::Sgd;
use crate::{Checkpoint, Error, Examples, Network, Result, Settings};

/// A network in training.
#[derive(Debug)]
pub struct Trainer {
    network: Network,
    settings: Settings,
    sgd: Sgd,
    epoch: usize,
}

/// Means over a step or an epoch. Each batch is scored before its own update.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The mean loss.
    pub loss: f64,
    /// The share of wrong predictions.
    pub error: f64,
}

impl Trainer {
    /// Starts from the network's present parameters.
    pub fn new(network: Network, settings: Settings) -> Result<Self> {
        settings.check()?;
        let sgd = Sgd::new(network.parameters(), &network.parameters().zeros_like()?)?;
        Ok(Self { network, settings, sgd, epoch: 0 })
    }

    /// The network as trained so far.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Ends training and returns the network.
    pub fn into_network(self) -> Network {
        self.network
    }

    /// Limits the threads that training uses. The results do not depend on it.
    pub fn set_threads(&mut self, threads: usize) {
        self.network.set_threads(threads);
    }

    /// The number of completed epochs.
    pub fn epoch(&self) -> usize {
        self.epoch
    }

    /// One update on the examples at `batch`, at the present epoch's rate.
    pub fn step(&mut self, examples: &Examples, batch: &[usize]) -> Result<Summary> {
        let gradient = self.network.batch_gradient(examples, batch, self.settings.loss)?;
        if !gradient.loss.is_finite() {
            return Err(Error::Diverged { epoch: self.epoch + 1 });
        }
        let rate = self.settings.rate_after(self.epoch);
        self.network.set_parameters(self.sgd.step(&gradient.vector, rate, self.settings.momentum)?)?;
        Ok(Summary { loss: gradient.loss, error: gradient.error })
    }

    /// One pass over the examples, in an order fixed by the seed and the epoch.
    pub fn run_epoch(&mut self, examples: &Examples) -> Result<Summary> {
        let examples = examples.like(self.network.parameters())?;
        let mut order: Vec<usize> = (0..examples.count()).collect();
        order.shuffle(&mut random::stream(self.settings.seed, "batch order", self.epoch as u64));
        let mut mean = Summary::default();
        for batch in order.chunks(self.settings.batch_size) {
            let (summary, share) = (self.step(&examples, batch)?, batch.len() as f64 / order.len() as f64);
            mean =
                Summary { loss: mean.loss + share * summary.loss, error: mean.error + share * summary.error };
        }
        self.epoch += 1;
        match tensors::first_non_finite(self.network.parameters())? {
            Some(_) => Err(Error::Diverged { epoch: self.epoch }),
            None => Ok(mean),
        }
    }

    /// Everything needed to go on from here.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(Checkpoint {
            epoch: self.epoch,
            parameters: self.network.parameters().clone(),
            velocity: self.sgd.velocity()?,
        })
    }

    /// Goes on from a checkpoint of the same network and settings.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.network.graph().check_flat("the checkpoint's velocity", &checkpoint.velocity)?;
        self.network.set_parameters(&checkpoint.parameters)?;
        self.sgd = Sgd::new(self.network.parameters(), &checkpoint.velocity)?;
        self.epoch = checkpoint.epoch;
        Ok(())
    }
}
