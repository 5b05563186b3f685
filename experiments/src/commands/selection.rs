//! The options that pick a network and its data: a run, or a file of weights.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lip_autodiff::{DType, Examples, Loss, Network};
use lip_models::NetworkSpec;
use lip_training::{Settings, Source};

use crate::data::{DataSpec, Split};
use crate::device::DeviceChoice;
use crate::measure::{Options, Subject};
use crate::store::Run;

#[derive(clap::Args)]
pub struct Selection {
    /// A run's folder. It is measured on the very data and labels that it trained on
    #[arg(long, required_unless_present = "weights")]
    run: Option<PathBuf>,
    /// One of the run's checkpoints [default: the end]
    #[arg(long, requires = "run", conflicts_with = "weights")]
    epoch: Option<usize>,
    /// NAME:WIDTH[,option=value], as in convnet:2,pooling=max
    #[arg(long, conflicts_with = "run")]
    network: Option<NetworkSpec>,
    /// A safetensors file with PyTorch's names and shapes
    #[arg(long, conflicts_with = "run", requires_all = ["network", "data"])]
    weights: Option<PathBuf>,
    /// A data set's name or path. With --run, where its data has moved to
    #[arg(long)]
    data: Option<Source>,
    /// The folder that holds the named data sets [default: the run's, or data]
    #[arg(long)]
    data_dir: Option<PathBuf>,
    /// The inputs to measure on
    #[arg(long, value_enum, default_value_t)]
    pub split: Split,
    /// cross-entropy or squared [default: the run's, or cross-entropy]
    #[arg(long)]
    loss: Option<Loss>,
    /// Compute in float64, on the slower reference kernels
    #[arg(long)]
    float64: bool,
    /// Where to measure: cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    #[command(flatten)]
    pub options: Options,
}

/// What a selection names, in memory.
pub struct Loaded {
    /// The network, its data and its epoch, in words.
    pub description: String,
    network: Network,
    examples: Examples,
    loss: Loss,
    origin: Option<(Network, Settings)>,
}

impl Selection {
    pub fn is_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn load(&self) -> Result<Loaded> {
        let (device, dtype) = (self.device.open()?, if self.float64 { DType::F64 } else { DType::F32 });
        let Some(folder) = &self.run else {
            let given = self.network.zip(self.weights.as_ref()).zip(self.data.clone());
            let ((spec, weights), source) =
                given.context("give --run, or --network, --weights and --data")?;
            let loaded = source.load(self.data_dir.clone().unwrap_or("data".into()))?;
            let description = format!("{spec} from {}, on {source}", weights.display());
            let examples = DataSpec::new(source, None, 0.0).prepare(&loaded)?.examples(self.split)?;
            let network = spec.load(weights, examples.shape(), dtype, &device)?;
            if self.split.is_labelled() {
                examples.check_labels(network.graph().output_count())?;
            }
            return Ok(Loaded {
                description,
                network,
                examples,
                loss: self.loss.unwrap_or_default(),
                origin: None,
            });
        };
        let run = Run::open(folder)?;
        let spec = &run.record.spec;
        let source = self.data.as_ref().unwrap_or(&spec.data.source);
        let data =
            spec.data.prepare(&source.load(self.data_dir.as_ref().unwrap_or(&run.record.data_dir))?)?;
        ensure!(
            data.train_hash == run.record.data_hash,
            "{source} is not the data that the run trained on: its content differs"
        );
        let epoch = self.epoch.unwrap_or(spec.epochs);
        Ok(Loaded {
            description: format!(
                "{} at epoch {epoch}, on {source} with label noise {}",
                spec.network, spec.data.noise
            ),
            network: run.network(epoch, &data, dtype, &device)?,
            examples: data.examples(self.split)?,
            loss: self.loss.unwrap_or(spec.training.loss),
            origin: Some((run.network(0, &data, dtype, &device)?, spec.training)),
        })
    }
}

impl Loaded {
    pub fn subject<'a>(&'a self, options: &'a Options) -> Result<Subject<'a>> {
        let mut subject = Subject::new(&self.network, &self.examples, self.loss, options)?;
        subject.origin = self.origin.as_ref().map(|(start, settings)| (start, *settings));
        Ok(subject)
    }

    pub fn labels(&self) -> &[u32] {
        self.examples.labels()
    }
}
