//! Max pooling: y = x at the first largest value of each window. Derivatives pass through that one place.

use super::{Context, Rule};
use crate::Result;
use crate::kernels::{Flow, Kernels, Sink};

pub(super) struct MaxPool<P>(pub P);

impl<K: Kernels> Rule<K> for MaxPool<K::Pool> {
    fn tangent(
        &self,
        on: Context<'_, K>,
        x: &K::Buffer,
        t: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        on.kernels.pool(&self.0, Some(x), Flow::Forward, t, to, on.scratch)
    }

    fn pullback(
        &self,
        on: Context<'_, K>,
        x: &K::Buffer,
        c: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        on.kernels.pool(&self.0, Some(x), Flow::Back, c, to, on.scratch)
    }
}
