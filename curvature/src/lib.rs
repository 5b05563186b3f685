#![doc = include_str!("../README.md")]
//!
//! ## Overview
//!
//! | Wanted | Where |
//! |---|---|
//! | Loss, error and confidence | [`scores`] |
//! | Sensitivity to the input | [`lipschitz`], [`loss_jacobian`], and [`upper_bound`] over all inputs |
//! | Products with the Hessian, or another [`Matrix`] | [`Curvature`] |
//! | Its trace, whole and by layer | [`Curvature::trace`] |
//! | Its eigenpairs, spectral density, diagonal and solves | [`estimators`], to which a [`Curvature`] is an operator |
//! | Each layer's distance from its start | [`distance`] |
//! | Bounds between input and parameter gradients, and SGD's stability | [`check_gradient_bounds`], [`check_stability`] |
//!
//! Your own architecture is a few lines of [`GraphBuilder`], and [`foreign`] takes a candle `Module` as it is.
//! [`Examples`] have class labels, or the real targets of [`Examples::regression`].

mod bound;
mod dense;
mod distance;
mod error;
pub mod foreign;
mod jacobian;
mod lipschitz;
mod operator;
mod samples;
mod scores;
mod stability;
mod theorems;
mod trace;
mod vector;

pub use bound::{BoundOptions, LayerNorm, UpperBound, layer_norms, upper_bound};
pub use dense::DenseSpectrum;
pub use distance::{LayerDistance, distance};
pub use error::{Error, Result};
pub use lip_autodiff::{
    self as autodiff, Backend, Conv, DType, Device, Examples, Graph, GraphBuilder, Loss, Network, Shape,
    Tensor, VarBuilder, Window,
};
pub use lip_estimators as estimators;
pub use lipschitz::{Lipschitz, LipschitzMethod, LipschitzOptions, lipschitz, lipschitz_with, loss_jacobian};
pub use operator::{Curvature, Matrix};
pub use samples::{Estimate, PerSample};
pub use scores::{Scores, scores};
pub use stability::{Dynamics, check_stability};
pub use theorems::{Check, Statement, check_gradient_bounds};
pub use trace::{Trace, TraceMethod};
pub use vector::FlatVector;
