//! Functions with a second derivative. [`Step`] has their formulas.

use super::{Context, Rule};
use crate::kernels::{Kernels, Sink, Step};
use crate::{Masks, Result, Smooth};

pub(super) struct SmoothLayer {
    pub function: Smooth,
    /// The stages of x and y.
    pub input: usize,
    pub output: usize,
}

impl SmoothLayer {
    fn apply<K: Kernels>(
        &self,
        on: Context<'_, K>,
        step: Step<&K::Buffer>,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        let x = (&on.values[self.input], on.plan.graph.stages()[self.input].shape);
        on.kernels.smooth(self.function, x, step, on.tokens(), to, on.scratch)
    }
}

impl<K: Kernels> Rule<K> for SmoothLayer {
    fn value(&self, on: Context<'_, K>, _: &K::Buffer, _: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        self.apply(on, Step::Value, y)
    }

    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        let y = &on.values[self.output];
        self.apply(on, Step::Tangent { y, t }, to)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        let y = &on.values[self.output];
        self.apply(on, Step::Pullback { y, c }, to)
    }

    fn curvature(&self, on: Context<'_, K>, [t, c]: [&K::Buffer; 2], to: Sink<'_, K::Buffer>) -> Result<()> {
        let y = &on.values[self.output];
        self.apply(on, Step::Curvature { y, t, c }, to)
    }
}
