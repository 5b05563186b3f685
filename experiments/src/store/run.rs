//! One run's folder, and what can be read from it without a lock.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lip_autodiff::{Error, Tensor, files};

use super::folder::{CHECKPOINTS, FINAL_WEIGHTS, RECORD, RESUME};
use super::{Damaged, Folder, Record, Spec, key, read_json};

/// A folder, and the run that is asked of it.
pub struct Run<S> {
    pub folder: Folder,
    /// The record that the run would begin with or, after [`Run::open`], the stored one.
    pub asked: Record<S>,
    /// Whether a user chose the folder, so that it may hold other things.
    pub(super) is_chosen: bool,
}

/// How far a folder is from what is asked of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// All is trained and measured, and the first and last weights are whole.
    Trained,
    /// In this round.
    Diverged(usize),
    /// This many rounds are in the record.
    Reached(usize),
}

impl<S: Spec> Run<S> {
    /// The run's place in a store. Nothing is read yet. Devices are kept apart, as they train to different numbers.
    pub fn in_store(out: &Path, spec: S, device: &str) -> Result<Self> {
        Self::on_shelf(&out.join(S::SHELF), spec, device)
    }

    /// Another run of the same store and device.
    pub fn sibling(&self, spec: S) -> Result<Self> {
        Self::on_shelf(&self.folder.path().with_file_name(""), spec, &self.asked.maker.device)
    }

    fn on_shelf(shelf: &Path, spec: S, device: &str) -> Result<Self> {
        let asked = Record::new(spec, device)?;
        let name = format!("{}-{}", asked.spec.stem(), key(&(&asked.key, device))?);
        Ok(Self { folder: Folder::new(shelf.join(name)), asked, is_chosen: false })
    }

    /// The run in this very folder, which must be unused or hold the same run, from any device.
    pub fn in_folder(folder: &Path, spec: S, device: &str) -> Result<Self> {
        let run = Self { folder: Folder::new(folder), asked: Record::new(spec, device)?, is_chosen: true };
        match run.stored() {
            Err(error) if !error.is::<Damaged>() => Err(error),
            _ => Ok(run),
        }
    }

    /// Whatever run the folder holds.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(RECORD);
        let asked =
            read_json(&path)?.with_context(|| format!("there is no record of a run, {}", path.display()))?;
        Ok(Self { folder: Folder::new(folder), asked, is_chosen: true })
    }

    pub fn spec(&self) -> &S {
        &self.asked.spec
    }

    pub fn standing(&self) -> Standing {
        let rounds = self.spec().rounds();
        let Ok(Some(record)) = self.stored() else { return Standing::Reached(0) };
        if let Some(round) = record.divergence_within(rounds) {
            return Standing::Diverged(round);
        }
        match record.finished.contains(&rounds)
            && self.has_whole(0, &record)
            && self.has_whole(rounds, &record)
        {
            true => Standing::Trained,
            false => Standing::Reached(record.history.len().min(rounds)),
        }
    }

    /// Whether the weights after `round` are there and undamaged.
    pub fn has_whole(&self, round: usize, record: &Record<S>) -> bool {
        read_tensors(&self.weights_file(round, record)).is_ok_and(|named| named.is_some())
    }

    /// Where the weights after `round` are, if they were kept.
    pub fn weights_path(&self, round: usize) -> Result<PathBuf> {
        Ok(self.weights_file(round, self.stored()?.as_ref().unwrap_or(&self.asked)))
    }

    pub(super) fn weights_file(&self, round: usize, record: &Record<S>) -> PathBuf {
        if round == record.spec.rounds() {
            self.folder.join(FINAL_WEIGHTS)
        } else {
            self.earlier_weights(round)
        }
    }

    /// Where the weights of any round but the last are kept.
    pub fn earlier_weights(&self, round: usize) -> PathBuf {
        self.folder.join(CHECKPOINTS).join(format!("{}-{round}.safetensors", S::ROUND))
    }

    /// Whether the folder has weights or a state to resume from.
    pub(super) fn holds_tensors(&self) -> bool {
        [self.folder.join(FINAL_WEIGHTS), self.folder.join(RESUME), self.earlier_weights(0)]
            .iter()
            .any(|path| path.exists())
    }

    /// The folder's record, which must be of this run.
    pub(super) fn stored(&self) -> Result<Option<Record<S>>> {
        // The record is written first, so this order is safe beside a process that is just starting.
        let is_taken = self.is_chosen && self.holds_tensors();
        let (stored, place) =
            (read_json::<Record<S>>(&self.folder.join(RECORD)), self.folder.path().display());
        let is_foreign =
            self.is_chosen && !is_taken && stored.as_ref().is_err_and(|error| error.is::<Damaged>());
        ensure!(!is_foreign, "{place} holds a {RECORD} of something else: choose another folder");
        let stored = stored?;
        match &stored {
            None => ensure!(!is_taken, "{place} already holds weights: choose another folder"),
            Some(Record { key, spec, .. }) => {
                ensure!(
                    *key == self.asked.key,
                    "{place} holds a run with other settings or data ({spec}): choose another folder"
                )
            }
        }
        Ok(stored)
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
