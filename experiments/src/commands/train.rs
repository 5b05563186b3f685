//! `lip train`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use lip_autodiff::{DType, Loss};
use lip_models::NetworkSpec;
use lip_training::{Optimiser, Settings, Source};

use crate::data::DataSpec;
use crate::device::DeviceChoice;
use crate::overrides::MOST_EPOCHS;
use crate::preset::Setting;
use crate::progress::Progress;
use crate::store::{Record, Run, RunSpec, Status};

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
    /// The rule of a step [default: adam for vit, or else sgd]
    #[arg(long, alias = "optimizer", value_enum)]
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
    /// cross-entropy or squared
    #[arg(long, default_value = "cross-entropy")]
    loss: Loss,
    /// How many epochs' weights to keep, spaced logarithmically from the start to the end [default: 72]
    #[arg(long)]
    checkpoints: Option<usize>,
    /// Where to train: cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    Sgd,
    Adam,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Self { network, momentum, batch_size, warmup_epochs, loss, seed, .. } = self;
        let paper = Setting::paper(network.architecture);
        let spec = RunSpec {
            network,
            data: DataSpec::new(self.data, self.train_size, self.noise),
            training: Settings {
                optimiser: match self.optimiser {
                    Some(Rule::Sgd) => Optimiser::Sgd,
                    Some(Rule::Adam) => Optimiser::ADAM,
                    None => paper.training.optimiser,
                },
                rate: self.rate.unwrap_or(paper.training.rate),
                momentum,
                batch_size,
                warmup_epochs,
                loss,
                seed,
                ..Settings::default()
            },
            epochs: self.epochs.map_or(paper.epochs, |epochs| epochs as usize),
            checkpoints: self.checkpoints.unwrap_or(paper.checkpoints),
            grown_from: Vec::new(),
        };
        let (device, epochs) = (self.device.open()?, spec.epochs);
        let data = spec.data.prepare(&crate::download::load(&spec.data.source, &self.data_dir)?)?;
        let mut run = Run::in_folder(&self.out, Record::new(spec, &data, &self.data_dir, &device)?)?;
        let progress = Progress::new(
            format!("training {network}"),
            epochs.saturating_sub(run.record.history.len()) as u64,
        );
        run.train(&data, &device, |_| progress.advance(1))?;
        drop(progress);
        if let Status::Diverged(epoch) = run.record.status {
            bail!("training diverged in epoch {epoch}: try a smaller --rate, in another folder");
        }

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
        Ok(writeln!(std::io::stdout(), "{}", run.weights_path(epochs).display())?)
    }
}
