//! Convolutions and dense layers: y = W ⋆ x + b.

use super::{Context, Rule};
use crate::kernels::{Convolution, Kernels, Sink};
use crate::{Masks, Result};

pub(super) struct Affine {
    pub layer: usize,
}

impl Affine {
    fn apply<K: Kernels>(
        &self,
        on: Context<'_, K>,
        kind: Convolution,
        x: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        on.kernels.convolve(&on.plan.layers[self.layer], &on.weights[self.layer], kind, x, to, on.scratch)
    }
}

impl<K: Kernels> Rule<K> for Affine {
    fn value(&self, on: Context<'_, K>, x: &K::Buffer, masks: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        self.apply(on, Convolution::Affine(masks), x, y)
    }

    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        self.apply(on, Convolution::Linear, t, to)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        self.apply(on, Convolution::Transposed, c, to)
    }

    fn add_gradient(
        &self,
        on: Context<'_, K>,
        [x, c]: [&K::Buffer; 2],
        is_value: bool,
        sum: &mut K::Gradient,
    ) -> Result<()> {
        on.kernels.add_gradient(&on.plan.layers[self.layer], x, c, is_value, sum, on.scratch)
    }

    fn pullback_with_gradient(
        &self,
        on: Context<'_, K>,
        x_and_c: [&K::Buffer; 2],
        is_value: bool,
        sum: &mut K::Gradient,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        let layer = (&on.plan.layers[self.layer], &on.weights[self.layer]);
        on.kernels.pullback_with_gradient(layer, x_and_c, is_value, sum, to, on.scratch)
    }

    fn gradient_norms(
        &self,
        on: Context<'_, K>,
        [x, c]: [&K::Buffer; 2],
        rows: usize,
    ) -> Result<Vec<[f64; 2]>> {
        on.kernels.gradient_norms(&on.plan.layers[self.layer], x, c, rows, on.scratch)
    }
}
