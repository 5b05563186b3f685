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
        on.kernels.convolve(&on.plans[self.layer], &on.weights[self.layer], kind, x, to, on.scratch)
    }
}

impl<K: Kernels> Rule<K> for Affine {
    fn value(&self, on: Context<'_, K>, x: &K::Buffer, masks: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        self.apply(on, Convolution::Affine(masks), x, y)
    }

    fn tangent(
        &self,
        on: Context<'_, K>,
        _: &K::Buffer,
        t: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        self.apply(on, Convolution::Linear, t, to)
    }

    fn pullback(
        &self,
        on: Context<'_, K>,
        _: &K::Buffer,
        c: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        self.apply(on, Convolution::Transposed, c, to)
    }
}
