//! Pooling: y = the mean of each window, or x at its first largest value. Derivatives pass through that one place.

use super::{Context, Rule};
use crate::Result;
use crate::kernels::{Flow, Kernels, Sink};

pub(super) struct Pool<P> {
    pub plan: P,
    /// For max pooling, the stage of x.
    pub maxima_of: Option<usize>,
}

impl<K: Kernels> Rule<K> for Pool<K::Pool> {
    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.pool(&self.plan, self.maxima_of.map(|x| &on.values[x]), Flow::Forward, t, to, on.scratch)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.pool(&self.plan, self.maxima_of.map(|x| &on.values[x]), Flow::Back, c, to, on.scratch)
    }
}
