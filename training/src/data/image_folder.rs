//! Listing a folder of image files.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

const READABLE: [&str; 3] = ["jpg", "jpeg", "png"];
/// Leaving these out in silence would lose samples.
const UNREADABLE: [&str; 10] = ["avif", "bmp", "gif", "heic", "jfif", "pgm", "ppm", "tif", "tiff", "webp"];

/// The JPEG and PNG files of a folder, or those of its subfolders, which are then classes.
///
/// Hidden files and files that are no images are passed over.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageFolder {
    /// The images, in the order of their paths. There is at least one.
    pub paths: Vec<PathBuf>,
    /// The subfolders in order, each with the number of its images. Empty if the images lie in the folder itself.
    pub classes: Vec<(PathBuf, usize)>,
}

impl ImageFolder {
    /// Lists the files, and opens none.
    pub fn list(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let (subfolders, mut paths) = contents(folder)?;
        if let (Some(_), Some(loose)) = (subfolders.first(), paths.first()) {
            let reason = format!("it holds both folders of classes and images, such as {}", loose.display());
            return Err(Error::file(folder, reason + ": keep only one kind"));
        }
        let mut classes = Vec::new();
        for subfolder in subfolders {
            let (deeper, images) = contents(&subfolder)?;
            if !deeper.is_empty() {
                return Err(Error::file(
                    &subfolder,
                    "it holds further folders, but must hold one class's images",
                ));
            }
            classes.push((subfolder, images.len()));
            paths.extend(images);
        }
        if paths.is_empty() {
            return Err(Error::file(folder, "neither it nor its folders hold a JPEG or PNG file"));
        }
        Ok(Self { paths, classes })
    }

    /// The numbers that the classes' folders are named by, if all of them are.
    pub fn numbers(&self) -> Option<Vec<u32>> {
        self.classes.iter().map(|(folder, _)| lower_case_name(folder).parse().ok()).collect()
    }

    /// Each image's label, from each class's.
    pub fn labels(&self, of_classes: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let classes = self.classes.iter().zip(of_classes);
        classes.flat_map(|(&(_, count), label)| std::iter::repeat_n(label, count)).collect()
    }
}

/// The subfolders and the images.
fn contents(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (folders, mut files): (Vec<_>, Vec<_>) = entries(folder)?.into_iter().partition(|path| path.is_dir());
    let ends_with = |path: &Path, endings: &[&str]| {
        endings.iter().any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)))
    };
    if let Some(other) = files.iter().find(|path| ends_with(path, &UNREADABLE)) {
        return Err(Error::file(other, "images of its kind are not read: convert it to JPEG or PNG"));
    }
    files.retain(|path| ends_with(path, &READABLE));
    Ok((folders, files))
}

/// What a folder holds, in order, without hidden entries and what macOS adds to zip archives.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().map_err(|error| Error::file(folder, error))?;
    paths.retain(|path| !(lower_case_name(path).starts_with('.') || path.ends_with("__MACOSX")));
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

pub(super) fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
