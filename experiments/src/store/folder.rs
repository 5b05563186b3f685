//! A folder that one process at a time may change.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{all_entries, file_name, make_folder, remove_if_there};
use crate::progress::say;

const LOCK: &str = ".lock";
const FAILURE: &str = "run-failure.txt";
pub const RECORD: &str = "run.json";
pub(super) const FINAL_WEIGHTS: &str = "weights.safetensors";
pub(super) const RESUME: &str = "resume.safetensors";
/// The state of a walk that trains recorded rounds again.
pub(super) const REPLAY: &str = "replay.safetensors";
pub(super) const FIT: &str = "rows.json";
pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const MEASUREMENTS: &str = "measurements";

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// The right to change a folder. The system takes it back when the process ends, however it ends.
pub struct Lock(#[allow(dead_code, reason = "closing it unlocks it")] File);

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> String {
        file_name(&self.0)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The files of its measurements.
    pub fn measurements(&self) -> PathBuf {
        self.join(MEASUREMENTS)
    }

    /// `None` if another process has it.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let file = self.lock_file()?;
        match file.try_lock() {
            Ok(()) => self.take_over(file).map(Some),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| self.cannot_lock()),
        }
    }

    /// Waits for any other process that has it.
    pub fn lock(&self) -> Result<Lock> {
        if let Some(lock) = self.try_lock()? {
            return Ok(lock);
        }
        say(format_args!("waiting for another process, which works on {}", self.0.display()));
        let file = self.lock_file()?;
        file.lock().with_context(|| self.cannot_lock())?;
        self.take_over(file)
    }

    pub fn is_locked(&self) -> bool {
        File::open(self.join(LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Why the last attempt on it failed, if it did.
    pub fn failure(&self) -> Option<String> {
        let note = String::from_utf8_lossy(&std::fs::read(self.join(FAILURE)).ok()?).trim_end().to_owned();
        Some(if note.is_empty() {
            "the cause could not be written down: is the disk full?".into()
        } else {
            note
        })
    }

    /// Does some work on it, and notes down a failure.
    pub fn attempt<T>(&self, _: &Lock, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let note = self.join(FAILURE);
        remove_if_there(&note)?;
        // Not atomically, since a full disk still has room for an empty file. The first error is the one to tell.
        work().inspect_err(|error| _ = std::fs::write(&note, format!("{error:#}\n")))
    }

    fn lock_file(&self) -> Result<File> {
        make_folder(&self.0)?;
        File::create(self.join(LOCK)).with_context(|| self.cannot_lock())
    }

    fn cannot_lock(&self) -> String {
        format!("cannot lock {}", self.join(LOCK).display())
    }

    /// Removes what a killed process was writing: atomic writes go through `.NAME.` and six random characters.
    fn take_over(&self, file: File) -> Result<Lock> {
        let is_ours = |name: &str| {
            let is_numbered =
                name.trim_start_matches("epoch-").trim_start_matches("step-").starts_with(char::is_numeric);
            [RECORD, FINAL_WEIGHTS, RESUME, REPLAY, FIT].contains(&name)
                || is_numbered && (name.ends_with(".json") || name.ends_with(".safetensors"))
        };
        for folder in [self.0.clone(), self.join(CHECKPOINTS), self.measurements()] {
            for path in all_entries(&folder)? {
                let name = file_name(&path);
                let parts = name.strip_prefix('.').and_then(|name| name.rsplit_once('.'));
                if parts.is_some_and(|(target, random)| is_ours(target) && random.len() == 6) {
                    remove_if_there(&path)?;
                }
            }
        }
        Ok(Lock(file))
    }
}
