//! CIFAR's binary edition: records of one or two label bytes and 3×32×32 pixels.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lip_autodiff::Shape;

use super::images::{Images, Moments};
use super::{DataSet, stream};
use crate::error::Fault;
use crate::order::shuffled;
use crate::{Error, Examples, Result};

const SHAPE: Shape = Shape::new(3, 32, 32);
/// One training image in this many is held out: 1,000 of the 50,000.
const VALIDATION_ONE_IN: usize = 50;
/// The most bytes in one file, and in an archive once it is unpacked. The official ones have 184 million.
const MOST_BYTES: u64 = 1 << 32;

pub(super) const PYTHON_EDITION: &str = "it is CIFAR's Python edition, whose pickles are not read: give the name \
    cifar10 or cifar100 instead, or the path of the binary edition, cifar-10-binary.tar.gz or cifar-100-binary.tar.gz";
/// What only the Python edition has.
const PYTHON_NAMES: [&str; 5] = [
    "cifar-10-python.tar.gz",
    "cifar-10-batches-py",
    "data_batch_1",
    "cifar-100-python.tar.gz",
    "cifar-100-python",
];

pub(super) struct Cifar {
    pub archive: &'static str,
    /// What the archive unpacks to.
    folder: &'static str,
    train_files: &'static [&'static str],
    test_file: &'static str,
    /// The last of these bytes is the label.
    label_bytes: usize,
    classes: usize,
    /// The constants of the paper's authors, on which Lipschitz values depend.
    moments: [Moments; 3],
}

pub(super) const CIFAR_10: Cifar = Cifar {
    archive: "cifar-10-binary.tar.gz",
    folder: "cifar-10-batches-bin",
    train_files: &[
        "data_batch_1.bin",
        "data_batch_2.bin",
        "data_batch_3.bin",
        "data_batch_4.bin",
        "data_batch_5.bin",
    ],
    test_file: "test_batch.bin",
    label_bytes: 1,
    classes: 10,
    moments: [
        Moments { mean: 0.4914, deviation: 0.2023 },
        Moments { mean: 0.4822, deviation: 0.1994 },
        Moments { mean: 0.4465, deviation: 0.2010 },
    ],
};

pub(super) const CIFAR_100: Cifar = Cifar {
    archive: "cifar-100-binary.tar.gz",
    folder: "cifar-100-binary",
    train_files: &["train.bin"],
    test_file: "test.bin",
    label_bytes: 2,
    classes: 100,
    moments: [
        Moments { mean: 0.5071, deviation: 0.2009 },
        Moments { mean: 0.4865, deviation: 0.1984 },
        Moments { mean: 0.4409, deviation: 0.2023 },
    ],
};

impl Cifar {
    fn files(&self) -> impl Iterator<Item = &'static str> {
        self.train_files.iter().copied().chain([self.test_file])
    }

    /// The unpacked files' folder or else the archive, in `folder`. Failing both, a folder with some of the files.
    pub fn find(&self, folder: &Path) -> Option<PathBuf> {
        let folders = [folder.join(self.folder), folder.into()];
        let whole = folders.iter().find(|folder| self.files().all(|file| folder.join(file).exists()));
        let partial = folders.iter().find(|folder| self.files().any(|file| folder.join(file).exists()));
        let archive = folder.join(self.archive);
        whole.or(archive.exists().then_some(&archive)).or(partial).cloned()
    }

    /// Reads a folder or an archive.
    pub fn load(&self, path: &Path) -> Result<DataSet> {
        if !path.is_dir() {
            return load_archive(path, &[self]);
        }
        self.assemble(|name| {
            let path = path.join(name);
            let read = || -> Result<_, Fault> {
                check_size(path.metadata()?.len())?;
                Ok(std::fs::read(&path)?)
            };
            let bytes = read().map_err(|fault| Error::file(&path, fault))?;
            Ok((path, bytes))
        })
    }

    /// `content` gives a file's bytes, and the path by which messages call it.
    fn assemble(&self, mut content: impl FnMut(&str) -> Result<(PathBuf, Vec<u8>)>) -> Result<DataSet> {
        let (images, labels) = self.records(self.train_files, &mut content)?;
        let (test_images, test_labels) = self.records(&[self.test_file], &mut content)?;
        let mut order = shuffled(labels.len(), 0, "validation split");
        let (validation, train) = order.split_at_mut(labels.len() / VALIDATION_ONE_IN);
        train.sort_unstable();
        let examples = |samples: &[usize]| -> Result<_> {
            let labels = samples.iter().map(|&sample| labels[sample]).collect();
            Ok(Examples::new(&images.standardised(samples, &self.moments)?, labels)?)
        };
        Ok(DataSet {
            train: examples(train)?,
            validation: (!validation.is_empty()).then(|| examples(validation)).transpose()?,
            test: Some(Examples::new(&test_images.all_standardised(&self.moments)?, test_labels)?),
            classes: self.classes,
            moments: self.moments.into(),
        })
    }

    fn records(
        &self,
        files: &[&str],
        mut content: impl FnMut(&str) -> Result<(PathBuf, Vec<u8>)>,
    ) -> Result<(Images, Vec<u32>)> {
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        let record = self.label_bytes + SHAPE.size();
        let mut first_len = None;
        for file in files {
            let (path, bytes) = content(file)?;
            let len = bytes.len();
            if len == 0 || len % record != 0 {
                return Err(Error::file(
                    &path,
                    format!("its {len} bytes are not whole records of {record}: it is cut short"),
                ));
            }
            if *first_len.get_or_insert(len) != len {
                return Err(Error::file(
                    &path,
                    format!("its size differs from {}'s: one of them is cut short", files[0]),
                ));
            }
            for (index, record) in bytes.chunks(record).enumerate() {
                let (label, classes) = (record[self.label_bytes - 1], self.classes);
                if usize::from(label) >= classes {
                    return Err(Error::file(
                        &path,
                        format!("record {index} has label {label}, but there are {classes} classes"),
                    ));
                }
                labels.push(label.into());
                pixels.extend(&record[self.label_bytes..]);
            }
        }
        Ok((Images { shape: SHAPE, pixels }, labels))
    }
}

pub(super) fn is_python_edition(folder: &Path) -> bool {
    PYTHON_NAMES.iter().any(|name| folder.join(name).exists())
        || ["meta", "train", "test"].iter().all(|name| folder.join(name).is_file())
}

/// Reads an archive of one of these data sets. Nothing is unpacked, so its entries' paths lead nowhere.
pub(super) fn load_archive(path: &Path, kinds: &[&Cifar]) -> Result<DataSet> {
    let mut files = unpack(path, kinds).map_err(|fault| Error::file(path, fault))?;
    let Some(cifar) = kinds.iter().find(|cifar| cifar.files().any(|file| files.contains_key(file))) else {
        return Err(Error::file(
            path,
            "it holds none of CIFAR's binary files: unpack it, and give the folder",
        ));
    };
    cifar.assemble(|name| match files.remove(name) {
        Some(bytes) => Ok((path.join(name), bytes)),
        None => Err(Error::file(path, format!("it holds no {name}"))),
    })
}

/// The contents of the entries that have the names of these data sets' files.
fn unpack(path: &Path, kinds: &[&Cifar]) -> Result<HashMap<&'static str, Vec<u8>>, Fault> {
    let damaged = |error: io::Error| {
        format!(
            "it is cut short or damaged, or is no tar archive ({}). For IDX files, give their folder",
            error.kind()
        )
    };
    let mut archive = tar::Archive::new(stream::open(path)?.take(MOST_BYTES));
    let mut files = HashMap::new();
    for entry in archive.entries()? {
        let mut entry = entry.map_err(damaged)?;
        check_size(entry.raw_file_position().saturating_add(entry.size()))?;
        let inner = entry.path().map_err(damaged)?.into_owned();
        if inner.iter().any(|part| PYTHON_NAMES.iter().any(|name| part == *name)) {
            return Err(PYTHON_EDITION.into());
        }
        let name = kinds.iter().flat_map(|cifar| cifar.files()).find(|name| inner.ends_with(name));
        if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
            let mut bytes = Vec::new();
            if entry.read_to_end(&mut bytes).map_err(damaged)? as u64 != entry.size() {
                return Err(format!("it is cut short in {name}").into());
            }
            if files.insert(name, bytes).is_some() {
                return Err(format!("it holds {name} twice").into());
            }
        }
    }
    // Only the end of a gzipped stream has its checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(files)
}

fn check_size(bytes: u64) -> Result<(), Fault> {
    if bytes > MOST_BYTES {
        Err(format!("it is past the limit of {MOST_BYTES} bytes").into())
    } else {
        Ok(())
    }
}
