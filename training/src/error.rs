//! What can go wrong while reading data or training.

use std::path::{Path, PathBuf};

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a file, before [`Error::file`] adds its path.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A fault in the data, the settings or the run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("cannot read {path}: {reason}")]
    File { path: PathBuf, reason: String },
    #[error("{name} is not in {folder}: {advice}")]
    MissingDataSet { name: String, folder: PathBuf, advice: String },
    #[error("{setting} is {value}, but must be {requirement}")]
    Setting { setting: &'static str, value: f64, requirement: String },
    #[error("training diverged in epoch {epoch}: the loss or the weights are no longer finite")]
    Diverged { epoch: usize },
    #[error("augmentation crops and flips images, but the inputs are {0}: it needs several rows and columns")]
    NotImages(lip_autodiff::Shape),
    #[error("the checkpoint is that of another optimiser")]
    OtherOptimiser,
    #[error("the byte-pair encoding failed: {0}")]
    Tokeniser(Box<dyn std::error::Error + Send + Sync>),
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
