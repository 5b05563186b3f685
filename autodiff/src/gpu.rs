//! NVIDIA GPUs. Without the `cuda` feature, whatever needs one returns [`Error::NoCuda`].
//!
//! A [`Network`] runs where its parameters are, so [`Network::to_device`] with a device from [`open`] is all it takes.

// The hidden items are what `lip-training` builds its loop from.

use crate::kernels::gpu::{Rounding, Steps, cuda};
use crate::{Crop, DType, Device, Error, Examples, Loss, Network, Result, Tensor, self_test};

/// Whether this build has the `cuda` feature.
pub const IS_BUILT: bool = cfg!(feature = "cuda");

/// The number of visible GPUs. Having none is an error.
pub fn count() -> Result<usize> {
    cuda::count()
}

/// A GPU, with a new stream of its own. Networks on different streams run at the same time.
///
/// Opening or dropping a device stalls all streams of its GPU, so do neither while others train.
pub fn open(ordinal: usize) -> Result<Device> {
    let count = count()?;
    if ordinal >= count {
        return Err(Error::NoGpu(format!("number {ordinal} was asked for, but the last is {}", count - 1)));
    }
    cuda::open(ordinal)
}

/// Its number and its product name, as in `cuda:0 (NVIDIA H100 80GB HBM3)`.
pub fn name(device: &Device) -> Result<String> {
    cuda::name(device)
}

/// The memory that this process could still allocate on it.
pub fn free_bytes(device: &Device) -> Result<usize> {
    cuda::free_bytes(device)
}

/// Whether the GPU's kernels, and a [`Descent`], can take these parameters: float32 on a CUDA device.
#[doc(hidden)]
pub fn suits(parameters: &Tensor) -> bool {
    parameters.dtype() == DType::F32 && parameters.device().is_cuda()
}

/// The steps of one [`Descent::run`].
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Batches<'a> {
    /// The samples, one batch after another.
    pub order: &'a [usize],
    /// The samples in a batch. The last may have fewer.
    pub size: usize,
    /// η in θ ← θ − ηv.
    pub rate: f64,
    /// μ in v ← μv + g.
    pub momentum: f64,
    /// λ in g ← g + λθ, before the optimiser sees g.
    pub weight_decay: f64,
    /// A crop for each entry of `order`, if the inputs are to be cropped.
    pub crops: Option<&'a [Crop]>,
}

/// Means over the samples of a [`Descent::run`]. Each batch is scored before its own update.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub struct Score {
    /// The mean loss.
    pub loss: f64,
    /// The share of wrong predictions. A regression has none.
    pub error: Option<f64>,
}

/// What makes a [`Descent`] Adam. The batches' momentum is then β₁, and the velocity the mean gradient.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Adam<'a> {
    /// β₂.
    pub beta2: f64,
    /// What is added to the root of the squares.
    pub epsilon: f64,
    /// The steps taken so far.
    pub steps: usize,
    /// The flat running mean of the squared gradient.
    pub squares: &'a Tensor,
}

/// SGD with momentum, or Adam, that never leaves the GPU: each step is one CUDA graph. Convolutions may use TF32.
#[doc(hidden)]
pub struct Descent(Steps);

impl Descent {
    /// Starts from a copy of the network's parameters, which must be ones that [`suits`] accepts.
    pub fn new(network: &Network, velocity: &Tensor, adam: Option<Adam<'_>>, loss: Loss) -> Result<Self> {
        self_test::require_once(network.parameters().device())?;
        Steps::new(network.graph(), [network.parameters(), velocity], adam, loss, Rounding::Tf32).map(Self)
    }

    /// Takes a step on each batch, and only then waits. Examples that are not on the device are copied there.
    pub fn run(&mut self, examples: &Examples, batches: Batches<'_>) -> Result<Score> {
        self.0.run(examples, batches)
    }

    /// A copy of the flat parameter vector.
    pub fn parameters(&self) -> Result<Tensor> {
        self.0.parameters()
    }

    /// A copy of the flat velocity.
    pub fn velocity(&self) -> Result<Tensor> {
        self.0.velocity()
    }

    /// A copy of Adam's flat squares.
    pub fn squares(&self) -> Result<Option<Tensor>> {
        self.0.squares()
    }
}

impl std::fmt::Debug for Descent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Descent").finish_non_exhaustive()
    }
}
