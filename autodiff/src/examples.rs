//! Labelled inputs.

use std::sync::Arc;

use crate::{Error, Result, Shape, Tensor, tensors};

/// At least one input, all finite, each with a class label. Clones share the data.
#[derive(Clone, Debug)]
pub struct Examples {
    inputs: Tensor,
    shape: Shape,
    labels: Arc<[u32]>,
    /// The first sample with the largest label.
    top: usize,
}

impl Examples {
    /// Pairs N×C×H×W (or N×D) inputs with N labels.
    pub fn new(inputs: &Tensor, labels: Vec<u32>) -> Result<Self> {
        let shape = Self::check_inputs(inputs)?;
        Self { inputs: inputs.detach().contiguous()?, shape, labels: Arc::default(), top: 0 }
            .with_labels(labels)
    }

    /// Checks that `inputs` holds at least one sample and only finite values, and returns a sample's shape.
    pub fn check_inputs(inputs: &Tensor) -> Result<Shape> {
        let shape = Shape::of_batch(inputs.dims())?;
        if inputs.elem_count() == 0 {
            return Err(Error::NoSamples);
        }
        tensors::first_non_finite(inputs)?
            .map_or(Ok(shape), |at| Err(Error::NonFiniteInput(at / shape.size())))
    }

    /// The same inputs with other labels.
    pub fn with_labels(&self, labels: Vec<u32>) -> Result<Self> {
        let inputs = self.inputs.dim(0)?;
        if labels.len() != inputs {
            return Err(Error::LabelCount { inputs, labels: labels.len() });
        }
        let top = (0..inputs).rev().max_by_key(|&sample| labels[sample]).ok_or(Error::NoSamples)?;
        Ok(Self { inputs: self.inputs.clone(), shape: self.shape, labels: labels.into(), top })
    }

    /// A copy of the given samples, in that order.
    pub fn select(&self, samples: &[usize]) -> Result<Self> {
        check_samples(samples, self.count())?;
        let indices = Tensor::from_iter(samples.iter().map(|&sample| sample as i64), self.inputs.device())?;
        let selected = Self { inputs: self.inputs.index_select(&indices, 0)?, ..self.clone() };
        selected.with_labels(samples.iter().map(|&sample| self.labels[sample]).collect())
    }

    /// The same examples with the number type and device of `model`, so that no pass has to convert them.
    pub fn like(&self, model: &Tensor) -> Result<Self> {
        Ok(Self { inputs: tensors::like(&self.inputs, model)?, ..self.clone() })
    }

    /// The inputs.
    pub fn inputs(&self) -> &Tensor {
        &self.inputs
    }

    /// The labels.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The number of samples.
    pub fn count(&self) -> usize {
        self.labels.len()
    }

    /// The shape of one input.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The largest label plus one.
    pub fn classes(&self) -> usize {
        self.labels[self.top] as usize + 1
    }

    /// Checks that every label is below `classes`.
    pub fn check_labels(&self, classes: usize) -> Result<()> {
        if self.classes() <= classes {
            return Ok(());
        }
        Err(Error::LabelRange { sample: self.top, label: self.labels[self.top], classes })
    }
}

pub(crate) fn check_samples(samples: &[usize], count: usize) -> Result<()> {
    match samples.iter().max() {
        None => Err(Error::NoSamples),
        Some(&sample) if sample >= count => Err(Error::SampleRange { sample, count }),
        Some(_) => Ok(()),
    }
}
