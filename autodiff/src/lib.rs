#![doc = include_str!("../README.md")]
//!
//! ## Overview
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
mod updates;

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
