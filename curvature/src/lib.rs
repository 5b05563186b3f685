//! How smooth and how sharp a neural network is, each number with its error.
//!
//! ```
//! use lip_curvature::estimators::{IterationOptions, spectrum_ends};
//! use lip_curvature::{Curvature, Device, Examples, Loss, Matrix, Shape, Tensor, TraceMethod};
//!
//! let network = "convnet:2".parse::<lip_models::NetworkSpec>()?.build(Shape::new(3, 8, 8), 10, 0)?;
//! let images = Tensor::randn(0f32, 1., (40, 3, 8, 8), &Device::Cpu)?;
//! let examples = Examples::new(&images, (0..40).map(|n| n % 10).collect())?;
//!
//! let norms = lip_curvature::lipschitz(&network, &images)?;
//! let bound = lip_curvature::upper_bound(&network, &Default::default())?;
//! assert!(norms.root_mean_square() <= norms.max() && norms.max() <= bound.value);
//!
//! let mut hessian = Curvature::new(&network, &examples, Loss::CrossEntropy, Matrix::Hessian)?;
//! let trace = hessian.trace(TraceMethod::default(), /* seed */ 0)?;
//! let ends = spectrum_ends(&mut hessian, &IterationOptions::default())?;
//! println!("trace {} ± {}, λmax {}", trace.total.value, trace.total.std_error, ends.largest.value);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Your own architecture is a few lines of [`GraphBuilder`], and [`foreign`] takes a candle `Module` as it is. A [`Curvature`] is an operator for everything
//! in [`estimators`]: eigenpairs, spectral densities, diagonals and solves.

mod bound;
mod dense;
mod distance;
mod error;
pub mod foreign;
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
