//! CIFAR's binary edition: records of one or two label bytes and 3×32×32 pixels.

use std::path::Path;

use lip_autodiff::Shape;

use super::images::{Images, Moments};
use super::{DataSet, shuffled};
use crate::{Error, Result};

const SHAPE: Shape = Shape::new(3, 32, 32);
/// One training image in this many is held out: 1,000 of the 50,000.
const VALIDATION_ONE_IN: usize = 50;

pub(super) struct Cifar {
    pub archive: &'static str,
    /// What the archive unpacks to.
    pub folder: &'static str,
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
    moments: [(0.4914, 0.2023), (0.4822, 0.1994), (0.4465, 0.2010)],
};

pub(super) const CIFAR_100: Cifar = Cifar {
    archive: "cifar-100-binary.tar.gz",
    folder: "cifar-100-binary",
    train_files: &["train.bin"],
    test_file: "test.bin",
    label_bytes: 2,
    classes: 100,
    moments: [(0.5071, 0.2009), (0.4865, 0.1984), (0.4409, 0.2023)],
};

impl Cifar {
    pub fn is_in(&self, folder: &Path) -> bool {
        self.train_files.iter().chain([&self.test_file]).any(|file| folder.join(file).exists())
    }

    pub fn load(&self, folder: &Path) -> Result<DataSet> {
        let (images, test) = (self.read(folder, self.train_files)?, self.read(folder, &[self.test_file])?);
        let mut order = shuffled(images.labels.len(), 0, "validation split");
        let (validation, train) = order.split_at_mut(images.labels.len() / VALIDATION_ONE_IN);
        train.sort_unstable();
        Ok(DataSet {
            train: images.standardised(train, &self.moments)?,
            validation: (!validation.is_empty())
                .then(|| images.standardised(validation, &self.moments))
                .transpose()?,
            test: Some(test.all_standardised(&self.moments)?),
            classes: self.classes,
        })
    }

    fn read(&self, folder: &Path, files: &[&str]) -> Result<Images> {
        let mut images = Images { shape: SHAPE, pixels: Vec::new(), labels: Vec::new() };
        let record = self.label_bytes + SHAPE.size();
        let mut first_len = None;
        for path in files.iter().map(|file| folder.join(file)) {
            let bytes = std::fs::read(&path).map_err(|error| Error::file(&path, error))?;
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
                images.labels.push(label.into());
                images.pixels.extend(&record[self.label_bytes..]);
            }
        }
        Ok(images)
    }
}
