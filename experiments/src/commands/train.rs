//! `lip train`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use lip_autodiff::{DType, Loss};
use lip_models::NetworkSpec;
use lip_training::{Settings, Source, log_spaced_epochs};

use crate::data::DataSpec;
use crate::device::DeviceChoice;
use crate::lanes::{Lane, Worker};
use crate::overrides::MOST_EPOCHS;
use crate::progress::Progress;
use crate::setting::Setting;
use crate::store::{Itinerary, Run};
use crate::study::{MOST_PER_DECADE, Rule};

#[derive(clap::Args)]
pub struct Arguments {
    /// NAME:WIDTH[,option=value], as in convnet:14, resnet18:5, vit:48 or mlp:100
    #[arg(long)]
    network: NetworkSpec,
    /// fashion-small, fashion-mnist, mnist, cifar10, cifar100, or a path
    #[arg(long)]
    data: Source,
    /// The folder that holds the named data sets
    #[arg(long, default_value_os_t = crate::download::default_data_folder())]
    data_dir: PathBuf,
    /// The run's folder
    #[arg(long)]
    out: PathBuf,
    /// The share of training labels to make wrong
    #[arg(long, default_value_t = 0.0)]
    noise: f64,
    /// Train on a fixed random subset of this many examples
    #[arg(long)]
    train_size: Option<usize>,
    /// Epochs of training [default: the paper's 500, or 4000 for resnet18]
    #[arg(long, value_parser = clap::value_parser!(u64).range(..=MOST_EPOCHS))]
    epochs: Option<u64>,
    /// Fixes the initial weights and the order of the batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The learning rate [default: the paper's 0.005, 0.0001 for resnet18, or 0.0005 for vit]
    #[arg(long, aliases = ["lr", "learning-rate"])]
    rate: Option<f64>,
    /// sgd or adam [default: adam for vit, or else sgd]
    #[arg(long, alias = "optimizer")]
    optimiser: Option<Rule>,
    /// SGD's momentum, or Adam's β₁
    #[arg(long, default_value_t = Settings::default().momentum)]
    momentum: f64,
    /// Samples in a step
    #[arg(long, default_value_t = Settings::default().batch_size)]
    batch_size: usize,
    /// Epochs over which the rate rises from a tenth
    #[arg(long, default_value_t = Settings::default().warmup_epochs)]
    warmup_epochs: usize,
    /// cross-entropy or squared [default: cross-entropy, or squared for a regression]
    #[arg(long)]
    loss: Option<Loss>,
    /// λ in g ← g + λθ, as in PyTorch
    #[arg(long, default_value_t = 0.0)]
    weight_decay: f64,
    /// Crop and flip the images at random
    #[arg(long)]
    augment: bool,
    /// The data's y are real targets, and not classes
    #[arg(long)]
    regression: bool,
    /// Keep the weights of this many epochs in each factor of ten, besides the first and the last
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=i64::from(MOST_PER_DECADE)))]
    checkpoints_per_decade: u16,
    /// Where to train: cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
}

impl Arguments {
    fn setting(&self) -> Setting {
        let &Self { momentum, batch_size, warmup_epochs, weight_decay, augment, regression, seed, .. } = self;
        let data = DataSpec { regression, ..DataSpec::new(self.data.clone(), self.train_size, self.noise) };
        let paper = Setting::new(self.network.architecture, data);
        let training = Settings {
            optimiser: self.optimiser.map_or(paper.training.optimiser, |rule| rule.0),
            rate: self.rate.unwrap_or(paper.training.rate),
            loss: self.loss.unwrap_or(paper.training.loss),
            momentum,
            batch_size,
            warmup_epochs,
            weight_decay,
            augment,
            seed,
        };
        Setting { training, epochs: self.epochs.map_or(paper.epochs, |epochs| epochs as usize), ..paper }
    }

    pub fn run(self) -> Result<()> {
        let setting = self.setting();
        setting.check()?;
        let (device, epochs, loss) = (self.device.open()?, setting.epochs, setting.training.loss);
        let data = setting.data.read(&self.data_dir)?;
        setting.training.check_inputs(data.set.train.shape())?;
        self.network.graph(data.set.train.shape(), data.set.classes)?;
        let spec = setting.run(&data.provenance, self.network.width, self.seed);
        let run = Run::in_folder(&self.out, spec, self.device.kind())?;
        let lock = run.folder.lock()?;
        let reached = run.claim(&lock)?.history.len().min(epochs);
        let progress = Progress::new(format!("training {}", self.network), (epochs - reached) as u64);
        let worker = Worker { lane: &Lane::alone(&device), progress: &progress, round_cost: 1 };
        let kept = log_spaced_epochs(epochs, self.checkpoints_per_decade).into_iter().collect();
        let itinerary = Itinerary { kept, ..Itinerary::default() };
        if let Some(epoch) =
            run.folder.attempt(&lock, || run.train_on(&lock, &data, worker, itinerary, |_, _, _| Ok(())))?
        {
            bail!("training diverged in epoch {epoch}: try a smaller --rate, in another folder");
        }
        drop(progress);

        let trained = run.network(epochs, &data, DType::F32, &device)?;
        for (split, examples) in [("train", Some(&data.set.train)), ("test", data.set.test.as_ref())] {
            if let Some(scores) =
                examples.map(|examples| lip_curvature::scores(&trained, examples, loss)).transpose()?
            {
                let error =
                    scores.error.map_or(String::new(), |error| format!(", error {:.4}", error.mean()));
                writeln!(std::io::stdout(), "{split} loss {:.4}{error}", scores.loss.mean())?;
            }
        }
        Ok(writeln!(std::io::stdout(), "{}", run.weights_path(epochs)?.display())?)
    }
}
