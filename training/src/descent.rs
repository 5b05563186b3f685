//! Taking steps on batches of examples, on the CPU or as a GPU's graphs.

use lip_autodiff::gpu::{self, Adam, Batches, Score};
use lip_autodiff::tensors::scale_and_add;

use crate::optimiser::State;
use crate::{Checkpoint, Examples, Network, Optimiser, Result, Settings, Summary};

#[derive(Debug)]
pub(crate) enum Descent {
    /// A gradient pass and an update for each step.
    Plain(State),
    /// Whole steps as CUDA graphs, and their number so far.
    Gpu(Box<gpu::Descent>, usize),
}

impl Descent {
    /// Goes on from the network's parameters and the optimiser's state.
    pub fn new(network: &Network, state: State, settings: &Settings) -> Result<Self> {
        if !gpu::suits(network.parameters()) {
            return Ok(Self::Plain(state));
        }
        let adam = match (settings.optimiser, &state.squares) {
            (Optimiser::Adam { beta2 }, Some(squares)) => {
                Some(Adam { beta2, epsilon: Optimiser::EPSILON, steps: state.steps, squares })
            }
            _ => None,
        };
        Ok(Self::Gpu(
            Box::new(gpu::Descent::new(network, &state.velocity, adam, settings.loss)?),
            state.steps,
        ))
    }

    /// Takes a step on each batch, and leaves the new parameters in the network. If a loss is not finite, nor
    /// is the mean, and the network keeps parameters from before that step.
    pub fn run(
        &mut self,
        network: &mut Network,
        examples: &Examples,
        batches: Batches<'_>,
        settings: &Settings,
    ) -> Result<Summary> {
        match self {
            Self::Gpu(descent, steps) => {
                let Score { loss, error } = descent.run(examples, batches)?;
                *steps += batches.order.len().div_ceil(batches.size);
                if loss.is_finite() {
                    network.set_parameters(&descent.parameters()?)?;
                }
                Ok(Summary { loss, error })
            }
            Self::Plain(state) => {
                let mut mean = Summary { loss: 0.0, error: Some(0.0) };
                let mut crops = batches.crops.map(|crops| crops.chunks(batches.size));
                for batch in batches.order.chunks(batches.size) {
                    let mut gradient = match crops.as_mut().and_then(Iterator::next) {
                        Some(crops) => {
                            let cropped = examples.select_cropped(batch, crops)?;
                            network.batch_gradient(
                                &cropped,
                                &Vec::from_iter(0..batch.len()),
                                settings.loss,
                            )?
                        }
                        None => network.batch_gradient(examples, batch, settings.loss)?,
                    };
                    let share = batch.len() as f64 / batches.order.len() as f64;
                    mean.loss += share * gradient.loss;
                    mean.error = mean.error.zip(gradient.error).map(|(mean, error)| mean + share * error);
                    if !gradient.loss.is_finite() {
                        break;
                    }
                    let (Batches { rate, momentum, weight_decay, .. }, threads) =
                        (batches, network.threads());
                    network.step_parameters(|parameters| {
                        if weight_decay > 0.0 {
                            scale_and_add(&mut gradient.vector, 1.0, weight_decay, parameters)?;
                        }
                        settings.optimiser.step(state, parameters, gradient.vector, [rate, momentum], threads)
                    })?;
                }
                Ok(mean)
            }
        }
    }

    pub fn checkpoint(&self, network: &Network, epoch: usize) -> Result<Checkpoint> {
        Ok(match self {
            Self::Plain(state) => state.checkpoint(network, epoch)?,
            Self::Gpu(descent, steps) => {
                let (parameters, velocity) = (descent.parameters()?, descent.velocity()?);
                Checkpoint { epoch, steps: *steps, parameters, velocity, squares: descent.squares()? }
            }
        })
    }
}
