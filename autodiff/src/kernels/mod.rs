//! The operations that a kernel set provides. The passes are written on these alone.

mod candle;
pub(crate) mod gpu;
mod operands;
pub(crate) mod tuned;

pub(crate) use candle::CandleKernels;
pub(crate) use operands::{Convolution, Flow, Gate, Heads, Scaling, Shift, Side, Sink, Step, Tokens};

use crate::{Affine, Geometry, Graph, Ids, Result, Shape, Smooth, Tensor};

/// Host values are float64, one row to a sample, each row in C×H×W order.
pub(crate) trait Kernels: Send + Sync + Sized + 'static {
    /// One activation, tangent or cotangent of a group.
    type Buffer: Default + Send;
    /// A thread's temporary memory.
    type Scratch: Default + Send;
    /// What is worked out once about a layer with weights.
    type Affine: Send + Sync;
    /// What is worked out once about a pooling.
    type Pool: Send + Sync;
    /// A layer's weights and biases, as the kernels want them.
    type Weights: Default + Send + Sync;
    /// A running sum of a layer's gradients. The default is zero.
    type Gradient: Default + Send;

    /// Whether single operations are parallel already, so that groups should take turns.
    const THREADS_ITSELF: bool;

    /// The most samples in a group.
    fn group_size(&self, graph: &Graph) -> usize;

    /// Lets each kernel that works in `scratch` use so many threads.
    fn lend_threads(&self, _threads: usize, _scratch: &mut Self::Scratch) {}

    fn plan_affine(&self, layer: &Affine) -> Result<Self::Affine>;

    fn plan_pool(&self, geometry: Geometry) -> Result<Self::Pool>;

    /// Prepares every layer's weights from a flat vector.
    fn pack(
        &self,
        plans: &[Self::Affine],
        flat: &Tensor,
        to: &mut [Self::Weights],
        threads: usize,
    ) -> Result<()>;

    /// Gathers the given samples of `inputs`.
    fn load(&self, inputs: &Tensor, samples: &[usize], shape: Shape, to: &mut Self::Buffer) -> Result<()>;

    fn write(&self, values: &[f64], shape: Shape, to: &mut Self::Buffer) -> Result<()>;

    fn read(&self, from: &Self::Buffer, shape: Shape, rows: usize) -> Result<Vec<f64>>;

    fn convolve(
        &self,
        plan: &Self::Affine,
        weights: &Self::Weights,
        kind: Convolution,
        from: &Self::Buffer,
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// Averages each window or, given `maxima_of`, picks from it where that activation is largest.
    fn pool(
        &self,
        plan: &Self::Pool,
        maxima_of: Option<&Self::Buffer>,
        flow: Flow,
        from: &Self::Buffer,
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// Adds the weights' gradient for input `x` and output cotangent `c`, and the biases' if `with_bias`.
    fn add_gradient(
        &self,
        plan: &Self::Affine,
        x: &Self::Buffer,
        c: &Self::Buffer,
        with_bias: bool,
        sum: &mut Self::Gradient,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// That gradient, and the transposed convolution of `c`.
    fn pullback_with_gradient(
        &self,
        (plan, weights): (&Self::Affine, &Self::Weights),
        [x, c]: [&Self::Buffer; 2],
        with_bias: bool,
        sum: &mut Self::Gradient,
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()> {
        self.convolve(plan, weights, Convolution::Transposed, c, sink, scratch)?;
        self.add_gradient(plan, x, c, with_bias, sum, scratch)
    }

    /// Each sample's squared gradient norm in the weights and in the biases.
    fn gradient_norms(
        &self,
        plan: &Self::Affine,
        x: &Self::Buffer,
        c: &Self::Buffer,
        rows: usize,
        scratch: &mut Self::Scratch,
    ) -> Result<Vec<[f64; 2]>>;

    /// γ·x̂ + β, with γ and β in `weights`.
    fn scale(
        &self,
        scaling: Scaling<'_, Self>,
        weights: &Self::Weights,
        x: &Self::Buffer,
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// Adds Σ c·x̂ to γ's gradient and, if x is a value, Σ c to β's.
    fn add_scale_gradient(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Self::Buffer; 2],
        sum: &mut Self::Gradient,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// Each sample's squared gradient norm in γ and in β.
    fn scale_gradient_norms(
        &self,
        scaling: Scaling<'_, Self>,
        x_and_c: [&Self::Buffer; 2],
        rows: usize,
        scratch: &mut Self::Scratch,
    ) -> Result<Vec<[f64; 2]>>;

    /// Each token's row of a table, in the shape of the layer's input. The rows are the layer's units.
    fn look_up(
        &self,
        plan: &Self::Affine,
        table: &Self::Weights,
        ids: Ids,
        tokens: Tokens<'_, Self::Buffer>,
        sink: Sink<'_, Self::Buffer>,
    ) -> Result<()>;

    /// Adds each token's cotangent to the gradient of its row.
    fn add_look_up_gradient(
        &self,
        plan: &Self::Affine,
        ids: Ids,
        tokens: Tokens<'_, Self::Buffer>,
        c: &Self::Buffer,
        sum: &mut Self::Gradient,
    ) -> Result<()>;

    fn shift(&self, shift: Shift, from: &Self::Buffer, sink: Sink<'_, Self::Buffer>) -> Result<()>;

    /// The derivative of the form of `heads` in one side, from the other two in their order.
    fn attend(
        &self,
        heads: Heads,
        unknown: Side,
        sides: [&Self::Buffer; 2],
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// A smooth function or one of its derivatives, at x of the given shape.
    fn smooth(
        &self,
        function: Smooth,
        x: (&Self::Buffer, Shape),
        step: Step<&Self::Buffer>,
        tokens: Tokens<'_, Self::Buffer>,
        sink: Sink<'_, Self::Buffer>,
        scratch: &mut Self::Scratch,
    ) -> Result<()>;

    /// Each sample's matrix of inner products among `buffers`.
    fn gram(&self, buffers: &[Self::Buffer], shape: Shape, rows: usize) -> Result<Vec<f64>>;

    /// sum += scale·part, leaving `part` zero.
    fn drain_into(
        &self,
        sum: &mut Self::Gradient,
        part: &mut Self::Gradient,
        scale: f64,
        threads: usize,
    ) -> Result<()>;

    /// Every layer's sum as one flat vector, leaving the sums zero. It may be written over `spare`.
    fn drain_flat(
        &self,
        plans: &[Self::Affine],
        sums: &mut [Self::Gradient],
        spare: Option<&Tensor>,
        threads: usize,
    ) -> Result<Tensor>;
}
