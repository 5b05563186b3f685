//! Moving tokens along a sequence: y[p + by] = factor·x[p]. Its adjoint moves them back.

use super::{Context, Rule};
use crate::Result;
use crate::kernels::{Kernels, Shift, Sink};

impl<K: Kernels> Rule<K> for Shift {
    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.shift(*self, t, to)
    }

    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()> {
        on.kernels.shift(Self { by: -self.by, from: self.to, to: self.from, ..*self }, c, to)
    }
}
