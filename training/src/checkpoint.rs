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

    pub(crate) fn map_tensors(&self, map: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let (parameters, velocity) = (map(&self.parameters)?, map(&self.velocity)?);
        Ok(Self { parameters, velocity, squares: self.squares.as_ref().map(map).transpose()?, ..*self })
    }
}

/// `count` distinct epochs from 0 to `last`, both included, spaced as evenly in log as whole numbers allow.
///
/// ```
/// assert_eq!(lip_training::log_spaced_epochs(1000, 5), [0, 1, 10, 100, 1000]);
/// assert_eq!(lip_training::log_spaced_epochs(3, 72), [0, 1, 2, 3]);
/// ```
pub fn log_spaced_epochs(last: usize, count: usize) -> Vec<usize> {
    let count = count.max(2).min(last.saturating_add(1));
    let mut epochs = vec![0];
    for steps_left in (1..count).rev() {
        let previous = epochs[epochs.len() - 1];
        let geometric =
            previous as f64 * (last as f64 / previous.max(1) as f64).powf(1.0 / steps_left as f64);
        epochs.push(if steps_left == 1 {
            last
        } else {
            (geometric.round() as usize).clamp(previous + 1, last - steps_left + 1)
        });
    }
    epochs
}
