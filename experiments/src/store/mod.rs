//! Runs and their measurements on disk, each under a key made from everything that affects it.
//!
//! `docs/formats.md` describes the files.

mod folder;
mod record;
mod run;
mod sealed;
mod training;
mod walk;
mod weights;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use folder::{Folder, Lock, RECORD};
use lip_autodiff::files;
pub use record::{Record, Spec, Status};
pub use run::{Run, Standing};
pub use sealed::{Damaged, read as read_json, unless_damaged, write as write_json};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub use training::Itinerary;
pub use walk::Learner;

use crate::row::Row;

/// Part of every key. Raise it when the same settings come to mean other numbers, so that old ones go unused.
const REVISION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Fit {
    rows: Vec<Row>,
}

/// The rows stored for a model that is fitted without epochs, or else those that `fit` makes, which are then stored.
pub fn remembered_fit(
    out: &Path,
    model: &str,
    request: &impl Serialize,
    fit: impl FnOnce() -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    let folder = Folder::new(out.join("fits").join(format!("{model}-{}", key(request)?)));
    let path = folder.join(folder::FIT);
    if let Ok(Some(Fit { rows })) = read_json(&path) {
        return Ok(rows);
    }
    let _lock = folder.lock()?;
    if let Some(Fit { rows }) = unless_damaged(read_json(&path))? {
        return Ok(rows);
    }
    let made = Fit { rows: fit()? };
    write_json(&path, &made)?;
    Ok(made.rows)
}

/// Writes a whole file or none of it, making its folder first.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), make_folder)?;
    Ok(files::write_atomically(path, bytes)?)
}

pub fn make_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))
}

/// What a folder holds, in order and without hidden files. A folder that is not there holds nothing.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = all_entries(folder)?;
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn all_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let list = || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>();
    list().with_context(|| format!("cannot list {}", folder.display()))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into()
}

fn remove_if_there(path: &Path) -> Result<()> {
    if path.exists() {
        std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), make_folder)?;
    std::fs::rename(from, to).with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

pub fn key(content: &impl Serialize) -> Result<String> {
    let hash = Sha256::digest(serde_json::to_vec(&(REVISION, content))?);
    Ok(hex::encode(&hash[..8]))
}
