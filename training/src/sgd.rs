//! Stochastic gradient descent with PyTorch's momentum.

use lip_autodiff::tensors::{like, scale_and_add};

use crate::{Result, Tensor};

/// Its tensors are updated in place, so it shares them with nobody.
#[derive(Debug)]
pub(crate) struct Sgd {
    parameters: Tensor,
    velocity: Tensor,
}

impl Sgd {
    pub fn new(parameters: &Tensor, velocity: &Tensor) -> Result<Self> {
        Ok(Self { parameters: parameters.copy()?, velocity: like(velocity, parameters)?.copy()? })
    }

    /// Takes a step and lends the new parameters.
    pub fn step(&mut self, gradient: &Tensor, rate: f64, momentum: f64) -> Result<&Tensor> {
        scale_and_add(&mut self.velocity, momentum, 1.0, gradient)?;
        scale_and_add(&mut self.parameters, 1.0, -rate, &self.velocity)?;
        Ok(&self.parameters)
    }

    pub fn velocity(&self) -> Result<Tensor> {
        Ok(self.velocity.copy()?)
    }
}
