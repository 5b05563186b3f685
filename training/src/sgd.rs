//! Stochastic gradient descent with PyTorch's momentum.

use lip_autodiff::gpu::{self, Batches, Descent, Score};
use lip_autodiff::tensors::{like, scale_and_add};

use crate::{Examples, Loss, Network, Result, Summary, Tensor};

#[derive(Debug)]
pub(crate) enum Sgd {
    /// A gradient pass and an update for each step. The tensors change in place, so they are shared with nobody.
    Plain { parameters: Tensor, velocity: Tensor, loss: Loss },
    /// Whole steps as CUDA graphs.
    Gpu(Box<Descent>),
}

impl Sgd {
    pub fn new(network: &Network, velocity: &Tensor, loss: Loss) -> Result<Self> {
        let parameters = network.parameters();
        if gpu::suits(parameters) {
            return Ok(Self::Gpu(Box::new(Descent::new(network, velocity, loss)?)));
        }
        Ok(Self::Plain {
            parameters: parameters.copy()?,
            velocity: like(velocity, parameters)?.copy()?,
            loss,
        })
    }

    /// Takes a step on each batch, and leaves the new parameters in the network. If a loss is not finite, nor
    /// is the mean, and the network keeps parameters from before that step.
    pub fn run(
        &mut self,
        network: &mut Network,
        examples: &Examples,
        batches: Batches<'_>,
    ) -> Result<Summary> {
        match self {
            Self::Gpu(descent) => {
                let Score { loss, error } = descent.run(examples, batches)?;
                if loss.is_finite() {
                    network.set_parameters(&descent.parameters()?)?;
                }
                Ok(Summary { loss, error })
            }
            Self::Plain { parameters, velocity, loss } => {
                let mut mean = Summary::default();
                for batch in batches.order.chunks(batches.size) {
                    let gradient = network.batch_gradient(examples, batch, *loss)?;
                    let share = batch.len() as f64 / batches.order.len() as f64;
                    mean.loss += share * gradient.loss;
                    mean.error += share * gradient.error;
                    if !gradient.loss.is_finite() {
                        break;
                    }
                    scale_and_add(velocity, batches.momentum, 1.0, &gradient.vector)?;
                    scale_and_add(parameters, 1.0, -batches.rate, velocity)?;
                    network.set_parameters(parameters)?;
                }
                Ok(mean)
            }
        }
    }

    pub fn velocity(&self) -> Result<Tensor> {
        Ok(match self {
            Self::Plain { velocity, .. } => velocity.copy()?,
            Self::Gpu(descent) => descent.velocity()?,
        })
    }
}
