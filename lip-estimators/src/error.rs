//! What can go wrong.

/// The error of an operator or a vector: whatever its implementation fails with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is this crate's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no estimate. Running out of products is not an error: see [`Stop`](crate::Stop).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option or an argument is out of range.
    #[error("{name} is {value}, but must be {requirement}")]
    InvalidArgument {
        /// The option or argument.
        name: &'static str,
        /// What was given.
        value: f64,
        /// What is allowed.
        requirement: String,
    },
    /// The operator failed.
    #[error("the operator failed")]
    Operator(#[source] BoxError),
    /// Arithmetic on a vector failed.
    #[error("a vector operation failed")]
    Vector(#[from] BoxError),
    /// A vector or a block has the wrong size.
    #[error("{what} is {found}, but should be {expected}")]
    SizeMismatch {
        /// What was counted.
        what: &'static str,
        /// The right size.
        expected: usize,
        /// The size found.
        found: usize,
    },
    /// NaN or an infinity appeared.
    #[error("{what} is {value}, not a finite number")]
    NotFinite {
        /// Where it appeared.
        what: &'static str,
        /// The value.
        value: f64,
    },
    /// x·Ay and y·Ax differ by more than rounding explains.
    #[error("the operator is not symmetric: x·Ay and y·Ax differ by {defect:.1e} of its norm")]
    NotSymmetric {
        /// The difference for unit vectors, relative to the operator's norm.
        defect: f64,
    },
    /// u·Av and v·Aᵀu differ by more than rounding explains.
    #[error("the transpose does not match the operator: u·Av and v·Aᵀu differ by {defect:.1e} of its norm")]
    WrongTranspose {
        /// The difference for unit vectors, relative to the operator's norm.
        defect: f64,
    },
    /// Conjugate gradients met a direction without positive curvature.
    #[error("the operator is not positive definite: a direction has curvature {curvature:e}")]
    NotPositiveDefinite {
        /// p·Ap for the unit vector p in that direction.
        curvature: f64,
    },
    /// The dense eigensolver failed on the small projected matrix.
    #[error("the projected eigenproblem of dimension {dimension} did not converge")]
    Projection {
        /// The dimension of that matrix.
        dimension: usize,
    },
}

pub(crate) fn require(holds: bool, name: &'static str, value: f64, requirement: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument { name, value, requirement: requirement.into() }) }
}

pub(crate) fn require_at_least(name: &'static str, value: usize, least: usize) -> Result<()> {
    require(value >= least, name, value as f64, &format!("at least {least}"))
}

pub(crate) fn require_positive(name: &'static str, value: f64) -> Result<()> {
    require(value > 0.0 && value.is_finite(), name, value, "positive and finite")
}

pub(crate) fn require_fraction(name: &'static str, value: f64) -> Result<()> {
    require((0.0..1.0).contains(&value), name, value, "at least 0 and below 1")
}

pub(crate) fn require_size(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::SizeMismatch { what, expected, found }) }
}

pub(crate) fn finite(what: &'static str, value: f64) -> Result<f64> {
    if value.is_finite() { Ok(value) } else { Err(Error::NotFinite { what, value }) }
}
