//! Layer graphs with exact first and second derivatives.
//!
//! ```
//! use lip_autodiff::{Conv, Device, Examples, GraphBuilder, Loss, Network, Shape, Tensor};
//!
//! let (mut builder, x) = GraphBuilder::new(Shape::new(1, 8, 8))?;
//! let x = builder.conv("conv", x, Conv::new(4, 3).padding(1))?;
//! let x = builder.relu(x)?;
//! let x = builder.global_average_pool(x)?;
//! let logits = builder.dense("fc", x, 3)?;
//! let graph = builder.finish(logits)?;
//!
//! let parameters = Tensor::randn(0f32, 0.3, graph.parameter_count(), &Device::Cpu)?;
//! let network = Network::new(graph, &parameters)?;
//! let images = Tensor::randn(0f32, 1., (5, 1, 8, 8), &Device::Cpu)?;
//! let examples = Examples::new(&images, vec![0, 1, 2, 0, 1])?;
//!
//! let gradient = network.gradient(&examples, Loss::CrossEntropy)?;
//! let product = network.hessian_product(&examples, Loss::CrossEntropy, &gradient.vector)?;
//! assert_eq!(product.dims(), parameters.dims());
//! # Ok::<(), lip_autodiff::Error>(())
//! ```
//!
//! A [`Graph`] is an architecture, and a [`Network`] is a graph with one flat vector of parameters.
//! Every derivative streams the samples through the network a [`Group`] at a time, so memory does not
//! grow with the data. [`Network::run`] hands those groups to your own code.
//!
//! Float32 networks use tuned SIMD kernels on the CPU, and cuDNN on a [`gpu`]; all others use candle.
//! See [`Backend`].

mod backend;
mod crop;
mod derivatives;
mod engine;
mod error;
mod examples;
pub mod files;
mod geometry;
pub mod gpu;
mod graph;
mod kernels;
mod layer;
mod loss;
mod network;
pub mod random;
pub mod self_test;
pub mod tensors;
pub mod tokens;

pub use backend::{Backend, InstructionSet};
pub use candle_core::{self as candle, DType, Device, Tensor};
pub use candle_nn::VarBuilder;
pub use crop::Crop;
pub use derivatives::Gradient;
pub use engine::{Group, Masks, Pass};
pub use error::{Error, Result};
pub use examples::Examples;
pub use geometry::{Geometry, Link, Shape, Window};
pub use graph::{
    Affine, Constant, Conv, Embedding, Graph, GraphBuilder, Ids, Mask, Node, Operation, Parameter, Smooth,
    Stage, Table, Term, Wiring,
};
pub use loss::{Loss, Target, predicts, softmax};
pub use network::{Network, PassOutput};
