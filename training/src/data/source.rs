//! Finding a data set by its name or its path.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cifar::{CIFAR_10, CIFAR_100, Cifar};
use super::{DataSet, idx, tensor_file};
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
    /// `cifar10`: the binary edition, in the data folder's `cifar-10-batches-bin`.
    Cifar10,
    /// `cifar100`: the binary edition, in the data folder's `cifar-100-binary`.
    Cifar100,
    /// A safetensors file with `x` (N×C×H×W, used as it is) and `y`, and optionally `x_test` and `y_test`;
    /// or a folder of CIFAR or IDX files.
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
        let cifar = |cifar: &Cifar| {
            let folder = [data_folder.join(cifar.folder), data_folder.into()]
                .into_iter()
                .find(|folder| cifar.is_in(folder));
            let advice = format!("unpack https://www.cs.toronto.edu/~kriz/{} there", cifar.archive);
            cifar.load(&folder.ok_or_else(|| missing(advice))?)
        };
        match self {
            Self::FashionSmall => idx::built_in(),
            Self::Cifar10 => cifar(&CIFAR_10),
            Self::Cifar100 => cifar(&CIFAR_100),
            Self::FashionMnist | Self::Mnist => match data_folder.join(self.to_string()) {
                folder if idx::is_in(&folder) => idx::load(&folder),
                folder => Err(missing(format!(
                    "put {} in {}, plain or gzipped",
                    idx::FILES.join(", "),
                    folder.display()
                ))),
            },
            Self::Path(path) => load_path(path),
        }
    }
}

fn load_path(path: &Path) -> Result<DataSet> {
    if !path.exists() {
        let names = Source::NAMED.map(|source| source.to_string()).join(", ");
        return Err(Error::file(path, format!("there is no such file, and the named data sets are {names}")));
    }
    if !path.is_dir() {
        return tensor_file::load(path);
    }
    match [CIFAR_10, CIFAR_100].iter().find(|cifar| cifar.is_in(path)) {
        Some(cifar) => cifar.load(path),
        None if idx::is_in(path) => idx::load(path),
        None => Err(Error::file(path, "the folder holds neither CIFAR's binary files nor IDX files")),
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
