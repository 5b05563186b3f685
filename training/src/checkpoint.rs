//! The state of a run between two epochs.

use std::path::Path;

use lip_autodiff::{Device, files};

use crate::{Error, Result, Tensor};

/// What a [`Trainer`](crate::Trainer) needs to go on with the same bits.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The number of completed epochs.
    pub epoch: usize,
    /// The number of steps taken.
    pub steps: usize,
    /// The flat parameter vector.
    pub parameters: Tensor,
    /// SGD's velocity, or Adam's mean gradient.
    pub velocity: Tensor,
    /// Adam's mean squared gradient.
    pub squares: Option<Tensor>,
}

impl Checkpoint {
    /// Writes a safetensors file with its fields. A file that is there is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let count = |count: usize| Tensor::new(count as i64, &Device::Cpu);
        let Self { epoch, steps, parameters, velocity, squares } = self.clone();
        let named = [
            ("epoch", count(epoch)?),
            ("steps", count(steps)?),
            ("parameters", parameters),
            ("velocity", velocity),
        ];
        let named = named.into_iter().chain(squares.map(|squares| ("squares", squares)));
        Ok(files::write_tensors(path.as_ref(), named.map(|(name, tensor)| (name.into(), tensor)))?)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let named = files::read_tensors(path).map_err(|error| Error::file(path, error))?;
        let take = |name| {
            named.get(name).cloned().ok_or_else(|| Error::file(path, format!("it has no tensor {name}")))
        };
        let count = |name| {
            let count = take(name)?.to_scalar::<i64>().ok().and_then(|count| count.try_into().ok());
            count.ok_or_else(|| Error::file(path, format!("its {name} is not a count")))
        };
        let (parameters, velocity, squares) = (take("parameters")?, take("velocity")?, take("squares").ok());
        Ok(Self { epoch: count("epoch")?, steps: count("steps")?, parameters, velocity, squares })
    }
}

/// The epochs from 0 to `last`, both included, that are nearest to 10^(k/`per_decade`) for some k.
///
/// A longer run passes through the same epochs, so that extending one keeps its measurements.
///
/// ```
/// assert_eq!(lip_training::log_spaced_epochs(500, 2), [0, 1, 3, 10, 32, 100, 316, 500]);
/// assert_eq!(lip_training::log_spaced_epochs(500, 0), [0, 500]);
/// ```
pub fn log_spaced_epochs(last: usize, per_decade: u16) -> Vec<usize> {
    let steps = (0..).take_while(|_| per_decade > 0);
    let spaced = steps.map(|step| 10f64.powf(f64::from(step) / f64::from(per_decade)).round() as usize);
    let mut epochs: Vec<_> =
        [0].into_iter().chain(spaced.take_while(|&epoch| epoch < last)).chain([last]).collect();
    epochs.dedup();
    epochs
}
