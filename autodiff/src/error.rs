//! What can go wrong while building or running a network.

use crate::{DType, InstructionSet, Shape};

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a graph, its parameters or its data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// A layer does not fit its input, or its name is taken.
    #[error("cannot build {layer}: {reason}")]
    Layer { layer: String, reason: String },
    /// A node came from another builder.
    #[error("the node belongs to another graph")]
    ForeignNode,
    /// A tensor or a list has the wrong shape.
    #[error("{what} has shape {found:?}, but the network needs {expected:?}")]
    Dimensions { what: String, expected: Vec<usize>, found: Vec<usize> },
    /// The inputs are not of the network's shape.
    #[error("the inputs have shape {found:?}, but the network takes N×{expected}")]
    InputShape { expected: Shape, found: Vec<usize> },
    /// The inputs have neither two dimensions nor four.
    #[error("the inputs have shape {0:?}, but must be N×C×H×W or N×D")]
    InputRank(Vec<usize>),
    /// A parameter of the graph was not given.
    #[error("the parameter {0} is missing")]
    MissingParameter(String),
    /// A parameter was given that the graph lacks.
    #[error("the network has no parameter {0}")]
    UnknownParameter(String),
    /// No layer has this name.
    #[error("the network has no layer {0}")]
    UnknownLayer(String),
    /// There is nothing to run on.
    #[error("there are no samples")]
    NoSamples,
    /// Inputs and labels differ in number.
    #[error("there are {inputs} inputs but {labels} labels")]
    LabelCount { inputs: usize, labels: usize },
    /// A label is not among the network's classes.
    #[error("sample {sample} has label {label}, but the network has {classes} classes, numbered from 0")]
    LabelRange { sample: usize, label: u32, classes: usize },
    /// Inputs and rows of targets differ in number.
    #[error("there are {inputs} inputs but {targets} rows of targets")]
    TargetCount { inputs: usize, targets: usize },
    /// Real targets are neither a vector nor a matrix with columns.
    #[error("the targets have shape {0:?}, but must be N×K or N")]
    TargetShape(Vec<usize>),
    /// A sample's targets and the network's outputs differ in number.
    #[error("each sample has {width} targets, but the network has {outputs} outputs")]
    TargetWidth { width: usize, outputs: usize },
    /// This sample's targets are not finite.
    #[error("the targets of sample {0} hold a NaN or an infinity")]
    NonFiniteTarget(usize),
    /// Cross-entropy was asked of a regression.
    #[error("cross-entropy needs class labels, but the examples have real targets: take the squared loss")]
    CrossEntropyOnTargets,
    /// Class labels were asked of a regression.
    #[error("this needs class labels, but the examples have real targets")]
    NoClasses,
    /// An index lies past the last sample.
    #[error("sample {sample} was asked for, but there are only {count}")]
    SampleRange { sample: usize, count: usize },
    /// This sample's input is not finite.
    #[error("the input of sample {0} holds a NaN or an infinity")]
    NonFiniteInput(usize),
    /// An input is not the number of a token.
    #[error(
        "channel {channel} of sample {sample} holds {value}, which is not one of its {vocabulary} tokens"
    )]
    Token { sample: usize, channel: usize, value: f64, vocabulary: usize },
    /// A derivative in the input was asked of a graph on tokens.
    #[error("the inputs are tokens, so there is no derivative in them: take that in their one-hot vectors")]
    IntegerInputs,
    /// The graph treats tokens otherwise than the call needs.
    #[error("the network {0}")]
    NotOnTokens(&'static str),
    /// The label smoothing is out of range.
    #[error("the label smoothing is {0}, but must be from 0 to 1")]
    Smoothing(f64),
    /// The number type is not supported.
    #[error("parameters must be f32 or f64, not {0:?}")]
    DType(DType),
    /// The tuned kernels cannot take these parameters.
    #[error("the tuned kernels need f32 parameters on the CPU")]
    NotTunable,
    /// The processor lacks the instructions that were asked for.
    #[error("this processor lacks the {0:?} instructions")]
    InstructionSet(InstructionSet),
    /// A GPU was asked of a build without the feature `cuda`.
    #[error("this build has no CUDA support: it needs `--features cuda`")]
    NoCuda,
    /// No GPU is visible, or not the one that was asked for.
    #[error("there is no GPU to use: {0}")]
    NoGpu(String),
    /// The GPU refused some work.
    #[error("the GPU cannot run {what}: {reason}")]
    Gpu { what: String, reason: String },
    /// A GPU computes wrong numbers.
    #[error("{device} fails its self-test: {fault}")]
    SelfTest { device: String, fault: String },
    /// A tangent was asked of a pass without [`Pass::along`](crate::Pass::along).
    #[error("the pass has no direction in parameter space")]
    NoDirection,
    /// No loss has this name.
    #[error("unknown loss {0:?}: choose cross-entropy or squared")]
    UnknownLoss(String),
    /// A file cannot be read.
    #[error("{0}")]
    Read(std::io::Error),
    /// A file is not valid safetensors.
    #[error("it is cut short, or is not a safetensors file ({0})")]
    Format(safetensors::SafeTensorError),
    /// A file has changed since it was written.
    #[error("its content does not match its checksum")]
    Checksum,
    /// A file cannot be written.
    #[error("cannot write {path}: {cause}")]
    Write { path: std::path::PathBuf, cause: std::io::Error },
    /// A tensor operation failed.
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
