//! What can go wrong while naming, building or loading a model.

use std::path::PathBuf;

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a network's description or in its weight file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("{spec:?} names no network: {reason}")]
    Spec { spec: String, reason: String },
    #[error("cannot read the weights in {path}: {reason}")]
    Read { path: PathBuf, reason: String },
    #[error("the weights in {path} do not fit {network}: {reason}")]
    Mismatch { path: PathBuf, network: String, reason: String },
    #[error(transparent)]
    Network(#[from] lip_autodiff::Error),
}
