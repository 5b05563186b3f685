//! The three scales at which every figure can be made.

use lip_autodiff::Loss;
use lip_models::{Architecture, Init, Pooling, Vit};
use lip_training::{Optimiser, Settings, Source};

use crate::data::DataSpec;
use crate::store::RunSpec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// Seconds, to see that everything runs
    Smoke,
    /// Minutes on a laptop, on built-in images
    #[default]
    Quick,
    /// The paper's protocol, on CIFAR
    Paper,
}

/// One architecture on one data set: a column of panels, and a run for each noise level, width and seed.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub architecture: Architecture,
    pub source: Source,
    pub train_size: Option<usize>,
    /// The noise levels of Figure 1.
    pub noise_levels: Vec<f64>,
    /// Those of the other figures.
    pub main_noise: Vec<f64>,
    pub widths: Vec<usize>,
    pub seeds: Vec<u64>,
    pub epochs: usize,
    pub checkpoints: usize,
    pub training: Settings,
    /// Weight reuse: each of these rising widths starts from the trained units of the one before it.
    pub reusing: Vec<usize>,
    /// As [`DataSpec::unit_range`].
    pub unit_range: bool,
}

impl Setting {
    /// The paper's protocol on CIFAR-10. The MLP takes the ConvNet's.
    pub fn paper(architecture: Architecture) -> Self {
        let (optimiser, rate, epochs, seeds, unit) = match architecture {
            Architecture::ResNet18 => (Optimiser::Sgd, 1e-4, 4000, 5, 1),
            Architecture::Vit(_) => (Optimiser::ADAM, 5e-4, 500, 3, Vit::DEFAULT.heads),
            _ => (Optimiser::Sgd, 5e-3, 500, 3, 1),
        };
        Self {
            architecture,
            source: Source::Cifar10,
            train_size: None,
            noise_levels: vec![0.1, 0.15, 0.2],
            main_noise: vec![0.2],
            widths: (1..=64).map(|width| width * unit).collect(),
            seeds: (0..seeds).collect(),
            epochs,
            checkpoints: 72,
            reusing: Vec::new(),
            unit_range: false,
            training: Settings { optimiser, rate, ..Settings::default() },
        }
    }

    fn small(
        architecture: Architecture,
        train_size: usize,
        epochs: usize,
        rate: f64,
        widths: &[usize],
    ) -> Self {
        Self {
            architecture,
            source: Source::FashionSmall,
            train_size: Some(train_size),
            noise_levels: vec![0.2],
            main_noise: vec![0.2],
            widths: widths.into(),
            seeds: vec![0],
            epochs,
            checkpoints: 24,
            reusing: Vec::new(),
            unit_range: false,
            training: Settings { rate, ..Self::paper(architecture).training },
        }
    }

    /// Two batches an epoch, so that there is gradient noise.
    fn tiny(architecture: Architecture, epochs: usize, rate: f64, widths: &[usize]) -> Self {
        let small = Self::small(architecture, 24, epochs, rate, widths);
        Self { checkpoints: 8, training: Settings { batch_size: 12, ..small.training }, ..small }
    }

    pub fn run(&self, noise: f64, width: usize, seed: u64) -> RunSpec {
        RunSpec {
            network: self.architecture.at(width),
            data: DataSpec {
                source: self.source.clone(),
                train_size: self.train_size,
                noise,
                unit_range: self.unit_range,
            },
            training: Settings { seed, ..self.training },
            epochs: self.epochs,
            checkpoints: self.checkpoints,
            grown_from: self.reusing[..self.reusing.binary_search(&width).unwrap_or(0)].into(),
        }
    }
}

/// From the paper's start, a ConvNet spends most of a short run waiting to learn.
const SMALL_CONVNET: Architecture = Architecture::ConvNet { pooling: Pooling::Average, init: Init::He };
/// For images of 8×8 pixels.
const SMALL_VIT: Architecture = Architecture::Vit(Vit { depth: 2, heads: 2, patch: 2 });

impl Preset {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn settings(self) -> Vec<Setting> {
        match self {
            Self::Smoke => vec![
                Setting::tiny(SMALL_CONVNET, 300, 0.02, &[1, 6, 8, 10]),
                Setting::tiny(Architecture::ResNet18, 60, 0.05, &[2, 3]),
            ],
            Self::Quick => vec![
                Setting::small(SMALL_CONVNET, 2048, 900, 0.02, &[1, 2, 3, 4, 5, 6, 8, 10, 12, 16]),
                Setting::small(Architecture::ResNet18, 1024, 1000, 0.01, &[1, 2, 3, 4, 5, 6, 8, 12]),
            ],
            Self::Paper => {
                let convnet = Setting::paper(Architecture::CONVNET);
                let (noise_levels, main_noise) = (vec![0.0, 0.1, 0.2], vec![0.0]);
                let hundred =
                    Setting { source: Source::Cifar100, noise_levels, main_noise, ..convnet.clone() };
                vec![convnet, hundred, Setting::paper(Architecture::ResNet18)]
            }
        }
    }

    pub fn vit_setting(self) -> Setting {
        match self {
            Self::Smoke => Setting::tiny(SMALL_VIT, 40, 0.01, &[4, 8]),
            Self::Quick => {
                Setting::small(SMALL_VIT, 2048, 400, 0.002, &[4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48])
            }
            Self::Paper => Setting::paper(Architecture::VIT),
        }
    }

    /// The runs on the squared loss that Theorem 2 is about.
    pub fn squared_loss_settings(self) -> Vec<Setting> {
        let mut settings = match self {
            Self::Smoke => vec![
                Setting::tiny(Architecture::MLP, 20, 0.02, &[4, 16]),
                Setting::tiny(SMALL_CONVNET, 20, 0.01, &[2, 3]),
            ],
            Self::Quick => vec![
                Setting::small(Architecture::MLP, 1024, 1000, 0.02, &[4, 8, 16, 32, 64, 128, 256, 512]),
                Setting::small(SMALL_CONVNET, 1024, 400, 0.01, &[1, 2, 4, 8, 12, 16]),
            ],
            Self::Paper => {
                let mut mlp = Setting::paper(Architecture::MLP);
                (mlp.widths, mlp.training.rate) = ((2..=12).map(|power| 1 << power).collect(), 1e-3);
                vec![mlp, Setting::paper(Architecture::CONVNET)]
            }
        };
        settings.iter_mut().for_each(|setting| setting.training.loss = Loss::Squared);
        settings
    }
}
