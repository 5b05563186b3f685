//! The run that is asked of a folder, and what can be read of it without a lock.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::folder::{FINAL_WEIGHTS, RECORD, RESUME};
use super::{Damaged, Folder, Record, Spec, key, read_json};

/// A folder, and the run that is asked of it. What the folder holds is a [`Record`].
pub struct Run<S> {
    pub folder: Folder,
    /// The record that the run would begin with.
    pub(super) blank: Record<S>,
    /// Whether a user chose the folder, so that it may hold other things.
    pub(super) is_chosen: bool,
}

/// How far a folder is from what is asked of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has been trained to the asked length.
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
        Self::on_shelf(&self.folder.path().with_file_name(""), spec, &self.blank.maker.device)
    }

    fn on_shelf(shelf: &Path, spec: S, device: &str) -> Result<Self> {
        let blank = Record::new(spec, device)?;
        let name = format!("{}-{}", blank.spec.stem(), key(&(&blank.key, device))?);
        Ok(Self { folder: Folder::new(shelf.join(name)), blank, is_chosen: false })
    }

    /// The run in this very folder, which must be unused or hold the same run, from any device.
    pub fn in_folder(folder: &Path, spec: S, device: &str) -> Result<Self> {
        let run = Self { folder: Folder::new(folder), blank: Record::new(spec, device)?, is_chosen: true };
        match run.stored() {
            Err(error) if !error.is::<Damaged>() => Err(error),
            _ => Ok(run),
        }
    }

    /// The run that `folder` has this record of.
    pub fn recorded(folder: Folder, record: &Record<S>) -> Result<Self> {
        let blank =
            Record { key: record.key.clone(), ..Record::new(record.spec.clone(), &record.maker.device)? };
        Ok(Self { folder, blank, is_chosen: true })
    }

    pub fn spec(&self) -> &S {
        &self.blank.spec
    }

    pub fn standing(&self) -> Standing {
        let rounds = self.spec().rounds();
        let Ok(Some(record)) = self.stored() else { return Standing::Reached(0) };
        if let Some(round) = record.divergence_within(rounds) {
            return Standing::Diverged(round);
        }
        match record.finished.contains(&rounds) {
            true => Standing::Trained,
            false => Standing::Reached(record.history.len().min(rounds)),
        }
    }

    /// Whether the first weights, and those after `round`, are there and undamaged. This reads all of them.
    pub fn has_whole_weights(&self, round: usize) -> bool {
        let Ok(Some(record)) = self.stored() else { return false };
        self.folder.has_whole(0, &record) && self.folder.has_whole(round, &record)
    }

    /// Whether there is a file for the weights after `round`, which is not the run's last.
    pub fn has_kept(&self, round: usize) -> bool {
        self.folder.earlier_weights::<S>(round).exists()
    }

    /// Where the weights after `round` are, if they were kept.
    pub fn weights_path(&self, round: usize) -> Result<PathBuf> {
        Ok(self.folder.weights(round, self.stored()?.as_ref().unwrap_or(&self.blank)))
    }

    /// Whether the folder has weights or a state to resume from.
    pub(super) fn holds_tensors(&self) -> bool {
        [FINAL_WEIGHTS, RESUME].iter().any(|name| self.folder.join(name).exists()) || self.has_kept(0)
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
                    *key == self.blank.key,
                    "{place} holds a run with other settings or data ({spec}): choose another folder"
                )
            }
        }
        Ok(stored)
    }
}
