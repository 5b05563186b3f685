//! The data that a run trains on, and the inputs that it is measured on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lip_autodiff::{Device, Examples, Tensor, random, tensors};
use lip_training::{DataSet, Source};
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

/// Every run sees the same wrong labels, whatever its own seed.
const NOISE_SEED: u64 = 0;
/// Random probe inputs number as many as the training examples, up to this.
const MOST_PROBES: usize = 10_000;

/// How to make a run's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataSpec {
    pub source: Source,
    /// `None` keeps all training examples.
    pub train_size: Option<usize>,
    /// The share of training labels that are made wrong.
    pub noise: f64,
    /// Rescale the inputs so that the training values span [0, 1], as Belkin's pixels do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unit_range: bool,
    /// The targets are real numbers, and not classes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub regression: bool,
}

/// What a run's record says of its data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// With any path made absolute.
    #[serde(flatten)]
    pub spec: DataSpec,
    /// Where a named data set was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// Of the training inputs and their noisy labels.
    pub sha256: String,
    pub samples: usize,
    pub outputs: usize,
}

/// Data with the hashes under which results on it are stored.
pub struct Data {
    pub set: DataSet,
    pub provenance: Provenance,
    held_out_hashes: [Option<String>; 2],
}

/// The inputs of a measurement. The last four are the paper's probes, in standardised units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// The training examples, with the labels that training saw
    #[default]
    Train,
    /// The examples held out from CIFAR's training images
    Validation,
    /// The test examples
    Test,
    /// Each value uniform in ±1
    Uniform,
    /// Each value standard normal
    Normal,
    /// Uniform on the unit sphere
    Sphere,
    /// Training inputs plus standard normal noise
    Jittered,
}

impl Split {
    pub fn name(self) -> String {
        crate::value_name(&self)
    }

    /// A metric's name on this split. Only the loss and the error spell out `train`.
    pub fn qualify(self, metric: &str) -> String {
        let is_plain = self == Self::Train && !matches!(metric, "loss" | "error");
        if is_plain { metric.into() } else { format!("{}_{metric}", self.name()) }
    }

    /// Whether its labels mean anything.
    pub fn is_labelled(self) -> bool {
        !matches!(self, Self::Uniform | Self::Normal | Self::Sphere)
    }
}

impl DataSpec {
    pub fn new(source: Source, train_size: Option<usize>, noise: f64) -> Self {
        Self { source, train_size, noise, unit_range: false, regression: false }
    }

    /// All that the source holds.
    pub fn load(&self, data_dir: &Path) -> Result<DataSet> {
        match self.regression {
            true => Ok(crate::download::announced(&self.source, self.source.load_regression()?)),
            false => crate::download::load(&self.source, data_dir),
        }
    }

    pub fn read(&self, data_dir: &Path) -> Result<Data> {
        self.prepare(&self.load(data_dir)?, data_dir)
    }

    /// Applies the size and the noise to what was loaded.
    pub fn prepare(&self, loaded: &DataSet, data_dir: &Path) -> Result<Data> {
        let sized =
            self.train_size.map_or_else(|| Ok(loaded.clone()), |count| loaded.with_train_size(count))?;
        let mut set = sized.with_label_noise(self.noise, NOISE_SEED)?;
        if self.unit_range {
            let (low, span) = value_range(&set.train)?;
            for examples in [&mut set.train].into_iter().chain(&mut set.validation).chain(&mut set.test) {
                *examples = examples.with_inputs(&((examples.inputs() - low)? / span)?)?;
            }
        }
        let hash = |examples: &Option<Examples>| examples.as_ref().map(lip_training::fingerprint).transpose();
        let held_out_hashes = [hash(&set.validation)?, hash(&set.test)?];
        let (mut spec, mut folder) = (self.clone(), None);
        match &mut spec.source {
            Source::Path(path) => *path = std::path::absolute(&path)?,
            Source::FashionSmall => {}
            _ => folder = Some(std::path::absolute(data_dir)?),
        }
        let (sha256, samples) = (lip_training::fingerprint(&set.train)?, set.train.count());
        let provenance = Provenance { spec, folder, sha256, samples, outputs: set.classes };
        Ok(Data { provenance, held_out_hashes, set })
    }
}

impl Data {
    /// The hash of the examples that `split` is, or is made from.
    pub fn hash(&self, split: Split) -> Option<&str> {
        match split {
            Split::Validation => self.held_out_hashes[0].as_deref(),
            Split::Test => self.held_out_hashes[1].as_deref(),
            _ => Some(&self.provenance.sha256),
        }
    }

    /// The examples in a split.
    pub fn count(&self, split: Split) -> usize {
        match split {
            Split::Train => self.set.train.count(),
            Split::Validation | Split::Test => self.examples(split).map_or(0, |examples| examples.count()),
            _ => self.set.train.count().min(MOST_PROBES),
        }
    }

    pub fn examples(&self, split: Split) -> Result<Examples> {
        match split {
            Split::Train => Ok(self.set.train.clone()),
            Split::Validation => self.set.validation.clone().context("the data has no validation split"),
            Split::Test => self.set.test.clone().context("the data has no test split (x_test and y_test)"),
            _ => self.probes(split),
        }
    }

    fn probes(&self, split: Split) -> Result<Examples> {
        let train = self.set.train.select(&draw(self.set.train.count(), MOST_PROBES, 0))?;
        let mut stream = random::stream(0, "probe inputs", 0);
        let mut values = tensors::to_host(train.inputs())?;
        for input in values.chunks_mut(train.shape().size()) {
            input.iter_mut().for_each(|value| match split {
                Split::Uniform => *value = stream.random_range(-1.0..1.0),
                Split::Jittered => *value += stream.sample::<f64, _>(StandardNormal),
                _ => *value = stream.sample(StandardNormal),
            });
            if split == Split::Sphere {
                let norm = input.iter().map(|value| value * value).sum::<f64>().sqrt();
                input.iter_mut().for_each(|value| *value /= norm);
            }
        }
        let inputs = Tensor::from_vec(values, train.inputs().shape(), &Device::Cpu)?;
        Ok(train.with_inputs(&inputs)?)
    }
}

/// The lowest input value, and its distance from the highest, or 1 if they are equal.
pub fn value_range(examples: &Examples) -> Result<(f64, f64)> {
    let values = tensors::to_host(examples.inputs())?;
    let low = values.iter().copied().fold(f64::INFINITY, f64::min);
    let high = values.into_iter().fold(low, f64::max);
    Ok((low, if high > low { high - low } else { 1.0 }))
}

/// At most `count` of the indices below `population`, drawn at random and put in order.
pub fn draw(population: usize, count: usize, seed: u64) -> Vec<usize> {
    let mut stream = random::stream(seed, "measured subset", 0);
    let mut indices = rand::seq::index::sample(&mut stream, population, count.min(population)).into_vec();
    indices.sort_unstable();
    indices
}
