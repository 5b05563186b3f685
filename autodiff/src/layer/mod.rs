//! The value, tangent and pullback of each kind of layer.
//!
//! No kind needs a second-order rule: each is piecewise linear in its input and linear in its weights.

mod affine;
mod average_pool;
mod max_pool;

use crate::kernels::{Kernels, Sink};
use crate::{Masks, Operation, Result};

/// What a rule works with. `weights` are the parameters or, for their tangent, the direction.
pub(crate) struct Context<'a, K: Kernels> {
    pub kernels: &'a K,
    pub plans: &'a [K::Affine],
    pub weights: &'a [K::Weights],
    pub scratch: &'a mut K::Scratch,
}

/// A layer y(x).
pub(crate) trait Rule<K: Kernels>: Send + Sync {
    /// y(x). A layer without a bias is its own tangent.
    fn value(
        &self,
        context: Context<'_, K>,
        x: &K::Buffer,
        _masks: Masks,
        y: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        self.tangent(context, x, x, y)
    }

    /// (∂y/∂x)·t.
    fn tangent(
        &self,
        context: Context<'_, K>,
        x: &K::Buffer,
        t: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()>;

    /// (∂y/∂x)ᵀ·c.
    fn pullback(
        &self,
        context: Context<'_, K>,
        x: &K::Buffer,
        c: &K::Buffer,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()>;
}

pub(crate) fn rule<K: Kernels>(kernels: &K, operation: Operation) -> Result<Box<dyn Rule<K>>> {
    Ok(match operation {
        Operation::Affine(layer) => Box::new(affine::Affine { layer }),
        Operation::Average(geometry) => Box::new(average_pool::AveragePool(kernels.plan_pool(geometry)?)),
        Operation::Max(geometry) => Box::new(max_pool::MaxPool(kernels.plan_pool(geometry)?)),
    })
}
