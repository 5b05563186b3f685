//! Inputs with their class labels or real targets.

use std::sync::Arc;

use crate::{Crop, Error, Loss, Result, Shape, Target, Tensor, crop, tensors};

/// At least one input, each with a class label or with K real targets, and all finite. Clones share the data.
#[derive(Clone, Debug)]
pub struct Examples {
    inputs: Tensor,
    shape: Shape,
    targets: Targets,
}

#[derive(Clone, Debug)]
enum Targets {
    /// `top` is the first sample with the largest label.
    Classes { labels: Arc<[u32]>, top: usize },
    /// A row of `width` for each sample.
    Values { values: Arc<[f64]>, width: usize },
}

impl Targets {
    fn classes(labels: Vec<u32>) -> Self {
        let top = (0..labels.len()).rev().max_by_key(|&sample| labels[sample]).unwrap_or(0);
        Self::Classes { labels: labels.into(), top }
    }

    fn count(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Values { values, width } => values.len() / width,
        }
    }

    fn select(&self, samples: &[usize]) -> Self {
        match *self {
            Self::Classes { ref labels, .. } => {
                Self::classes(samples.iter().map(|&sample| labels[sample]).collect())
            }
            Self::Values { ref values, width } => {
                let rows = samples.iter().flat_map(|&sample| &values[sample * width..][..width]);
                Self::Values { values: rows.copied().collect(), width }
            }
        }
    }
}

impl Examples {
    /// Pairs N×C×H×W (or N×D) inputs with N class labels.
    pub fn new(inputs: &Tensor, labels: Vec<u32>) -> Result<Self> {
        Self::pair(inputs, Self::check_inputs(inputs)?, Targets::classes(labels))
    }

    /// Pairs such inputs with N×K (or N) real targets, for [`Loss::Squared`].
    ///
    /// ```
    /// use lip_autodiff::{Device, Examples, Target, Tensor};
    ///
    /// let inputs = Tensor::new(&[[0f32], [1.], [2.]], &Device::Cpu)?;
    /// let examples = Examples::regression(&inputs, &inputs.sqr()?)?;
    /// assert_eq!(examples.target(2), Target::Values(&[4.0]));
    /// # Ok::<(), lip_autodiff::Error>(())
    /// ```
    pub fn regression(inputs: &Tensor, targets: &Tensor) -> Result<Self> {
        let shape = Self::check_inputs(inputs)?;
        let width = match *targets.dims() {
            [_] => 1,
            [_, width] if width > 0 => width,
            _ => return Err(Error::TargetShape(targets.dims().into())),
        };
        let values = tensors::to_host(targets)?;
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::NonFiniteTarget(at / width));
        }
        Self::pair(inputs, shape, Targets::Values { values: values.into(), width })
    }

    fn pair(inputs: &Tensor, shape: Shape, targets: Targets) -> Result<Self> {
        match (inputs.dim(0)?, targets.count(), &targets) {
            (count, found, _) if count == found => {
                Ok(Self { inputs: inputs.detach().contiguous()?, shape, targets })
            }
            (inputs, labels, Targets::Classes { .. }) => Err(Error::LabelCount { inputs, labels }),
            (inputs, targets, Targets::Values { .. }) => Err(Error::TargetCount { inputs, targets }),
        }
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
        Self::pair(&self.inputs, self.shape, Targets::classes(labels))
    }

    /// The same labels or targets with other inputs.
    pub fn with_inputs(&self, inputs: &Tensor) -> Result<Self> {
        Self::pair(inputs, Self::check_inputs(inputs)?, self.targets.clone())
    }

    /// A copy of the given samples, in that order.
    pub fn select(&self, samples: &[usize]) -> Result<Self> {
        check_samples(samples, self.count())?;
        let indices = Tensor::from_iter(samples.iter().map(|&sample| sample as i64), self.inputs.device())?;
        Self::pair(&self.inputs.index_select(&indices, 0)?, self.shape, self.targets.select(samples))
    }

    /// A copy of the given samples, each under its own crop.
    pub fn select_cropped(&self, samples: &[usize], crops: &[Crop]) -> Result<Self> {
        check_samples(samples, self.count())?;
        Error::check_dimensions("the list of crops", &[samples.len()], &[crops.len()])?;
        let inputs = if tensors::is_host_f32(&self.inputs) {
            let images = |values: &[f32]| crop::gather(values, self.shape, samples.iter().copied(), crops);
            tensors::with_f32(&self.inputs, images)??
        } else {
            let values = tensors::to_host(&self.select(samples)?.inputs)?;
            tensors::like(&crop::gather(&values, self.shape, 0..samples.len(), crops)?, &self.inputs)?
        };
        Self::pair(&inputs, self.shape, self.targets.select(samples))
    }

    /// The same examples with the number type and device of `model`, so that no pass has to convert them.
    pub fn like(&self, model: &Tensor) -> Result<Self> {
        Ok(Self { inputs: tensors::like(&self.inputs, model)?, ..self.clone() })
    }

    /// The inputs.
    pub fn inputs(&self) -> &Tensor {
        &self.inputs
    }

    /// Whether they have real targets in place of class labels.
    pub fn is_regression(&self) -> bool {
        matches!(self.targets, Targets::Values { .. })
    }

    /// The class labels. A regression has none, which is [`Error::NoClasses`].
    pub fn labels(&self) -> Result<&[u32]> {
        match &self.targets {
            Targets::Classes { labels, .. } => Ok(labels),
            Targets::Values { .. } => Err(Error::NoClasses),
        }
    }

    /// One sample's label or targets.
    ///
    /// # Panics
    /// As indexing does, if `sample` is not below [`count`](Self::count).
    pub fn target(&self, sample: usize) -> Target<'_> {
        match &self.targets {
            Targets::Classes { labels, .. } => Target::Class(labels[sample]),
            Targets::Values { values, width } => Target::Values(&values[sample * width..][..*width]),
        }
    }

    /// The number of samples.
    pub fn count(&self) -> usize {
        self.targets.count()
    }

    /// The shape of one input.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The outputs that a network needs for them: the largest label plus one, or a regression's K.
    pub fn classes(&self) -> usize {
        match &self.targets {
            Targets::Classes { labels, top } => labels[*top] as usize + 1,
            Targets::Values { width, .. } => *width,
        }
    }

    /// Checks that every label is below `outputs`, or that a regression has that many targets for each sample.
    pub fn check_labels(&self, outputs: usize) -> Result<()> {
        match self.targets {
            Targets::Classes { ref labels, top } if self.classes() > outputs => {
                Err(Error::LabelRange { sample: top, label: labels[top], classes: outputs })
            }
            Targets::Values { width, .. } if width != outputs => Err(Error::TargetWidth { width, outputs }),
            _ => Ok(()),
        }
    }

    /// Checks that `loss` is defined on them, for a network with this many outputs.
    pub fn check_loss(&self, loss: Loss, outputs: usize) -> Result<()> {
        if self.is_regression() && loss == Loss::CrossEntropy {
            return Err(Error::CrossEntropyOnTargets);
        }
        self.check_labels(outputs)
    }
}

pub(crate) fn check_samples(samples: &[usize], count: usize) -> Result<()> {
    match samples.iter().max() {
        None => Err(Error::NoSamples),
        Some(&sample) if sample >= count => Err(Error::SampleRange { sample, count }),
        Some(_) => Ok(()),
    }
}
