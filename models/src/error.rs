//! What can go wrong while naming, building or loading a model.

use std::path::PathBuf;

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a network's description, in its weight file, or in a fit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("{spec:?} names no network: {reason}")]
    Spec { spec: String, reason: String },
    #[error("cannot read the weights in {path}: {reason}")]
    Read { path: PathBuf, reason: String },
    #[error("cannot use {path}: {reason}")]
    File { path: PathBuf, reason: String },
    #[error("the weights in {path} do not fit {network}: {reason}")]
    Mismatch { path: PathBuf, network: String, reason: String },
    #[error("{what} must be {expected}")]
    Invalid { what: &'static str, expected: &'static str },
    #[error("expected {expected} {what}, but found {found}")]
    Size { what: &'static str, expected: usize, found: usize },
    #[error("a {rows}×{columns} matrix does not fit in memory")]
    Memory { rows: usize, columns: usize },
    #[error("the singular value decomposition did not converge")]
    SingularValues,
    #[error(transparent)]
    Network(#[from] lip_autodiff::Error),
}
