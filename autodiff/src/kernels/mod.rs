//! The operations that a kernel set provides. The passes are written on these alone.

mod candle;
pub(crate) mod gpu;
pub(crate) mod tuned;

pub(crate) use candle::CandleKernels;

use crate::{Affine, Geometry, Masks, Result, Shape, Tensor};

/// Where a kernel's result r goes: to ← gate(r), or gate(to + r) with `add`.
pub(crate) struct Sink<'a, B> {
    pub to: &'a mut B,
    pub add: bool,
    pub gate: Gate<&'a B>,
}

#[derive(Clone, Copy)]
pub(crate) enum Gate<R> {
    Open,
    /// max(r, 0). NaN stays NaN, so that divergence shows.
    Relu,
    /// The ReLU's derivative: zero wherever this activation is.
    Where(R),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convolution {
    /// W ⋆ x + b.
    Affine(Masks),
    /// W ⋆ x.
    Linear,
    /// The adjoint of `Linear`.
    Transposed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Forward,
    /// The adjoint.
    Back,
}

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
    fn group_size(&self) -> usize;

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

    /// Each sample's squared gradient norm in the weights and in the biases.
    fn gradient_norms(
        &self,
        plan: &Self::Affine,
        x: &Self::Buffer,
        c: &Self::Buffer,
        rows: usize,
        scratch: &mut Self::Scratch,
    ) -> Result<Vec<[f64; 2]>>;

    /// Each sample's matrix of inner products among `buffers`.
    fn gram(&self, buffers: &[Self::Buffer], shape: Shape, rows: usize) -> Result<Vec<f64>>;

    /// sum += scale·part, leaving `part` zero.
    fn drain_into(&self, sum: &mut Self::Gradient, part: &mut Self::Gradient, scale: f64) -> Result<()>;

    /// Every layer's sum as one flat vector, leaving the sums zero.
    fn drain_flat(
        &self,
        plans: &[Self::Affine],
        sums: &mut [Self::Gradient],
        threads: usize,
    ) -> Result<Tensor>;
}
