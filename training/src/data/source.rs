//! Finding a data set by its name or its path.

use std::fmt;
use std::path::{Path, PathBuf};

use lip_autodiff::files::Format;
use serde::{Deserialize, Serialize};

use super::arrays::Answers;
use super::cifar::{self, CIFAR_10, CIFAR_100, Cifar};
use super::{DataSet, arrays, class_folders, idx};
use crate::{Error, Result};

/// Where a data set comes from. As text it is one of the names below, or else a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Source {
    /// `fashion-small`: Fashion-MNIST images of 8×8 pixels, built into this crate.
    FashionSmall,
    /// `fashion-mnist`: IDX files in the data folder's `fashion-mnist`.
    FashionMnist,
    /// `mnist`: IDX files in the data folder's `mnist`.
    Mnist,
    /// `cifar10`: the binary edition, packed or unpacked in the data folder.
    Cifar10,
    /// `cifar100`: the binary edition, packed or unpacked in the data folder.
    Cifar100,
    /// An `.npz` or safetensors file with `x` and `y`, and optionally `x_test` and `y_test`; a folder of
    /// images for each class; a folder of IDX files; or CIFAR's binary edition, packed or unpacked.
    Path(PathBuf),
}

impl Source {
    const NAMED: [Self; 5] =
        [Self::FashionSmall, Self::FashionMnist, Self::Mnist, Self::Cifar10, Self::Cifar100];

    /// Reads the data set. Named ones are looked for in `data_folder`.
    pub fn load(&self, data_folder: impl AsRef<Path>) -> Result<DataSet> {
        let data_folder = data_folder.as_ref();
        let missing =
            |advice| Error::MissingDataSet { name: self.to_string(), folder: data_folder.into(), advice };
        let cifar = |cifar: &Cifar| match cifar.find(data_folder) {
            Some(path) => cifar.load(&path),
            None => Err(missing(format!("put {} there, packed or unpacked", cifar.archive))),
        };
        let idx = |torchvision: &str| {
            let folder = data_folder.join(self.to_string());
            match [&folder, &data_folder.join(torchvision).join("raw")].map(|folder| idx::find(folder)) {
                [Ok(own), _] if own.is_complete() || own.has_unpacked() => own.load(),
                [_, Ok(other)] if other.is_complete() => other.load(),
                [Err(error), _] if folder.exists() => Err(error),
                _ => Err(missing(format!(
                    "put {} in {}, plain or gzipped",
                    idx::FILES.join(", "),
                    folder.display()
                ))),
            }
        };
        match self {
            Self::FashionSmall => idx::built_in(),
            Self::Cifar10 => cifar(&CIFAR_10),
            Self::Cifar100 => cifar(&CIFAR_100),
            Self::FashionMnist => idx("FashionMNIST"),
            Self::Mnist => idx("MNIST"),
            Self::Path(path) if path.is_dir() => load_folder(path),
            Self::Path(path) => match format(path)? {
                Format::Gzip | Format::Tar => cifar::load_archive(path, &[&CIFAR_10, &CIFAR_100]),
                format => arrays::load(path, format, Answers::Labels),
            },
        }
    }

    /// Reads an `.npz` or safetensors file whose `y` holds N or N×K real-valued targets.
    pub fn load_regression(&self) -> Result<DataSet> {
        match self {
            Self::Path(path) if !path.is_dir() => arrays::load(path, format(path)?, Answers::Targets),
            _ => Err(Error::file(
                self.to_string().as_ref(),
                "it has classes, but a regression needs an .npz or safetensors file with targets in y",
            )),
        }
    }
}

fn format(path: &Path) -> Result<Format> {
    if !path.exists() {
        let names = Source::NAMED.map(|source| source.to_string()).join(", ");
        return Err(Error::file(path, format!("there is no such file, and the named data sets are {names}")));
    }
    Format::of(path).map_err(|error| Error::file(path, error))
}

fn load_folder(folder: &Path) -> Result<DataSet> {
    match [CIFAR_10.find(folder), CIFAR_100.find(folder)] {
        [Some(path), None] => return CIFAR_10.load(&path),
        [None, Some(path)] => return CIFAR_100.load(&path),
        [None, None] => {}
        _ => return Err(Error::file(folder, "it holds both CIFAR-10 and CIFAR-100: give the path of one")),
    }
    if cifar::is_python_edition(folder) {
        return Err(Error::file(folder, cifar::PYTHON_EDITION));
    }
    match (idx::find(folder)?, idx::find(&folder.join("raw"))) {
        (files, _) | (_, Ok(files)) if !files.is_empty() => files.load(),
        _ => class_folders::load(folder),
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FashionSmall => "fashion-small",
            Self::FashionMnist => "fashion-mnist",
            Self::Mnist => "mnist",
            Self::Cifar10 => "cifar10",
            Self::Cifar100 => "cifar100",
            Self::Path(path) => return path.display().fmt(f),
        })
    }
}

impl From<String> for Source {
    /// Names are matched without regard to case or hyphens, so `CIFAR-10` is `cifar10`.
    fn from(text: String) -> Self {
        let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
        let named = Self::NAMED.into_iter().find(|source| plain(&source.to_string()) == plain(&text));
        named.unwrap_or_else(|| Self::Path(text.into()))
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}
