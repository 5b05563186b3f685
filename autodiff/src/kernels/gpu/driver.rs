//! The few things that need the toolkit and a device.
#![cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a driver reads these"))]

use crate::{Geometry, Result, Tensor};

/// A place in the device's memory. Zero is the null pointer.
pub(crate) type Address = u64;

/// Which of a convolution's three operands is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unknown {
    Output,
    Input,
    Weights,
}

/// How a convolution may round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rounding {
    /// Plain float32 sums of products, which keep zeros and ties exact.
    Direct,
    /// Float32, where Winograd's method is allowed.
    Float32,
    /// The factors may be cut to 10 bits, for the tensor cores.
    Tf32,
}

/// A convolution on `[sample][row][column][channel]` images, with `[unit][tap][channel]` weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub unknown: Unknown,
    pub rounding: Rounding,
    pub rows: usize,
    pub geometry: Geometry,
}

/// Where a [`Problem`]'s float32 arrays are.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub input: Address,
    pub weights: Address,
    pub output: Address,
    pub workspace: Address,
    /// Whether the result is added to what is there.
    pub add: bool,
}

/// One piece of work for the device.
pub(crate) enum Command {
    /// A kernel of `source/` on at least one thread. `words` are its argument struct.
    Launch { kernel: &'static str, threads: i32, words: Vec<u64> },
    /// The workspace has the size that [`Driver::workspace_bytes`] gave.
    Convolve(Problem, Operands),
}

/// Queues work behind all that candle has queued on the same device.
pub(crate) trait Driver: Send + Sync {
    /// Where a float32, float64 or 64-bit integer tensor's first value is.
    fn address(&self, tensor: &Tensor) -> Result<Address>;

    fn workspace_bytes(&self, problem: &Problem) -> Result<usize>;

    /// # Safety
    /// All that the command touches must be allocated, and may be freed only in stream order.
    unsafe fn submit(&self, command: &Command) -> Result<()>;

    /// Joins commands into one graph, without running them. Each must have been submitted before.
    fn record(&self, commands: &[Command]) -> Result<Box<dyn Recording>>;
}

/// A CUDA graph.
pub(crate) trait Recording: Send + Sync {
    /// # Safety
    /// As for [`Driver::submit`], with each of its commands. The driver that made it must still be there.
    unsafe fn replay(&mut self) -> Result<()>;
}
