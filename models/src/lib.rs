#![doc = include_str!("../README.md")]
//!
//! ## Overview
//!
//! Parameters have PyTorch's names and shapes, so [`weights`] reads and writes files that PyTorch shares.
//! A [`NetworkSpec`] names an image classifier, and a [`Transformer`] translates. The features `classical` and
//! `pretrained` add the modules of those names.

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
