//! Data sets by name or path. A named one that the data folder lacks is downloaded.

mod downloader;
mod published;
#[cfg(test)]
#[path = "../../tests/cli/server.rs"]
mod server;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use downloader::Downloader;
use lip_training::{DataSet, Error, Moments, Source};
use published::Published;

use crate::progress::say;

/// The address of a copy of a data folder, to download from in place of the publishers.
const MIRROR: &str = "LIP_DATA_MIRROR";

/// Where the named data sets are kept, unless `--data-dir` says otherwise.
pub fn default_data_folder() -> PathBuf {
    dirs::cache_dir().map_or("data".into(), |cache| cache.join("lip/data"))
}

pub fn load(source: &Source, data_folder: &Path) -> Result<DataSet> {
    let Some(published) = Published::of(source) else {
        return Ok(announced(source, source.load(data_folder)?));
    };
    let mirror = std::env::var(MIRROR).ok().filter(|mirror| !mirror.is_empty());
    load_published(source, data_folder, &published, mirror.as_deref(), &Downloader::new())
}

fn load_published(
    source: &Source,
    data_folder: &Path,
    published: &Published,
    mirror: Option<&str>,
    downloader: &Downloader,
) -> Result<DataSet> {
    let files = published.files.iter().map(|&(name, md5)| (format!("{}{name}", published.folder), md5));
    match source.load(data_folder) {
        Err(Error::MissingDataSet { .. }) => {}
        Err(Error::File { path, reason })
            if files.clone().any(|(file, _)| path == data_folder.join(file)) =>
        {
            let reason = format!("{reason}. Delete it, and it will be downloaded again");
            return Err(Error::File { path, reason }.into());
        }
        loaded => return Ok(loaded?),
    }
    let fetch = || {
        for ((file, md5), (name, _)) in files.zip(published.files) {
            let url = match mirror {
                Some(mirror) => format!("{}/{file}", mirror.trim_end_matches('/')),
                None => format!("{}/{name}", published.site),
            };
            downloader.fetch(&url, &data_folder.join(file), Some(md5))?;
        }
        anyhow::Ok(())
    };
    fetch().with_context(|| {
        let names = Vec::from_iter(published.files.iter().map(|&(name, _)| name)).join(", ");
        format!(
            "{source} is missing. Try again, set {MIRROR}, or put {names} from {}/ in {}. The download failed",
            published.site,
            data_folder.join(published.folder).display()
        )
    })?;
    Ok(source.load(data_folder)?)
}

/// Says how a user's own data was read, since its layout and scale decide every measurement.
pub fn announced(source: &Source, data: DataSet) -> DataSet {
    if let Source::Path(path) = source {
        let splits = [
            ("training", Some(&data.train)),
            ("validation", data.validation.as_ref()),
            ("test", data.test.as_ref()),
        ];
        let counts =
            splits.into_iter().filter_map(|(name, split)| Some(format!("{} {name}", split?.count())));
        let list = |field: fn(&Moments) -> f32| Vec::from_iter(data.moments.iter().map(field));
        let scale = match data.moments.is_empty() {
            true => "as they are".into(),
            false => format!("as (pixel/255 − {:?})/{:?}", list(|it| it.mean), list(|it| it.deviation)),
        };
        say(format_args!(
            "{}: {} samples of {}, {scale}; {} {}",
            path.display(),
            Vec::from_iter(counts).join(" and "),
            data.train.shape(),
            data.classes,
            if data.train.is_regression() { "targets" } else { "classes" }
        ));
    }
    data
}
