#![doc = include_str!("../README.md")]
//!
//! ## Overview
//!
//! A [`Source`] loads a [`DataSet`], a [`Trainer`] follows its [`Settings`], and [`text`] does both for translation.
//! With one build on one kind of processor, the same seed gives the same bits on any number of threads,
//! and across a stop at a [`Checkpoint`].

mod augment;
mod checkpoint;
mod data;
mod descent;
mod error;
mod optimiser;
mod order;
mod settings;
pub mod text;
mod trainer;

pub use checkpoint::{Checkpoint, log_spaced_epochs};
pub use data::{DataSet, ImageFolder, Moments, Source, fingerprint};
pub use error::{Error, Result};
pub use lip_autodiff::{self as autodiff, Examples, Loss, Network, Tensor};
pub use optimiser::Optimiser;
pub use order::epoch_order;
pub use settings::Settings;
pub use trainer::{Summary, Trainer};
