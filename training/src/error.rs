//! What can go wrong while reading data or training.

use std::path::{Path, PathBuf};

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a file, before [`Error::file`] adds its path.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A fault in the data, the settings or the run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// A file cannot be read, or does not hold what it should.
    #[error("cannot read {path}: {reason}")]
    File { path: PathBuf, reason: String },
    /// A named data set is not in the data folder.
    #[error("{name} is not in {folder}: {advice}")]
    MissingDataSet { name: String, folder: PathBuf, advice: String },
    /// A setting is out of range.
    #[error("{setting} is {value}, but must be {requirement}")]
    Setting { setting: &'static str, value: f64, requirement: String },
    /// The run cannot go on. Epochs count from 1.
    #[error("training diverged in epoch {epoch}: the loss or the weights are no longer finite")]
    Diverged { epoch: usize },
    /// Augmentation was asked of inputs of this shape.
    #[error("augmentation crops and flips images, but the inputs are {0}: it needs several rows and columns")]
    NotImages(lip_autodiff::Shape),
    /// SGD was given Adam's checkpoint, or Adam SGD's.
    #[error("the checkpoint is that of another optimiser")]
    OtherOptimiser,
    /// Text cannot be turned into tokens.
    #[error("the byte-pair encoding failed: {0}")]
    Tokeniser(Box<dyn std::error::Error + Send + Sync>),
    /// The network or its examples are at fault.
    #[error(transparent)]
    Network(#[from] lip_autodiff::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }

    pub(crate) fn require(holds: bool, setting: &'static str, value: f64, requirement: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(Self::Setting { setting, value, requirement: requirement.into() }) }
    }
}

impl From<lip_autodiff::candle::Error> for Error {
    fn from(error: lip_autodiff::candle::Error) -> Self {
        Self::Network(error.into())
    }
}
