#![doc = include_str!("../README.md")]
//!
//! ## Overview
//!
//! | Wanted | Functions |
//! |---|---|
//! | Eigenvalues | [`lanczos`], [`spectrum_ends`], [`smallest_nonzero`], [`power_method`] |
//! | The largest eigenvalue of many operators at once | [`largest_in_lockstep`] |
//! | The largest singular value | [`golub_kahan`], [`power_singular_value`] |
//! | The trace | [`hutchinson`], [`hutch_plus_plus`], [`xtrace`], [`exact_trace`] |
//! | The diagonal | [`diagonal`] |
//! | The distribution of the eigenvalues | [`spectral_density`] |
//! | The solution of A x = b | [`conjugate_gradients`] |
//! | The mean of your own samples | [`RunningMean`] |
//!
//! An operator is a [`SymmetricOperator`] or a [`RectangularOperator`] over any [`Vector`] type.
//! Every result says how many products it took and why it stopped ([`Stop`]). Every product is
//! checked for its shape, for NaN and for symmetry, from products that were needed anyway. All
//! tolerances are relative, and all random numbers come from the seed in the options.

mod audit;
mod combine;
mod dense;
mod density;
mod diagonal;
mod eigen;
mod error;
mod mean;
mod operator;
mod options;
mod random;
mod sampling;
mod singular;
mod solve;
mod stop;
#[cfg(feature = "proptest")]
pub mod strategies;
mod trace;
mod vector;

pub use nalgebra;

pub use combine::{Scaled, Shifted, Sum, Transposed};
pub use density::{DensityCurve, DensityOptions, Quadrature, SpectralDensity, spectral_density};
pub use diagonal::{Diagonal, diagonal};
pub use eigen::{
    Eigenpair, Eigenpairs, Eigenvalue, Method, SmallestNonzero, SpectrumEnds, Which, lanczos,
    largest_in_lockstep, power_method, smallest_nonzero, spectrum_ends,
};
pub use error::{BoxError, Error, Result};
pub use mean::{Interval, RunningMean};
pub use operator::{RectangularOperator, SymmetricOperator, from_fn, rectangular_from_fns};
pub use options::IterationOptions;
pub use random::Probe;
pub use sampling::SamplingOptions;
pub use singular::{SingularValue, golub_kahan, power_singular_value};
pub use solve::{Solution, conjugate_gradients};
pub use stop::Stop;
pub use trace::{Trace, exact_trace, hutch_plus_plus, hutchinson, xtrace};
pub use vector::{Space, Vector};
