//! The value, tangent and pullback of each kind of layer.
//!
//! Most kinds are linear in their input, and linear in their weights or in a partner. A Hessian product needs
//! nothing more of them. Only the smooth kinds have a second-order rule.

mod affine;
mod attention;
mod lookup;
mod pool;
mod scale;
mod shift;
mod smooth;

use crate::engine::Plan;
use crate::kernels::{Kernels, Side, Sink, Tokens};
use crate::{Graph, Masks, Operation, Result, Shape, Term};

/// What a rule works with.
pub(crate) struct Context<'a, K: Kernels> {
    pub kernels: &'a K,
    pub plan: &'a Plan<K>,
    /// The parameters or, for their tangent, the direction.
    pub weights: &'a [K::Weights],
    pub constants: &'a [K::Weights],
    /// Each stage's value. In the forward pass, only the earlier ones.
    pub values: &'a [K::Buffer],
    /// The value or the tangent of the edge's partner. Without a partner it is never read.
    pub partner: &'a K::Buffer,
    pub scratch: &'a mut K::Scratch,
}

impl<'a, K: Kernels> Context<'a, K> {
    fn tokens(&self) -> Tokens<'a, K::Buffer> {
        Tokens { buffer: &self.values[0], shape: self.plan.graph.input_shape() }
    }
}

/// A layer y(x).
pub(crate) trait Rule<K: Kernels>: Send + Sync {
    /// y(x). A layer without a bias is its own tangent.
    fn value(&self, on: Context<'_, K>, x: &K::Buffer, _masks: Masks, y: Sink<'_, K::Buffer>) -> Result<()> {
        self.tangent(on, x, y)
    }

    /// (∂y/∂x)·t.
    fn tangent(&self, on: Context<'_, K>, t: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()>;

    /// (∂y/∂x)ᵀ·c.
    fn pullback(&self, on: Context<'_, K>, c: &K::Buffer, to: Sink<'_, K::Buffer>) -> Result<()>;

    /// The change of that pullback as x moves along t. Only [`Edge::is_curved`] ones are asked.
    fn curvature(
        &self,
        _on: Context<'_, K>,
        _t_and_c: [&K::Buffer; 2],
        _to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        Ok(())
    }

    /// Adds (∂y/∂weights)ᵀ·c at `x` to `sum`. Unless `x` is a value it is a tangent, which meets no bias.
    fn add_gradient(
        &self,
        _on: Context<'_, K>,
        _x_and_c: [&K::Buffer; 2],
        _is_value: bool,
        _sum: &mut K::Gradient,
    ) -> Result<()> {
        Ok(())
    }

    /// That gradient and the pullback of c, which may share work.
    fn pullback_with_gradient(
        &self,
        on: Context<'_, K>,
        [x, c]: [&K::Buffer; 2],
        is_value: bool,
        sum: &mut K::Gradient,
        to: Sink<'_, K::Buffer>,
    ) -> Result<()> {
        self.pullback(Context { scratch: &mut *on.scratch, ..on }, c, to)?;
        self.add_gradient(on, [x, c], is_value, sum)
    }

    /// Each sample's squared norm of that gradient, in the weights and in the biases.
    fn gradient_norms(
        &self,
        _on: Context<'_, K>,
        _x_and_c: [&K::Buffer; 2],
        rows: usize,
    ) -> Result<Vec<[f64; 2]>> {
        Ok(vec![[0.0; 2]; rows])
    }
}

/// How a stage depends on one earlier stage. A product of two stages is two edges.
pub(crate) struct Edge<K: Kernels> {
    pub input: usize,
    pub operation: Operation,
    pub partner: Option<usize>,
    /// True for a product's second edge, whose value the first one gives.
    pub is_mirror: bool,
    pub rule: Box<dyn Rule<K>>,
}

impl<K: Kernels> Edge<K> {
    /// False where the input only names rows of a table.
    pub fn is_differentiable(&self) -> bool {
        !matches!(self.operation, Operation::Lookup { .. })
    }

    pub fn is_curved(&self) -> bool {
        matches!(self.operation, Operation::Smooth(_))
    }
}

/// The edges of one term of a stage.
pub(crate) fn edges<K: Kernels>(
    kernels: &K,
    graph: &Graph,
    stage: usize,
    term: Term,
) -> Result<Vec<Edge<K>>> {
    let Term { input, operation } = term;
    let shape = |stage: usize| -> Shape { graph.stages()[stage].shape };
    let edge = |rule| Edge { input, operation, partner: operation.partner(), is_mirror: false, rule };
    let product = |partner, heads, own, result, queries| {
        let (rule, mirror) = attention::rules(heads, [shape(queries), shape(partner)], own, result);
        let mirror = Edge { input: partner, partner: Some(input), is_mirror: true, ..edge(Box::new(mirror)) };
        Ok(vec![edge(Box::new(rule)), mirror])
    };
    Ok(vec![edge(match operation {
        Operation::Affine(layer) => Box::new(affine::Affine { layer }),
        Operation::Scale { layer, frozen } => Box::new(scale::Scale { layer, frozen }),
        Operation::Lookup { table, ids } => Box::new(lookup::Lookup { table, ids }),
        Operation::Average(geometry) => {
            Box::new(pool::Pool { plan: kernels.plan_pool(geometry)?, maxima_of: None })
        }
        Operation::Max(geometry) => {
            Box::new(pool::Pool { plan: kernels.plan_pool(geometry)?, maxima_of: Some(input) })
        }
        Operation::Shift { by, factor } => {
            Box::new(crate::kernels::Shift { by, factor, from: shape(input), to: shape(stage) })
        }
        Operation::Smooth(function) => Box::new(smooth::SmoothLayer { function, input, output: stage }),
        Operation::Scores { keys, heads } => return product(keys, heads, Side::Queries, Side::Pairs, input),
        Operation::Mix { values, heads } => return product(values, heads, Side::Pairs, Side::Queries, stage),
    })])
}
