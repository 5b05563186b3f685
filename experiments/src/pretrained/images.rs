//! A folder of image files, and their labels.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use lip_autodiff::{Examples, Tensor};
use lip_models::pretrained::Pretrained;
use lip_training::ImageFolder;
use rayon::prelude::*;

/// The files in the order of their paths.
pub struct Images {
    pub paths: Vec<PathBuf>,
    /// `None` if the images lie in the folder itself.
    labels: Option<Vec<u32>>,
}

impl Images {
    /// Subfolders are classes: those that their names number or, if there is one for every class, in their order.
    pub fn list(folder: &Path, classes: usize) -> Result<Self> {
        let listed = ImageFolder::list(folder)?;
        let labels = match (listed.classes.len(), listed.numbers()) {
            (0, _) => None,
            (_, Some(numbers)) => Some(listed.labels(numbers)),
            (count, None) if count == classes => Some(listed.labels(0..)),
            (count, None) => bail!(
                "{} has {count} folders for the model's {classes} classes: name each by its class's number",
                folder.display()
            ),
        };
        Ok(Self { paths: listed.paths, labels })
    }

    pub fn is_labelled(&self) -> bool {
        self.labels.is_some()
    }

    /// The images at these indices. Without labels of their own they take the model's predictions.
    pub fn read(&self, model: &Pretrained, indices: &[usize]) -> Result<Examples> {
        let inputs = indices.par_iter().map(|&image| model.preprocessing.load(&self.paths[image]));
        let inputs = Tensor::stack(&inputs.collect::<Result<Vec<_>, _>>()?, 0)?;
        let labels = match &self.labels {
            Some(labels) => indices.iter().map(|&image| labels[image]).collect(),
            None => model.network.outputs(&inputs)?.argmax(1)?.to_vec1()?,
        };
        Ok(Examples::new(&inputs, labels)?)
    }
}
