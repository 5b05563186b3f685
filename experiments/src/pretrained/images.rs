//! A folder of image files, and their labels.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lip_autodiff::{Examples, Tensor};
use lip_models::pretrained::Pretrained;
use rayon::prelude::*;

/// The files in the order of their paths.
pub struct Images {
    pub paths: Vec<PathBuf>,
    /// `None` if the images lie in the folder itself.
    labels: Option<Vec<u32>>,
}

impl Images {
    /// Subfolders are classes: those that their names number or, if there is one for every class, in their order.
    pub fn list(folder: &Path, classes: usize) -> Result<Self> {
        let (subfolders, loose) = contents(folder)?;
        if subfolders.is_empty() {
            ensure!(!loose.is_empty(), "{} holds no JPEG or PNG file", folder.display());
            return Ok(Self { paths: loose, labels: None });
        }
        ensure!(
            loose.is_empty(),
            "{} holds both images and folders of classes: keep only one kind",
            folder.display()
        );
        let number = |path: &PathBuf| path.file_name()?.to_str()?.parse::<u32>().ok();
        let numbers = match subfolders.iter().map(number).collect::<Option<Vec<_>>>() {
            Some(numbers) => numbers,
            None if subfolders.len() == classes => (0..classes as u32).collect(),
            None => bail!(
                "{} has {} folders for the model's {classes} classes: name each by its class's number",
                folder.display(),
                subfolders.len()
            ),
        };
        let (mut paths, mut labels) = (Vec::new(), Vec::new());
        for (subfolder, label) in subfolders.iter().zip(numbers) {
            let (deeper, images) = contents(subfolder)?;
            ensure!(
                deeper.is_empty(),
                "{} holds further folders, but must hold one class's images",
                subfolder.display()
            );
            paths.extend(images);
            labels.resize(paths.len(), label);
        }
        ensure!(!paths.is_empty(), "the folders in {} hold no JPEG or PNG file", folder.display());
        Ok(Self { paths, labels: Some(labels) })
    }

    pub fn is_labelled(&self) -> bool {
        self.labels.is_some()
    }

    /// The images at these indices. Without labels of their own they take the model's predictions.
    pub fn read(&self, model: &Pretrained, indices: &[usize]) -> Result<Examples> {
        let inputs = indices.par_iter().map(|&image| model.preprocessing.load(&self.paths[image]));
        let inputs = Tensor::stack(&inputs.collect::<Result<Vec<_>, _>>()?, 0)?;
        let labels = match &self.labels {
            Some(labels) => indices.iter().map(|&image| labels[image]).collect(),
            None => model.network.outputs(&inputs)?.argmax(1)?.to_vec1()?,
        };
        Ok(Examples::new(&inputs, labels)?)
    }
}

/// The subfolders and the images, in order and without hidden ones.
fn contents(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().with_context(|| format!("cannot list the images in {}", folder.display()))?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    let (folders, mut files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    let ends_with = |path: &Path, endings: &[&str]| {
        endings.iter().any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)))
    };
    if let Some(other) = files
        .iter()
        .find(|path| ends_with(path, &["bmp", "gif", "heic", "tif", "tiff", "webp", "avif", "ppm"]))
    {
        bail!("{} is an image of a kind that cannot be read: convert it to JPEG or PNG", other.display());
    }
    files.retain(|path| ends_with(path, &["jpg", "jpeg", "png"]));
    Ok((folders, files))
}
