//! The training loop.

use std::ops::ControlFlow;

use lip_autodiff::gpu::Batches;
use lip_autodiff::tensors;
use serde::{Deserialize, Serialize};

use crate::augment::draw_crops;
use crate::descent::Descent;
use crate::{Checkpoint, Error, Examples, Network, Result, Settings, epoch_order};

/// A network in training, on the device of its parameters.
///
/// On a GPU each step is one CUDA graph, and nothing is read back within an epoch. Move the examples there
/// once, with [`Examples::like`].
#[derive(Debug)]
pub struct Trainer {
    network: Network,
    settings: Settings,
    descent: Descent,
    epoch: usize,
}

/// Means over a step or an epoch. Each batch is scored before its own update.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The mean loss.
    pub loss: f64,
    /// The share of wrong predictions. A regression has none.
    pub error: Option<f64>,
}

impl Trainer {
    /// Starts from the network's present parameters.
    pub fn new(network: Network, settings: Settings) -> Result<Self> {
        settings.check()?;
        settings.check_inputs(network.graph().input_shape())?;
        let descent = Descent::new(&network, settings.optimiser.start(&network)?, &settings)?;
        Ok(Self { network, settings, descent, epoch: 0 })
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
        self.descend(examples, batch, batch.len())
    }

    /// An update for each batch of `order`, at the present epoch's rate. On a GPU it waits only at the end.
    pub fn steps(&mut self, examples: &Examples, order: &[usize]) -> Result<Summary> {
        self.descend(examples, order, self.settings.batch_size)
    }

    fn descend(&mut self, examples: &Examples, order: &[usize], size: usize) -> Result<Summary> {
        if order.is_empty() {
            return Err(lip_autodiff::Error::NoSamples.into());
        }
        let Settings { momentum, weight_decay, augment, seed, .. } = self.settings;
        let rate = self.settings.rate_after(self.epoch);
        let crops = augment.then(|| draw_crops(examples.shape(), seed, self.epoch, order));
        let mean = self.descent.run(
            &mut self.network,
            examples,
            Batches { order, size, rate, momentum, weight_decay, crops: crops.as_deref() },
            &self.settings,
        )?;
        if mean.loss.is_finite() { Ok(mean) } else { Err(Error::Diverged { epoch: self.epoch + 1 }) }
    }

    /// One pass over the examples, in an order fixed by the seed and the epoch.
    pub fn run_epoch(&mut self, examples: &Examples) -> Result<Summary> {
        let examples = examples.like(self.network.parameters())?;
        let mean = self.steps(&examples, &epoch_order(examples.count(), self.settings.seed, self.epoch))?;
        self.epoch += 1;
        match tensors::first_non_finite(self.network.parameters())? {
            Some(_) => Err(Error::Diverged { epoch: self.epoch }),
            None => Ok(mean),
        }
    }

    /// Runs epochs until `epochs` are complete, those before a [`restore`](Self::restore) included, and returns
    /// the summaries of those that it ran.
    ///
    /// After each epoch the callback sees the trainer and that epoch's summary. A break or an error ends the run.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use lip_training::{Error, Settings, Source, Trainer};
    ///
    /// let data = Source::FashionSmall.load("data")?.with_train_size(256)?;
    /// let network = "mlp:32".parse::<lip_models::NetworkSpec>()?.build(data.train.shape(), data.classes, 0)?;
    /// let mut trainer = Trainer::new(network, Settings { rate: 0.05, ..Settings::default() })?;
    /// trainer.train(&data.train, 500, |trainer, summary| {
    ///     println!("epoch {}: loss {:.3}", trainer.epoch(), summary.loss);
    ///     Ok::<_, Error>(if summary.loss < 0.5 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    /// })?;
    /// assert!(trainer.epoch() < 500);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn train<E: From<Error>>(
        &mut self,
        examples: &Examples,
        epochs: usize,
        mut callback: impl FnMut(&Self, Summary) -> Result<ControlFlow<()>, E>,
    ) -> Result<Vec<Summary>, E> {
        let examples = examples.like(self.network.parameters()).map_err(Error::from)?;
        let mut history = Vec::new();
        while self.epoch < epochs {
            let summary = self.run_epoch(&examples)?;
            history.push(summary);
            if callback(self, summary)?.is_break() {
                break;
            }
        }
        Ok(history)
    }

    /// Everything needed to go on from here.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.descent.checkpoint(&self.network, self.epoch)
    }

    /// Goes on from a checkpoint of the same network and settings, made on any device.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let state = self.settings.optimiser.resume(&mut self.network, checkpoint)?;
        self.descent = Descent::new(&self.network, state, &self.settings)?;
        self.epoch = checkpoint.epoch;
        Ok(())
    }
}
