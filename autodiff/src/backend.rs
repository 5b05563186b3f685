//! The choice of kernels.

use std::sync::Arc;

use crate::engine::{Program, Runners};
use crate::kernels::gpu::GpuKernels;
use crate::kernels::{CandleKernels, tuned};
use crate::{Error, Graph, Result, Tensor, gpu, self_test, tensors};

/// Which kernels run a network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// For float32, the tuned kernels or the GPU's. For float64, candle's. On the CPU, a network that stores over
    /// 2²³ values for one sample takes candle's too, if it has attention or only dense layers.
    /// A GPU first has to pass a short [`self_test`], once in a process.
    #[default]
    Auto,
    /// The tuned float32 CPU kernels. Results have the same bits on any number of threads.
    Tuned(InstructionSet),
    /// The float32 kernels for NVIDIA GPUs, without that self-test.
    Gpu {
        /// Samples that go through together. `None` fits them to the memory that is free.
        batch_size: Option<usize>,
    },
    /// candle's operations, on any device and in float32 or float64: the reference for the tuned kernels.
    Candle {
        /// Samples that go through together. `None` fits them to a fixed amount of memory.
        batch_size: Option<usize>,
    },
}

/// The vector instructions of the tuned kernels. They are detected when the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// x86-64 with 16 lanes.
    Avx512,
    /// x86-64 with 8 lanes and fused multiply-add.
    Avx2,
    /// 64-bit Arm, with 4 lanes.
    Neon,
    /// 4 lanes in plain Rust, for any processor.
    Portable,
}

impl InstructionSet {
    /// Those that this processor has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable]
            .into_iter()
            .filter(|&set| tuned::find(set).is_some())
    }

    /// The fastest that this processor has.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }
}

impl Backend {
    pub(crate) fn compile(self, graph: &Arc<Graph>, parameters: &Tensor) -> Result<Runners> {
        let tunable = tensors::is_host_f32(parameters);
        if self == Self::Auto {
            self_test::require_once(parameters.device())?;
        }
        match self {
            Self::Auto if tunable && tuned::fits(graph) => {
                Self::Tuned(InstructionSet::best()).compile(graph, parameters)
            }
            Self::Auto if gpu::suits(parameters) => Self::Gpu { batch_size: None }.compile(graph, parameters),
            Self::Auto => Self::Candle { batch_size: None }.compile(graph, parameters),
            Self::Tuned(_) if !tunable => Err(Error::NotTunable),
            Self::Tuned(set) => tuned::find(set).ok_or(Error::InstructionSet(set))?(graph, parameters),
            Self::Gpu { batch_size } => Ok(Runners::new(Program::new(
                GpuKernels::new(graph, parameters, batch_size)?,
                graph,
                parameters,
            )?)),
            Self::Candle { batch_size } => {
                Ok(Runners::new(Program::new(CandleKernels::new(parameters, batch_size), graph, parameters)?))
            }
        }
    }
}
