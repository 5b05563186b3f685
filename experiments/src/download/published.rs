//! Where the named data sets are published.

use lip_training::Source;

pub struct Published<'a> {
    pub site: &'a str,
    /// The files' place within the data folder, ending in a slash unless it is empty.
    pub folder: &'a str,
    /// Each file's name and MD5.
    pub files: &'a [(&'a str, &'a str)],
}

const TORONTO: &str = "https://www.cs.toronto.edu/~kriz";

impl Published<'_> {
    /// CIFAR's checksums are its makers'. The sites and checksums of the others are those that torchvision uses.
    pub fn of(source: &Source) -> Option<Self> {
        Some(match source {
            Source::Cifar10 => Self {
                site: TORONTO,
                folder: "",
                files: &[("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530")],
            },
            Source::Cifar100 => Self {
                site: TORONTO,
                folder: "",
                files: &[("cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8")],
            },
            Source::Mnist => Self {
                site: "https://ossci-datasets.s3.amazonaws.com/mnist",
                folder: "mnist/",
                files: &[
                    ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
                    ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
                    ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
                    ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
                ],
            },
            Source::FashionMnist => Self {
                site: "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
                folder: "fashion-mnist/",
                files: &[
                    ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
                    ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
                    ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
                    ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
                ],
            },
            Source::FashionSmall | Source::Path(_) => return None,
        })
    }
}
