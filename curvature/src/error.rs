//! What can go wrong while measuring.

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const WAY_OUT: &str = "Write that layer in plain tensor operations, such as candle_nn::ops::layer_norm_slow or \
                       softmax, or build the network with GraphBuilder, whose derivatives are exact";

/// A fault in a measurement's network, data or options.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// A quantity is NaN or infinite at one sample.
    #[error("{quantity} is not finite at sample {sample}: the network's numbers overflow or hold a NaN")]
    NonFiniteSample { quantity: &'static str, sample: usize },
    /// This layer's weights are not finite.
    #[error("the weights of {0} hold a NaN or an infinity")]
    NonFiniteWeights(String),
    /// An option is out of range.
    #[error("{option} is {value}, but must be {requirement}")]
    Option { option: &'static str, value: f64, requirement: &'static str },
    /// A dense method was asked of too many parameters.
    #[error("a dense matrix of dimension {dimension} is past the limit of {limit}")]
    TooLarge { dimension: usize, limit: usize },
    /// candle's gradient of a [foreign](crate::foreign) module is wrong.
    #[error("candle's gradient is off from finite differences by {:.0}%. The likely cause: {cause}. {WAY_OUT}", 100.0 * mismatch)]
    WrongGradient { mismatch: f64, cause: &'static str },
    /// candle has no gradient for a [foreign](crate::foreign) module.
    #[error("candle cannot differentiate the module ({0}). {WAY_OUT}")]
    NoGradient(lip_autodiff::candle::Error),
    /// An exact Jacobian norm would take too much memory.
    #[error("whole Jacobians of {0} values would not fit in memory: take Golub–Kahan's method on a Network")]
    JacobianTooLarge(usize),
    /// An upper bound was asked of a network with attention.
    #[error("attention has no global Lipschitz bound")]
    Unbounded,
    /// The method does not hold for this network.
    #[error("{0} only holds for piecewise linear networks, and this one has smooth layers or tied weights")]
    NotPiecewiseLinear(&'static str),
    /// The gradient bounds do not cover this layer.
    #[error("the statements are about convolutions and dense layers, which {0} is not")]
    NotConvolution(String),
    /// The network or its data is at fault.
    #[error(transparent)]
    Network(#[from] lip_autodiff::Error),
    /// An iteration failed.
    #[error(transparent)]
    Estimator(#[from] lip_estimators::Error),
}

impl Error {
    pub(crate) fn require(
        holds: bool,
        option: &'static str,
        value: f64,
        requirement: &'static str,
    ) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::Option { option, value, requirement }) }
    }
}

impl From<lip_autodiff::candle::Error> for Error {
    fn from(error: lip_autodiff::candle::Error) -> Self {
        Self::Network(error.into())
    }
}
