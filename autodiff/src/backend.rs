//! The choice of kernels.

use std::sync::Arc;

use crate::engine::{Program, Runner};
use crate::kernels::{CandleKernels, tuned};
use crate::{Error, Graph, Result, Tensor, tensors};

/// Which kernels run a network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// The tuned kernels for float32 on the CPU, and candle's for everything else.
    #[default]
    Auto,
    /// The tuned float32 CPU kernels. Results have the same bits on any number of threads.
    Tuned(InstructionSet),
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
    pub(crate) fn compile(self, graph: &Arc<Graph>, parameters: &Tensor) -> Result<Box<dyn Runner>> {
        let tunable = tensors::is_host_f32(parameters);
        match self {
            Self::Auto if tunable => Self::Tuned(InstructionSet::best()).compile(graph, parameters),
            Self::Auto => Self::Candle { batch_size: None }.compile(graph, parameters),
            Self::Tuned(_) if !tunable => Err(Error::NotTunable),
            Self::Tuned(set) => tuned::find(set).ok_or(Error::InstructionSet(set))?(graph),
            Self::Candle { batch_size } => {
                Program::boxed(CandleKernels::new(graph, parameters, batch_size), graph)
            }
        }
    }
}
