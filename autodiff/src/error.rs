//! What can go wrong while building or running a network.

use crate::{DType, InstructionSet, Shape};

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a graph, its parameters or its data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("cannot build {layer}: {reason}")]
    Layer { layer: String, reason: String },
    #[error("the node belongs to another graph")]
    ForeignNode,
    #[error("{what} has shape {found:?}, but the network needs {expected:?}")]
    Dimensions { what: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("the inputs have shape {found:?}, but the network takes N×{expected}")]
    InputShape { expected: Shape, found: Vec<usize> },
    #[error("the inputs have shape {0:?}, but must be N×C×H×W or N×D")]
    InputRank(Vec<usize>),
    #[error("the parameter {0} is missing")]
    MissingParameter(String),
    #[error("the network has no parameter {0}")]
    UnknownParameter(String),
    #[error("the network has no layer {0}")]
    UnknownLayer(String),
    #[error("there are no samples")]
    NoSamples,
    #[error("there are {inputs} inputs but {labels} labels")]
    LabelCount { inputs: usize, labels: usize },
    #[error("sample {sample} has label {label}, but the network has {classes} classes, numbered from 0")]
    LabelRange { sample: usize, label: u32, classes: usize },
    #[error("there are {inputs} inputs but {targets} rows of targets")]
    TargetCount { inputs: usize, targets: usize },
    #[error("the targets have shape {0:?}, but must be N×K or N")]
    TargetShape(Vec<usize>),
    #[error("each sample has {width} targets, but the network has {outputs} outputs")]
    TargetWidth { width: usize, outputs: usize },
    #[error("the targets of sample {0} hold a NaN or an infinity")]
    NonFiniteTarget(usize),
    #[error("cross-entropy needs class labels, but the examples have real targets: take the squared loss")]
    CrossEntropyOnTargets,
    #[error("this needs class labels, but the examples have real targets")]
    NoClasses,
    #[error("sample {sample} was asked for, but there are only {count}")]
    SampleRange { sample: usize, count: usize },
    #[error("the input of sample {0} holds a NaN or an infinity")]
    NonFiniteInput(usize),
    #[error(
        "channel {channel} of sample {sample} holds {value}, which is not one of its {vocabulary} tokens"
    )]
    Token { sample: usize, channel: usize, value: f64, vocabulary: usize },
    #[error("the inputs are tokens, so there is no derivative in them: take that in their one-hot vectors")]
    IntegerInputs,
    #[error("the network {0}")]
    NotOnTokens(&'static str),
    #[error("the label smoothing is {0}, but must be from 0 to 1")]
    Smoothing(f64),
    #[error("parameters must be f32 or f64, not {0:?}")]
    DType(DType),
    #[error("the tuned kernels need f32 parameters on the CPU")]
    NotTunable,
    #[error("this processor lacks the {0:?} instructions")]
    InstructionSet(InstructionSet),
    #[error("this build has no CUDA support: it needs `--features cuda`")]
    NoCuda,
    #[error("there is no GPU to use: {0}")]
    NoGpu(String),
    #[error("the GPU cannot run {what}: {reason}")]
    Gpu { what: String, reason: String },
    #[error("{device} fails its self-test: {fault}")]
    SelfTest { device: String, fault: String },
    #[error("the pass has no direction in parameter space")]
    NoDirection,
    #[error("unknown loss {0:?}: choose cross-entropy or squared")]
    UnknownLoss(String),
    #[error("{0}")]
    Read(std::io::Error),
    #[error("it is cut short, or is not a safetensors file ({0})")]
    Format(safetensors::SafeTensorError),
    #[error("cannot write {path}: {cause}")]
    Write { path: std::path::PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    pub(crate) fn gpu(what: &str, reason: impl ToString) -> Self {
        Self::Gpu { what: what.into(), reason: reason.to_string() }
    }

    pub(crate) fn check_dimensions(what: &str, expected: &[usize], found: &[usize]) -> Result<()> {
        if expected == found {
            return Ok(());
        }
        Err(Self::Dimensions { what: what.into(), expected: expected.into(), found: found.into() })
    }
}
