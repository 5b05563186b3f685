//! The IDX files of MNIST and Fashion-MNIST: a big-endian header, then bytes.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use lip_autodiff::Shape;

use super::image_folder::{entries, lower_case_name};
use super::images::Images;
use super::{DataSet, stream};
use crate::error::Fault;
use crate::{Error, Examples, Result};

pub(super) const FILES: [&str; 4] = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
];

/// Those of `FILES` that a folder has.
pub(super) struct Found {
    folder: PathBuf,
    paths: [Option<PathBuf>; 4],
}

/// The dimensions and the bytes of one file.
struct Array {
    path: PathBuf,
    dims: Vec<usize>,
    bytes: Vec<u8>,
}

/// Names may have a prefix, `test` for `t10k`, and dots or underscores for hyphens. Plain files come first.
pub(super) fn find(folder: &Path) -> Result<Found> {
    let (mut paths, mut prefixes) = ([const { None }; 4], Vec::new());
    let mut files = entries(folder)?;
    files.sort_by_key(|path| is_packed(path));
    for path in files {
        let name = lower_case_name(&path).replace(['.', '_'], "-").replace("test-", "t10k-");
        for (file, place) in FILES.iter().zip(&mut paths) {
            if let Some(prefix) = name.trim_end_matches("-gz").strip_suffix(file).filter(|_| path.is_file()) {
                place.get_or_insert_with(|| path.clone());
                prefixes.push(prefix.to_owned());
            }
        }
    }
    if let Some(other) = prefixes.iter().find(|prefix| **prefix != prefixes[0]) {
        let reason = format!(
            "the names of its IDX files start with both {:?} and {other:?}: keep one data set in a folder",
            prefixes[0]
        );
        return Err(Error::file(folder, reason));
    }
    Ok(Found { folder: folder.into(), paths })
}

fn is_packed(path: &Path) -> bool {
    lower_case_name(path).ends_with(".gz")
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.paths.iter().all(Option::is_none)
    }

    pub fn is_complete(&self) -> bool {
        self.paths.iter().all(Option::is_some)
    }

    /// Such files have no published checksum, so they may not belong with those that a download would add.
    pub fn has_unpacked(&self) -> bool {
        self.paths.iter().flatten().any(|path| !is_packed(path))
    }

    pub fn load(&self) -> Result<DataSet> {
        assemble(|index| {
            let lacking =
                || Error::file(&self.folder, format!("it has no {}, plain or gzipped", FILES[index]));
            let path = self.paths[index].as_ref().ok_or_else(lacking)?;
            stream::open(path).and_then(|source| read(path, source)).map_err(|fault| Error::file(path, fault))
        })
    }
}

/// The small Fashion-MNIST images that are built into the crate.
pub(super) fn built_in() -> Result<DataSet> {
    const CONTENTS: [&[u8]; 4] = [
        include_bytes!("../../assets/train-images-idx3-ubyte.gz"),
        include_bytes!("../../assets/train-labels-idx1-ubyte.gz"),
        include_bytes!("../../assets/t10k-images-idx3-ubyte.gz"),
        include_bytes!("../../assets/t10k-labels-idx1-ubyte.gz"),
    ];
    assemble(|index| {
        let path = Path::new(FILES[index]);
        read(path, GzDecoder::new(CONTENTS[index])).map_err(|fault| Error::file(path, fault))
    })
}

/// Builds the data set from the arrays of `FILES`, standardised by the training pixels' own moments.
fn assemble(array: impl Fn(usize) -> Result<Array>) -> Result<DataSet> {
    let (train, train_labels) = labelled(array(0)?, array(1)?)?;
    let test_images = array(2)?;
    let test_path = test_images.path.clone();
    let (test, test_labels) = labelled(test_images, array(3)?)?;
    if test.shape != train.shape {
        return Err(Error::file(
            &test_path,
            format!("its images are {}, but the training images are {}", test.shape, train.shape),
        ));
    }
    let moments = train.moments();
    let train = Examples::new(&train.all_standardised(&moments)?, train_labels)?;
    let test = Examples::new(&test.all_standardised(&moments)?, test_labels)?;
    Ok(DataSet::of_splits(train, [None, Some(test)], moments))
}

fn labelled(images: Array, labels: Array) -> Result<(Images, Vec<u32>)> {
    let [count @ (1..), height @ (1..), width @ (1..)] = images.dims[..] else {
        return Err(Error::file(
            &images.path,
            format!("its shape is {:?}, but images are N×H×W, each at least 1", images.dims),
        ));
    };
    if labels.dims != [count] {
        return Err(Error::file(
            &labels.path,
            format!("its shape is {:?}, but there are {count} images", labels.dims),
        ));
    }
    let labels = labels.bytes.into_iter().map(u32::from).collect();
    Ok((Images { shape: Shape::new(1, height, width), pixels: images.bytes }, labels))
}

fn read(path: &Path, mut source: impl Read) -> Result<Array, Fault> {
    let [0, 0, 0x08, rank] = stream::next(&mut source)? else {
        return Err("it is not an IDX file of unsigned bytes".into());
    };
    let dims = (0..rank).map(|_| Ok(u32::from_be_bytes(stream::next(&mut source)?) as usize));
    let dims = dims.collect::<Result<Vec<_>, Fault>>()?;
    Ok(Array { path: path.into(), bytes: stream::array(source, &dims, 1)?, dims })
}
