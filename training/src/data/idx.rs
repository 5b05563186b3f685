//! The IDX files of MNIST and Fashion-MNIST: a big-endian header, then bytes.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use lip_autodiff::Shape;

use super::DataSet;
use super::images::Images;
use crate::{Error, Result};

pub(super) const FILES: [&str; 4] = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
];

/// The most bytes that one file may declare. MNIST's largest has 47 million.
const MAX_BYTES: u64 = 1 << 33;

/// The dimensions and the bytes of one file.
struct Array {
    path: PathBuf,
    dims: Vec<usize>,
    bytes: Vec<u8>,
}

pub(super) fn is_in(folder: &Path) -> bool {
    FILES.iter().any(|file| locate(folder, file).exists())
}

pub(super) fn load(folder: &Path) -> Result<DataSet> {
    assemble(|index| {
        let path = locate(folder, FILES[index]);
        let file = std::fs::File::open(&path).map_err(|error| Error::file(&path, error))?;
        if path.extension().is_some() { read(path, GzDecoder::new(file)) } else { read(path, file) }
    })
}

/// The small Fashion-MNIST images that are built into the crate.
pub(super) fn built_in() -> Result<DataSet> {
    const CONTENTS: [&[u8]; 4] = [
        include_bytes!("../../assets/train-images-idx3-ubyte.gz"),
        include_bytes!("../../assets/train-labels-idx1-ubyte.gz"),
        include_bytes!("../../assets/t10k-images-idx3-ubyte.gz"),
        include_bytes!("../../assets/t10k-labels-idx1-ubyte.gz"),
    ];
    assemble(|index| read(FILES[index].into(), GzDecoder::new(CONTENTS[index])))
}

/// The plain file if it is there, and otherwise the gzipped one.
fn locate(folder: &Path, file: &str) -> PathBuf {
    let plain = folder.join(file);
    if plain.is_file() { plain } else { plain.with_extension("gz") }
}

/// Builds the data set from the arrays of `FILES`, standardised by the training pixels' own moments.
fn assemble(array: impl Fn(usize) -> Result<Array>) -> Result<DataSet> {
    let train = images(array(0)?, array(1)?)?;
    let test_images = array(2)?;
    let test_path = test_images.path.clone();
    let test = images(test_images, array(3)?)?;
    if test.shape != train.shape {
        return Err(Error::file(
            &test_path,
            format!("its images are {}, but the training images are {}", test.shape, train.shape),
        ));
    }
    let moments = [train.moments()];
    let (train, test) = (train.all_standardised(&moments)?, test.all_standardised(&moments)?);
    Ok(DataSet { classes: train.classes().max(test.classes()), train, validation: None, test: Some(test) })
}

fn images(images: Array, labels: Array) -> Result<Images> {
    let [count, height, width] = images.dims[..] else {
        return Err(Error::file(
            &images.path,
            format!("its shape is {:?}, but images are N×H×W", images.dims),
        ));
    };
    if labels.dims != [count] {
        return Err(Error::file(
            &labels.path,
            format!("its shape is {:?}, but there are {count} images", labels.dims),
        ));
    }
    let labels = labels.bytes.into_iter().map(u32::from).collect();
    Ok(Images { shape: Shape::new(1, height, width), pixels: images.bytes, labels })
}

fn read(path: PathBuf, mut source: impl Read) -> Result<Array> {
    let unreadable =
        |error: std::io::Error| Error::file(&path, format!("it is cut short or damaged ({error})"));
    let mut word = || {
        let mut word = [0; 4];
        source.read_exact(&mut word).map(|()| word).map_err(unreadable)
    };
    let [0, 0, 0x08, rank] = word()? else {
        return Err(Error::file(&path, "it is not an IDX file of unsigned bytes"));
    };
    let dims = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<Vec<_>>>()?;
    let declared = dims.iter().fold(1u64, |count, &dim| count.saturating_mul(dim as u64));
    if !(1..=MAX_BYTES).contains(&declared) {
        return Err(Error::file(&path, format!("its shape {dims:?} must hold from 1 to {MAX_BYTES} bytes")));
    }
    let mut bytes = Vec::new();
    let found = source.take(declared + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64;
    if found != declared {
        let fault = if found < declared { "it is cut short" } else { "it is too long" };
        return Err(Error::file(&path, format!("{fault} for its shape {dims:?}")));
    }
    Ok(Array { path, dims, bytes })
}
