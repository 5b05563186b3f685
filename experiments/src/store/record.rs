//! What a run was asked to do, and how far it has come.

use std::path::{Path, PathBuf};

use anyhow::Result;
use lip_autodiff::Device;
use lip_models::NetworkSpec;
use lip_training::{Settings, Source, Summary, log_spaced_epochs};
use serde::{Deserialize, Serialize};

use super::{FORMAT, key};
use crate::data::{Data, DataSpec};

/// Everything that a user chooses about a run. The seed in `training` also draws the initial weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub network: NetworkSpec,
    pub data: DataSpec,
    pub training: Settings,
    pub epochs: usize,
    /// How many epochs' weights are kept, the start and the end included.
    pub checkpoints: usize,
    /// Weight reuse: the narrower MLPs that were trained in turn, each starting from the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grown_from: Vec<usize>,
}

impl RunSpec {
    pub fn checkpoint_epochs(&self) -> Vec<usize> {
        log_spaced_epochs(self.epochs, self.checkpoints)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Unfinished,
    Complete,
    /// In this epoch.
    Diverged(usize),
}

/// The content of `run.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    format: u64,
    version: String,
    pub key: String,
    pub status: Status,
    #[serde(flatten)]
    pub spec: RunSpec,
    /// Where a named data set was found.
    pub data_dir: PathBuf,
    /// Of the training inputs and their noisy labels.
    pub data_hash: String,
    device: String,
    /// The running means of each completed epoch.
    pub history: Vec<Summary>,
}

impl Record {
    pub fn new(mut spec: RunSpec, data: &Data, data_dir: &Path, device: &Device) -> Result<Self> {
        spec.training.check()?;
        // The data counts by its content, so it may move, and may not change unnoticed.
        let device = crate::device::name(device);
        let content = (
            spec.network,
            &data.train_hash,
            data.set.classes,
            spec.training,
            spec.checkpoint_epochs(),
            device,
        );
        let key = if spec.grown_from.is_empty() { key(&content) } else { key(&(content, &spec.grown_from)) }?;
        if let Source::Path(path) = &mut spec.data.source {
            *path = std::path::absolute(&path)?;
        }
        Ok(Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            key,
            status: Status::Unfinished,
            spec,
            data_dir: std::path::absolute(data_dir)?,
            data_hash: data.train_hash.clone(),
            device: device.into(),
            history: Vec::new(),
        })
    }

    /// Whether the two differ in nothing but the device, so that either can go on from the other's checkpoint.
    pub(super) fn is_same_run(&self, other: &Self) -> bool {
        let settings = |Self { spec, data_hash, .. }: &Self| {
            (
                spec.network,
                spec.training,
                spec.checkpoint_epochs(),
                spec.grown_from.clone(),
                data_hash.clone(),
            )
        };
        self.key == other.key || (self.device != other.device && settings(self) == settings(other))
    }

    pub(super) fn note_training_on(&mut self, device: &Device) {
        if self.status == Status::Unfinished && self.device != crate::device::name(device) {
            self.device = "mixed".into();
        }
    }

    /// The name of its folder among the runs of a store.
    pub(super) fn folder_name(&self) -> String {
        format!("{}-{}-{}", self.spec.network.architecture.name(), self.spec.network.width, self.key)
    }

    /// The epochs whose weights have been written.
    pub fn kept_epochs(&self) -> Vec<usize> {
        self.spec.checkpoint_epochs().into_iter().filter(|&epoch| epoch <= self.history.len()).collect()
    }
}
