//! Data sets: where they come from, their splits and their label noise.

mod arrays;
mod cifar;
mod class_folders;
mod idx;
mod image_folder;
mod images;
mod layout;
mod npz;
mod picture;
mod source;
mod stream;

pub use image_folder::ImageFolder;
pub use images::Moments;
use lip_autodiff::{DType, Target, random};
use rand::RngExt;
use sha2::{Digest, Sha256};
pub use source::Source;

use crate::order::{shuffled, subset};
use crate::{Error, Examples, Result};

/// Far above ImageNet-21k. A larger label is a mistake, and would make a huge last layer.
const MOST_CLASSES: usize = 100_000;
/// What people call the training, validation and test splits.
const SPLITS: [&[&str]; 3] = [&["train", "training"], &["val", "valid", "validation"], &["test", "testing"]];

/// Standardised examples in their splits. Clones share the inputs.
#[derive(Clone, Debug)]
pub struct DataSet {
    /// What training sees.
    pub train: Examples,
    /// Held out from CIFAR's training images, or the validation split of data that also has a test split.
    pub validation: Option<Examples>,
    /// The test split, if there is one.
    pub test: Option<Examples>,
    /// The outputs that a network needs: the number of classes, or of a regression's targets for each sample.
    pub classes: usize,
    /// How each channel's pixels were standardised. It is empty if the inputs are as their file has them.
    pub moments: Vec<Moments>,
}

impl DataSet {
    /// Held-out examples are the test split, unless there are two kinds of them.
    fn of_splits(train: Examples, [validation, test]: [Option<Examples>; 2], moments: Vec<Moments>) -> Self {
        let (validation, test) = if test.is_some() { (validation, test) } else { (None, validation) };
        let classes = validation.iter().chain(&test).map(Examples::classes).fold(train.classes(), usize::max);
        Self { train, validation, test, classes, moments }
    }

    /// Moves exactly round(share·N) training labels, each to a uniformly drawn other class.
    ///
    /// With one seed, the labels that a smaller share moves are among those that a larger one moves.
    pub fn with_label_noise(&self, share: f64, seed: u64) -> Result<Self> {
        let require = |holds, requirement| Error::require(holds, "the label noise", share, requirement);
        require((0.0..=1.0).contains(&share), "a share from 0 to 1, such as 0.2")?;
        if self.train.is_regression() {
            require(share == 0.0, "0 with real targets, which have no classes")?;
            return Ok(self.clone());
        }
        require(share == 0.0 || self.classes > 1, "0 with a single class")?;
        self.train.check_labels(self.classes)?;
        let mut labels = self.train.labels()?.to_vec();
        let moved = (share * labels.len() as f64).round() as usize;
        let mut stream = random::stream(seed, "noisy labels", 0);
        let classes = self.classes as u64;
        for sample in shuffled(labels.len(), seed, "noisy samples").into_iter().take(moved) {
            labels[sample] = ((u64::from(labels[sample]) + stream.random_range(1..classes)) % classes) as u32;
        }
        Ok(Self { train: self.train.with_labels(labels)?, ..self.clone() })
    }

    /// Keeps `count` training examples, drawn by a fixed seed. Smaller draws lie within larger ones.
    pub fn with_train_size(&self, count: usize) -> Result<Self> {
        let kept = subset(self.train.count(), count)?;
        Ok(Self { train: self.train.select(&kept)?, ..self.clone() })
    }
}

/// The SHA-256 of the examples' shape, float32 inputs and labels or targets, in hexadecimal.
pub fn fingerprint(examples: &Examples) -> Result<String> {
    const ROWS_AT_ONCE: usize = 256;
    let mut hash = Sha256::new_with_prefix(examples.shape().to_string());
    for start in (0..examples.count()).step_by(ROWS_AT_ONCE) {
        let rows = examples.inputs().narrow(0, start, ROWS_AT_ONCE.min(examples.count() - start))?;
        hash.update(bytemuck::cast_slice(&rows.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?));
    }
    for sample in 0..examples.count() {
        match examples.target(sample) {
            Target::Class(label) => hash.update(label.to_ne_bytes()),
            Target::Values(values) => hash.update(bytemuck::cast_slice(values)),
        }
    }
    Ok(hex::encode(hash.finalize()))
}
