//! The trained part of a normalisation: y = γ·x̂ + β in each channel, where x̂ = x or a frozen s·x + m.

use super::{Context, Rule};
use crate::kernels::{Kernels, Scaling, Sink};
use crate::{Masks, Result};

pub(super) struct Scale {
    pub layer: usize,
    pub frozen: Option<usize>,
}

impl Scale {
    fn scaling<'a, K: Kernels>(&self, on: &Context<'a, K>, is_value: bool) -> Scaling<'a, K> {
        Scaling {
            plan: &on.plan.layers[self.layer],
            frozen: self.frozen.map(|at| &on.constants[at]),
            is_value,
        }
    }
}

impl<K: Kernels> Rule<K> for Scale {
    fn value(&self, on: Context<'_, K>, x: &K::Buffer, _: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.scale(self.scaling(&on, true), &on.weights[self.layer], x, y, on.scratch)
    }

    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.scale(self.scaling(&on, false), &on.weights[self.layer], t, to, on.scratch)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        self.tangent(on, c, to)
    }

    fn add_gradient(
        &self,
        on: Context<'_, K>,
        x_and_c: [&K::Buffer; 2],
        is_value: bool,
        sum: &mut K::Gradient,
    ) -> Result<()> {
        on.kernels.add_scale_gradient(self.scaling(&on, is_value), x_and_c, sum, on.scratch)
    }

    fn gradient_norms(
        &self,
        on: Context<'_, K>,
        x_and_c: [&K::Buffer; 2],
        rows: usize,
    ) -> Result<Vec<[f64; 2]>> {
        on.kernels.scale_gradient_norms(self.scaling(&on, true), x_and_c, rows, on.scratch)
    }
}
