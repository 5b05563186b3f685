//! What can go wrong while naming, building or loading a model.

use std::path::PathBuf;

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a file, before its path is added.
pub(crate) type Fault = Box<dyn std::error::Error>;

/// A fault in a network's description, in its weight file, or in a fit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// A network's description does not parse, or cannot be built.
    #[error("{spec:?} names no network: {reason}")]
    Spec { spec: String, reason: String },
    /// A weight file cannot be read.
    #[error("cannot read the weights in {path}: {reason}")]
    Read { path: PathBuf, reason: String },
    /// A pretrained model's configuration or image cannot be used.
    #[error("cannot use {path}: {reason}")]
    File { path: PathBuf, reason: String },
    /// A file's weights are those of another network.
    #[error("the weights in {path} do not fit {network}: {reason}")]
    Mismatch { path: PathBuf, network: String, reason: String },
    /// An argument is out of range.
    #[error("{what} must be {expected}")]
    Invalid { what: &'static str, expected: &'static str },
    /// Two arguments differ in size.
    #[error("expected {expected} {what}, but found {found}")]
    Size { what: &'static str, expected: usize, found: usize },
    /// A fit needs a matrix that cannot be allocated.
    #[error("a {rows}×{columns} matrix does not fit in memory")]
    Memory { rows: usize, columns: usize },
    /// A least-squares fit failed.
    #[error("the singular value decomposition did not converge")]
    SingularValues,
    /// The graph or its parameters are at fault.
    #[error(transparent)]
    Network(#[from] lip_autodiff::Error),
}
