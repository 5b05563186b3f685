//! The state of a run between two epochs.

use std::path::Path;

use lip_autodiff::{Device, files};

use crate::{Error, Result, Tensor};

/// What a [`Trainer`](crate::Trainer) needs to go on with the same bits.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The number of completed epochs.
    pub epoch: usize,
    /// The flat parameter vector.
    pub parameters: Tensor,
    /// SGD's velocity.
    pub velocity: Tensor,
}

impl Checkpoint {
    /// Writes a safetensors file with the three fields. A file that is there is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let epoch = Tensor::new(self.epoch as i64, &Device::Cpu)?;
        let named =
            [("epoch", epoch), ("parameters", self.parameters.clone()), ("velocity", self.velocity.clone())];
        Ok(files::write_tensors(path.as_ref(), named.map(|(name, tensor)| (name.into(), tensor)))?)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut named = files::read_tensors(path).map_err(|error| Error::file(path, error))?;
        let mut take =
            |name| named.remove(name).ok_or_else(|| Error::file(path, format!("it has no tensor {name}")));
        let epoch = take("epoch")?.to_scalar::<i64>().ok().and_then(|epoch| epoch.try_into().ok());
        let epoch = epoch.ok_or_else(|| Error::file(path, "its epoch is not a count"))?;
        Ok(Self { epoch, parameters: take("parameters")?, velocity: take("velocity")? })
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
