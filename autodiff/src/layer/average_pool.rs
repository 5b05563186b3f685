//! Average pooling: y = the mean of each window.

use super::{Context, Rule};
use crate::Result;
use crate::kernels::{Flow, Kernels, Sink};

pub(super) struct AveragePool<P>(pub P);

impl<K: Kernels> Rule<K> for AveragePool<K::Pool> {
    fn tangent(
        &self,
        on: Context<'_, K>,
        _: &K::Buffer,
        t: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        on.kernels.pool(&self.0, None, Flow::Forward, t, to, on.scratch)
    }

    fn pullback(
        &self,
        on: Context<'_, K>,
        _: &K::Buffer,
        c: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        on.kernels.pool(&self.0, None, Flow::Back, c, to, on.scratch)
    }
}
