//! Image data sets, label noise, parallel [text], and reproducible SGD and Adam.
//!
//! ```
//! use lip_models::NetworkSpec;
//! use lip_training::{Settings, Source, Trainer};
//!
//! // Small Fashion-MNIST images are built in. A fifth of the training labels are made wrong.
//! let data = Source::FashionSmall.load("data")?.with_label_noise(0.2, /* seed */ 0)?;
//! let network = "convnet:4,init=he".parse::<NetworkSpec>()?.build(data.train.shape(), data.classes, 0)?;
//!
//! let mut trainer = Trainer::new(network, Settings { rate: 0.02, ..Settings::default() })?;
//! let first = trainer.run_epoch(&data.train)?;
//! let second = trainer.run_epoch(&data.train)?;
//! assert!(second.loss < first.loss);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With one build on one kind of processor, the same seed gives the same bits on any number of threads,
//! and across a stop at a [`Checkpoint`].

mod augment;
mod checkpoint;
mod data;
mod descent;
mod error;
mod optimiser;
mod settings;
pub mod text;
mod trainer;

pub use checkpoint::{Checkpoint, log_spaced_epochs};
pub use data::{DataSet, Source, fingerprint};
pub use error::{Error, Result};
pub use lip_autodiff::{self as autodiff, Examples, Loss, Network, Tensor};
pub use optimiser::Optimiser;
pub use settings::Settings;
pub use trainer::{Summary, Trainer};
