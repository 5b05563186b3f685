//! The options that pick a network and its data: a run, a file of weights, or a pretrained model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lip_autodiff::{DType, Device, Examples, Loss, Network};
use lip_models::NetworkSpec;
use lip_training::{Settings, Source};

use crate::data::{DataSpec, Split};
use crate::device::DeviceChoice;
use crate::download::default_data_folder;
use crate::measure::{Options, Subject};
use crate::store::{Folder, Record, Run};
use crate::sweep::RunSpec;

#[derive(clap::Args)]
pub struct Selection {
    /// A run's folder. It is measured on the very data and labels that it trained on
    #[arg(long, required_unless_present_any = ["weights", "pretrained"])]
    run: Option<PathBuf>,
    /// An epoch of the run. One whose weights were not kept is trained to again [default: the most that it has finished]
    #[arg(long, requires = "run", conflicts_with = "weights")]
    epoch: Option<usize>,
    /// NAME:WIDTH[,option=value], as in convnet:2,pooling=max
    #[arg(long, conflicts_with = "run")]
    network: Option<NetworkSpec>,
    /// A safetensors file with PyTorch's names and shapes
    #[arg(long, conflicts_with = "run", requires_all = ["network", "data"])]
    weights: Option<PathBuf>,
    /// A ResNet or a ViT, as a folder or a Hugging Face name such as timm/resnet18.a1_in1k
    #[arg(long, value_name = "MODEL", requires = "data", conflicts_with_all = ["run", "weights", "network", "split", "data_dir"])]
    pretrained: Option<PathBuf>,
    /// A data set's name or path. With --run, where its data has moved to. With --pretrained, a folder of images
    #[arg(long)]
    data: Option<Source>,
    /// The folder that holds the named data sets [default: the run's, or the user's cache]
    #[arg(long)]
    data_dir: Option<PathBuf>,
    /// The inputs to measure on
    #[arg(long, value_enum, default_value_t)]
    pub split: Split,
    /// cross-entropy or squared [default: the run's, or cross-entropy]
    #[arg(long)]
    loss: Option<Loss>,
    /// With --weights: the data's y are real targets, and not classes
    #[arg(long, requires = "weights", conflicts_with = "run")]
    regression: bool,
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
    /// All the image files, if the examples were read from some of them, and which those are.
    pub files: Vec<PathBuf>,
    read: Vec<usize>,
}

impl Selection {
    pub fn is_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn load(&self) -> Result<Loaded> {
        let (device, dtype) = (self.device.open()?, if self.float64 { DType::F64 } else { DType::F32 });
        if let Some((model, images)) = self.pretrained.as_ref().zip(self.data.as_ref()) {
            return self.load_pretrained(model, images.to_string().as_ref(), dtype, &device);
        }
        let Some(folder) = &self.run else {
            let given = self.network.zip(self.weights.as_ref()).zip(self.data.clone());
            let ((spec, weights), source) =
                given.context("give --run, or --network, --weights and --data")?;
            let description = format!("{spec} from {}, on {source}", weights.display());
            let data = DataSpec { regression: self.regression, ..DataSpec::new(source, None, 0.0) };
            let examples = data
                .read(&self.data_dir.clone().unwrap_or_else(default_data_folder))?
                .examples(self.split)?;
            let network = spec.load(weights, examples.shape(), dtype, &device)?;
            if self.split.is_labelled() {
                examples.check_labels(network.graph().output_count())?;
            }
            return Ok(self.loaded(description, network, examples));
        };
        let folder = Folder::new(folder);
        let record = Record::<RunSpec>::read(&folder)?;
        let (run, spec) = (Run::recorded(folder, &record)?, &record.spec);
        let source = self.data.as_ref().unwrap_or(&spec.data.spec.source);
        let data_dir = self.data_dir.clone().or(spec.data.folder.clone()).unwrap_or_else(default_data_folder);
        let data = DataSpec { source: source.clone(), ..spec.data.spec.clone() }.read(&data_dir)?;
        ensure!(
            data.provenance.sha256 == spec.data.sha256,
            "{source} is not the data that the run trained on: its content differs"
        );
        let epoch = self.epoch.unwrap_or(record.length());
        run.provide(&record, epoch, &data, &device)?;
        let description = format!(
            "{} at epoch {epoch}, on {source} with label noise {}",
            spec.network, spec.data.spec.noise
        );
        let loaded =
            self.loaded(description, run.network(epoch, &data, dtype, &device)?, data.examples(self.split)?);
        Ok(Loaded {
            loss: self.loss.unwrap_or(spec.training.loss),
            origin: Some((run.network(0, &data, dtype, &device)?, spec.training)),
            ..loaded
        })
    }

    fn loaded(&self, description: String, network: Network, examples: Examples) -> Loaded {
        let (files, read, loss) = (
            Vec::new(),
            Vec::new(),
            self.loss.unwrap_or(if self.regression { Loss::Squared } else { Loss::CrossEntropy }),
        );
        Loaded { description, network, examples, loss, origin: None, files, read }
    }

    /// Only the images of a subset are read.
    #[cfg(feature = "pretrained")]
    fn load_pretrained(&self, model: &Path, folder: &Path, dtype: DType, device: &Device) -> Result<Loaded> {
        ensure!(folder.is_dir(), "{} is not a folder of images", folder.display());
        let pretrained = crate::pretrained::load(model, dtype, device)?;
        let images = crate::pretrained::Images::list(folder, pretrained.network.graph().output_count())?;
        let count = images.paths.len();
        let read =
            crate::data::draw(count, self.options.samples.map_or(count, usize::from), self.options.seed);
        let examples = images.read(&pretrained, &read)?;
        if !images.is_labelled() {
            crate::progress::say(format_args!(
                "the images are in no folders of classes, so their labels are the model's predictions"
            ));
        }
        let description = format!("{} on the images in {}", model.display(), folder.display());
        Ok(Loaded { files: images.paths, read, ..self.loaded(description, pretrained.network, examples) })
    }

    #[cfg(not(feature = "pretrained"))]
    fn load_pretrained(&self, _: &Path, _: &Path, _: DType, _: &Device) -> Result<Loaded> {
        anyhow::bail!("this build cannot load pretrained models: build it with --features pretrained")
    }
}

impl Loaded {
    pub fn subject<'a>(&'a self, options: &'a Options) -> Result<Subject<'a>> {
        let mut subject = Subject::new(&self.network, &self.examples, self.loss, options)?;
        subject.origin = self.origin.as_ref().map(|(start, settings)| (start, *settings));
        Ok(if self.files.is_empty() {
            subject
        } else {
            subject.drawn_from(self.read.clone(), self.files.len())
        })
    }
}
