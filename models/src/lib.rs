//! The study's architectures, their initialisation and their weight files.
//!
//! ```
//! use lip_models::{NetworkSpec, Shape};
//!
//! let spec: NetworkSpec = "convnet:4".parse()?;
//! let network = spec.build(Shape::new(3, 32, 32), 10, /* seed */ 0)?;
//! assert_eq!(network.graph().parameter_count(), 6_546);
//! # Ok::<(), lip_models::Error>(())
//! ```
//!
//! Parameters have PyTorch's names and shapes, so [`weights`] reads and writes files that PyTorch shares.
//! The feature `classical` adds the module of that name: random features, least squares and trees.

mod attention;
#[cfg(feature = "classical")]
pub mod classical;
mod convnet;
mod error;
mod init;
mod mlp;
#[cfg(feature = "pretrained")]
pub mod pretrained;
mod resnet;
mod spec;
mod translation;
mod vit;
pub mod weights;

pub use convnet::Pooling;
pub use error::{Error, Result};
pub use init::Init;
pub use lip_autodiff::{self as autodiff, DType, Device, Graph, Network, Shape, Tensor};
pub use mlp::widen_mlp;
pub use spec::{Architecture, NetworkSpec};
pub use translation::Transformer;
pub use vit::Vit;
