//! The weights in a run's folder.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lip_autodiff::{Error, Tensor, files};

use super::folder::{CHECKPOINTS, FINAL_WEIGHTS};
use super::{Damaged, Folder, Record, Spec};

impl Folder {
    /// Where the weights after `round` are, if they were kept.
    pub(super) fn weights<S: Spec>(&self, round: usize, record: &Record<S>) -> PathBuf {
        if round == record.spec.rounds() {
            self.join(FINAL_WEIGHTS)
        } else {
            self.earlier_weights::<S>(round)
        }
    }

    /// Where the weights of any round but the last are kept.
    pub(super) fn earlier_weights<S: Spec>(&self, round: usize) -> PathBuf {
        self.join(CHECKPOINTS).join(format!("{}-{round}.safetensors", S::ROUND))
    }

    /// Whether the weights after `round` are there and undamaged. This reads all of them.
    pub fn has_whole<S: Spec>(&self, round: usize, record: &Record<S>) -> bool {
        files::check_tensors(&self.weights(round, record)).is_ok()
    }
}

/// `None` if there is no such file. The error may be [`Damaged`].
pub(super) fn read_tensors(path: &Path) -> Result<Option<HashMap<String, Tensor>>> {
    match files::read_tensors(path) {
        Ok(named) => Ok(Some(named)),
        Err(Error::Read(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
        // A fault of the system says nothing about the file.
        Err(Error::Read(error)) if error.kind() != ErrorKind::InvalidData => {
            Err(error).context(format!("cannot read {}", path.display()))
        }
        Err(error) => Err(Damaged { path: path.into(), reason: error.to_string() }.into()),
    }
}
