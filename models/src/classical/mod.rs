//! The models of Belkin et al. that are fitted without gradient descent. Needs the feature `classical`.
//!
//! Inputs and targets are float64 matrices with a row for each sample.
//!
//! ```
//! use lip_models::classical::{FeatureKind, Mat, RandomFeatures};
//!
//! let inputs = Mat::from_fn(20, 3, |sample, axis| ((sample * (axis + 2)) as f64).sin());
//! let targets = Mat::from_fn(20, 1, |sample, _| (sample % 2) as f64);
//!
//! // One sweep fits the first 10, the first 20 and all 200 features.
//! let features = RandomFeatures { kind: FeatureKind::Fourier { bandwidth: 0.5 }, seed: 0 };
//! let models = features.fit(inputs.as_ref(), targets.as_ref(), &[10, 20, 200], /* ridge */ 0.0)?;
//! let outputs = models.predict(inputs.as_ref())?;
//! assert!((&outputs[0] - &targets).norm_max() > 0.1);
//! assert!((&outputs[2] - &targets).norm_max() < 1e-9);
//! # Ok::<(), lip_models::Error>(())
//! ```

mod checks;
mod features;
mod gaussian;
mod jacobian;
mod kernel;
mod least_squares;
mod nested;
mod trees;

pub use faer::{self, Mat, MatRef};
pub use features::{FeatureKind, FeatureModels, RandomFeatures};
pub use gaussian::{GaussianRegression, MarchenkoPastur, Risk, RiskEstimate, gaussian_singular_values};
pub use kernel::KernelModel;
pub use least_squares::minimum_norm;
pub use nested::{Solutions, nested_minimum_norm};
pub use trees::{Boosting, Forest, Tree, TreeData, TreeOptions};
