//! Embeddings: y = a table's row for each token. The engine finds their per-sample norms, as tables may be tied.

use super::{Context, Rule};
use crate::kernels::{Kernels, Sink};
use crate::{Error, Ids, Masks, Result, Table};

pub(super) struct Lookup {
    pub table: Table,
    pub ids: Ids,
}

impl<K: Kernels> Rule<K> for Lookup {
    fn value(&self, on: Context<'_, K>, _: &K::Buffer, _: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        let (plan, table) = match self.table {
            Table::Layer(at) => (&on.plan.layers[at], &on.weights[at]),
            Table::Constant(at) => (&on.plan.constants[at], &on.constants[at]),
        };
        on.kernels.look_up(plan, table, self.ids, on.tokens(), y)
    }

    fn tangent(&self, _: Context<'_, K>, _: &K::Buffer, _: Sink<'_, K::Buffer>) -> Result<()> {
        Err(Error::IntegerInputs)
    }

    fn pullback(&self, _: Context<'_, K>, _: &K::Buffer, _: Sink<'_, K::Buffer>) -> Result<()> {
        Err(Error::IntegerInputs)
    }

    fn add_gradient(
        &self,
        on: Context<'_, K>,
        [_, c]: [&K::Buffer; 2],
        _: bool,
        sum: &mut K::Gradient,
    ) -> Result<()> {
        let Table::Layer(layer) = self.table else { return Ok(()) };
        on.kernels.add_look_up_gradient(&on.plan.layers[layer], self.ids, on.tokens(), c, sum)
    }
}
