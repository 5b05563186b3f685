//! Runs and their measurements on disk, each under a key made from everything that affects it.
//!
//! `docs/formats.md` describes the files.

mod record;
mod training;
mod translation;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lip_autodiff::{DType, Device, Network, files};
pub use record::{Record, RunSpec, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub use self::translation::{TextRun, TextRunSpec};
use crate::data::Data;
use crate::measure::Measurements;
use crate::results::Row;

/// Part of every key. Raise it when the same settings come to mean other numbers, so that old ones go unused.
const REVISION: u32 = 1;

const FORMAT: u64 = 1;

const RESUME: &str = "resume.safetensors";
const RECORD: &str = "run.json";
const FINAL_WEIGHTS: &str = "weights.safetensors";

/// One run's folder.
pub struct Run {
    folder: PathBuf,
    pub record: Record,
}

impl Run {
    /// The run's place among the runs of an output folder.
    pub fn in_store(out: &Path, record: Record) -> Result<Self> {
        Self::in_folder(&out.join("runs").join(record.folder_name()), record)
    }

    /// The run in this very folder, which must be unused or hold the same run.
    pub fn in_folder(folder: &Path, record: Record) -> Result<Self> {
        let place = folder.display();
        if !folder.join(RECORD).exists() {
            ensure!(
                !folder.join(FINAL_WEIGHTS).exists(),
                "{place} already holds weights: choose another folder"
            );
            return Ok(Self { folder: folder.into(), record });
        }
        let stored = Self::open(folder)?;
        ensure!(
            stored.record.is_same_run(&record),
            "{place} holds a run with other settings or data: choose another folder"
        );
        Ok(stored)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.into(), record: read_record(&folder.join(RECORD))? })
    }

    pub fn weights_path(&self, epoch: usize) -> PathBuf {
        match epoch == self.record.spec.epochs {
            true => self.folder.join(FINAL_WEIGHTS),
            false => self.folder.join("checkpoints").join(format!("epoch-{epoch}.safetensors")),
        }
    }

    /// The network after `epoch` epochs.
    pub fn network(&self, epoch: usize, data: &Data, dtype: DType, device: &Device) -> Result<Network> {
        let kept = self.record.kept_epochs();
        if !kept.contains(&epoch) {
            let state = match self.record.status {
                Status::Unfinished => "is unfinished, and ".into(),
                Status::Diverged(epoch) => format!("diverged in epoch {epoch}, and "),
                Status::Complete => String::new(),
            };
            bail!("the run {state}has no weights for epoch {epoch}, only for {kept:?}");
        }
        Ok(self.record.spec.network.load(self.weights_path(epoch), data.set.train.shape(), dtype, device)?)
    }

    /// The measurements stored for `request`, or else those that `measure` makes, which are then stored.
    pub fn remembered(
        &self,
        request: &impl Serialize,
        measure: impl FnOnce() -> Result<Measurements>,
    ) -> Result<Measurements> {
        remembered(&self.folder.join("measurements").join(format!("{}.json", key(request)?)), measure)
    }
}

/// The rows stored for a model that is fitted without epochs, or else those that `fit` makes, which are then stored.
pub fn remembered_fit(
    out: &Path,
    model: &str,
    request: &impl Serialize,
    fit: impl FnOnce() -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    remembered(&out.join("fits").join(format!("{model}-{}.json", key(request)?)), fit)
}

fn remembered<T: Serialize + DeserializeOwned>(path: &Path, make: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some(stored) = std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(stored);
    }
    let made = make()?;
    write(path, &serde_json::to_vec_pretty(&made)?)?;
    Ok(made)
}

fn read_record<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || {
        let json: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
        let format = &json["format"];
        ensure!(*format == FORMAT, "its format is {format}, but this version reads format {FORMAT}");
        Ok(serde_json::from_value(json)?)
    };
    read().with_context(|| format!("cannot read the run's record {}", path.display()))
}

/// Waits until no other process trains in this folder.
fn lock(folder: &Path) -> Result<File> {
    make_folder(folder)?;
    let path = folder.join(".lock");
    let lock = || {
        let file = File::create(&path)?;
        file.lock().map(|()| file)
    };
    lock().with_context(|| format!("cannot lock {}", path.display()))
}

fn remove_if_there(path: &Path) -> Result<()> {
    if path.exists() {
        std::fs::remove_file(path)?;
    }
    Ok(())
}

/// Writes a whole file or none of it, making its folder first.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), make_folder)?;
    Ok(files::write_atomically(path, bytes)?)
}

pub fn make_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))
}

fn key(content: &impl Serialize) -> Result<String> {
    let hash = Sha256::digest(serde_json::to_vec(&(REVISION, content))?);
    Ok(format!("{hash:x}")[..16].into())
}
