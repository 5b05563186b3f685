//! A data set as a folder of images for each class, with or without folders for the splits above them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use lip_autodiff::{Shape, files};
use rayon::prelude::*;

use super::image_folder::{ImageFolder, entries, lower_case_name};
use super::images::Images;
use super::picture::decode;
use super::{DataSet, MOST_CLASSES, SPLITS};
use crate::{Error, Examples, Result};

pub(super) fn load(folder: &Path) -> Result<DataSet> {
    let (train, held_out) = split_folders(folder)?;
    let train = list(&train)?;
    let [validation, test] = held_out.map(|folder| folder.as_deref().map(list).transpose());
    let held_out = [validation?, test?];
    let splits: Vec<&ImageFolder> = [&train].into_iter().chain(held_out.iter().flatten()).collect();
    let labels = labels(&splits)?;
    let images = read(folder, &splits)?;
    let moments = images[0].moments();
    let mut examples = images.into_iter().zip(labels).map(|(images, labels)| -> Result<_> {
        Ok(Examples::new(&images.all_standardised(&moments)?, labels)?)
    });
    let mut next = || examples.next().unwrap_or(Err(lip_autodiff::Error::NoSamples.into()));
    let train = next()?;
    let [validation, test] = held_out.map(|split| split.map(|_| next()).transpose());
    Ok(DataSet::of_splits(train, [validation?, test?], moments))
}

/// The folder of the training classes, and those of the validation and test classes.
fn split_folders(folder: &Path) -> Result<(PathBuf, [Option<PathBuf>; 2])> {
    let mut subfolders = entries(folder)?;
    subfolders.retain(|path| path.is_dir());
    let [train, validation, test] = SPLITS.map(|names| {
        Vec::from_iter(subfolders.iter().filter(|path| names.contains(&lower_case_name(path).as_str())))
    });
    // A lone `train` full of images, beside `car` and `ship`, is a class.
    let is_split = match train.first() {
        Some(train) if validation.is_empty() && test.is_empty() => {
            entries(train)?.iter().any(|path| path.is_dir())
        }
        train => train.is_some(),
    };
    if !is_split {
        return Ok((folder.into(), [None, None]));
    }
    if let Some(twins) = [&train, &validation, &test].into_iter().find(|found| found.len() > 1) {
        let reason = format!("it holds both {} and {}: keep one", twins[0].display(), twins[1].display());
        return Err(Error::file(folder, reason));
    }
    Ok((train[0].clone(), [validation, test].map(|found| found.first().copied().cloned())))
}

fn list(folder: &Path) -> Result<ImageFolder> {
    let listed = ImageFolder::list(folder)?;
    if listed.classes.is_empty() {
        return Err(Error::file(folder, "its images have no labels: put them in a folder for each class"));
    }
    Ok(listed)
}

/// The labels of each split. The first split's folders settle the classes' numbers for all.
fn labels(splits: &[&ImageFolder]) -> Result<Vec<Vec<u32>>> {
    let train = splits[0];
    let numbers = train.numbers().unwrap_or_else(|| (0..).take(train.classes.len()).collect());
    let mut known = HashMap::new();
    for ((folder, count), number) in train.classes.iter().zip(numbers) {
        if *count == 0 {
            return Err(Error::file(folder, "it would be a class, but holds no JPEG or PNG file"));
        }
        if number as usize >= MOST_CLASSES {
            return Err(Error::file(
                folder,
                format!("it is class {number}, but the limit is {MOST_CLASSES} classes"),
            ));
        }
        known.insert(folder.file_name(), number);
    }
    let number = |(folder, _): &(PathBuf, usize)| {
        let unknown = || Error::file(folder, "the training split has no class of that name");
        known.get(&folder.file_name()).copied().ok_or_else(unknown)
    };
    let labels = |split: &&ImageFolder| {
        Ok(split.labels(split.classes.iter().map(number).collect::<Result<Vec<_>>>()?))
    };
    splits.iter().map(labels).collect()
}

/// The images of each split, in colour if any of them is.
fn read(folder: &Path, splits: &[&ImageFolder]) -> Result<Vec<Images>> {
    let first_path = &splits[0].paths[0];
    let first = decode(first_path, None).map_err(|fault| Error::file(first_path, fault))?.shape;
    let check_size = |channels| {
        let count = splits.iter().map(|split| split.paths.len()).sum();
        let within = files::value_count(&[count, channels, first.height, first.width]);
        within.map_err(|error| Error::file(folder, format!("{error}: make the images smaller")))
    };
    check_size(first.channels)?;
    let mut decoded = Vec::new();
    for split in splits {
        let like_first = |path: &PathBuf| {
            decode(path, Some((first_path, first))).map_err(|fault| Error::file(path, fault))
        };
        decoded.push(split.paths.par_iter().map(like_first).collect::<Result<Vec<_>>>()?);
    }
    let channels = decoded.iter().flatten().map(|picture| picture.shape.channels).fold(1, usize::max);
    check_size(channels)?;
    let shape = Shape { channels, ..first };
    let joined = decoded.into_iter().map(|pictures| {
        let mut pixels = Vec::with_capacity(pictures.len() * shape.size());
        for picture in pictures {
            (0..channels / picture.shape.channels).for_each(|_| pixels.extend(&picture.planes));
        }
        Images { shape, pixels }
    });
    Ok(joined.collect())
}
