//! Data sets by name or path.

use std::path::{Path, PathBuf};

use anyhow::Result;
use lip_training::{DataSet, Source};

/// Where the named data sets are kept, unless `--data-dir` says otherwise.
pub fn default_data_folder() -> PathBuf {
    dirs::cache_dir().map_or("data".into(), |cache| cache.join("lip/data"))
}

pub fn load(source: &Source, data_folder: &Path) -> Result<DataSet> {
    Ok(source.load(data_folder)?)
}
