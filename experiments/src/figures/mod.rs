//! The figures. Each names what it needs measured and lays the results out in panels.

mod correlation;
mod curves;
mod descent;
mod distance;
mod epochs;
mod labels;
mod panels;
mod table;
mod theorems;
mod translation;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lip_models::Architecture;

use crate::device::DeviceChoice;
use crate::overrides::Overrides;
use crate::plot::{Figure, Panel};
use crate::preset::{Preset, Setting};
use crate::results::{self, Results, Table};
use crate::store;
use crate::sweep::{Need, Sweep};
use crate::translation::TextOverrides;

/// What can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
#[allow(missing_docs, reason = "`title` says what each shows")]
pub enum Name {
    Fig1,
    Fig2,
    Fig3,
    Fig4,
    Fig5,
    Fig6,
    Fig7,
    Fig8,
    Fig9,
    Fig10,
    Fig11,
    Table1,
    Theorems,
    RandomFeatures,
    Linear,
    Shallow,
    Trees,
    DeepDoubleDescent,
}

#[derive(Clone, Debug, clap::Parser)]
#[command(version)]
pub struct Arguments {
    /// The scale of the experiment
    #[arg(long, value_enum, default_value_t)]
    preset: Preset,
    /// The folder for figures, and for the runs that all figures share
    #[arg(long, default_value = "results")]
    out: PathBuf,
    /// The folder that holds the named data sets
    #[arg(long, default_value_os_t = crate::download::default_data_folder())]
    data_dir: PathBuf,
    /// Where to train and measure: cpu, cuda for all GPUs, or cuda:N [default: cuda in a CUDA build, or else cpu]
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// Measure everything but the errors on a random subset of this many samples
    #[arg(long)]
    samples: Option<NonZeroUsize>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    text: TextOverrides,
}

/// What a figure works with.
struct Study<'a> {
    arguments: &'a Arguments,
    settings: Vec<Setting>,
    sweep: Sweep,
}

/// What a figure makes.
#[derive(Default)]
struct Drawing {
    results: Vec<Results>,
    /// The rows of models that are not networks.
    tables: Vec<Table>,
    /// One column of panels after another.
    columns: Vec<Vec<Panel>>,
    /// How to read it. The data and the preset are added.
    caption: String,
    /// A table for standard output.
    text: String,
}

impl Name {
    pub(crate) fn file_stem(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub(crate) fn title(self) -> &'static str {
        self.definition().0
    }

    fn definition(self) -> (&'static str, fn(&mut Study) -> Result<Drawing>) {
        match self {
            Self::Fig1 => ("Figure 1. Error and the empirical Lipschitz constant", curves::double_descent),
            Self::Fig2 => ("Figure 2. An upper bound on the Lipschitz constant", curves::upper_bound),
            Self::Fig3 => ("Figure 3. The loss's input gradient and mean curvature", curves::mean_curvature),
            Self::Fig4 => {
                ("Figure 4. The Lipschitz constant over epochs and off the data", epochs::curves_and_probes)
            }
            Self::Fig5 => ("Figure 5. Each layer's distance from initialisation", distance::heat_maps),
            Self::Fig6 => ("Figure 6. The Hessian's extreme eigenvalues", curves::extreme_curvature),
            Self::Fig7 => ("Figure 7. The largest eigenvalue of the gradient noise", curves::gradient_noise),
            Self::Fig8 => ("Figure 8. Translation: error and the input gradient", translation::figure),
            Self::Fig9 => {
                ("Figure 9. The Lipschitz constant and error over width and epoch", epochs::heat_maps)
            }
            Self::Fig10 => {
                ("Figure 10. The Lipschitz constant against curvature", correlation::scatter_plots)
            }
            Self::Fig11 => ("Figure 11. Prediction confidence", curves::confidence),
            Self::Table1 => ("Table 1. Parameter counts on CIFAR-10", table::parameter_counts),
            Self::Theorems => ("The paper's statements: left side over right side", theorems::ratios),
            Self::RandomFeatures => ("Double descent of random features", descent::random_features::figure),
            Self::Linear => ("Double descent of linear regression", descent::linear::figure),
            Self::Shallow => ("Double descent of a network with one hidden layer", descent::shallow::figure),
            Self::Trees => ("Double descent of trees and their ensembles", descent::trees::figure),
            Self::DeepDoubleDescent => {
                ("Double descent over width, epochs and samples", descent::deep::figure)
            }
        }
    }

    /// Refuses a flag that would have no effect. All figures take the flags that are not listed here.
    fn check_flags(self, arguments: &Arguments) -> Result<()> {
        let taken: &[&str] = match self {
            Self::RandomFeatures => &["networks", "datasets", "noise", "samples", "ridge"],
            Self::Fig8 => &["datasets", "noise", "samples", "rate", "device"],
            Self::Linear => &["trials"],
            Self::Trees => &["networks", "datasets", "noise", "members"],
            _ => &["networks", "datasets", "noise", "samples", "epochs", "rate", "device"],
        };
        let own = [
            ("samples", arguments.samples.is_some()),
            ("device", matches!(arguments.device, Some(DeviceChoice::Cuda(_)))),
        ];
        for (flag, given) in arguments.overrides.optional_flags().into_iter().chain(own) {
            ensure!(!given || taken.contains(&flag), "--{flag} does not apply to {}", self.file_stem());
        }
        let is_on_text = self == Self::Fig8;
        ensure!(
            is_on_text || arguments.text == TextOverrides::default(),
            "the flags for text only apply to fig8"
        );
        Ok(())
    }

    pub(crate) fn make(self, arguments: &Arguments) -> Result<()> {
        let Arguments { preset, out, data_dir, device, overrides, .. } = arguments;
        self.check_flags(arguments)?;
        // The other models' names are no architectures.
        let has_networks = !matches!(self, Self::RandomFeatures | Self::Linear | Self::Trees);
        let device = if has_networks { device.unwrap_or_default() } else { DeviceChoice::Cpu };
        let sweep = Sweep::new(out.clone(), data_dir.clone(), device.lanes()?);
        let has_images = has_networks && self != Self::Fig8;
        let mut settings = preset.settings();
        // The paper has its ViT only in Figure 1.
        settings.extend((self == Self::Fig1 || overrides.names_networks()).then(|| preset.vit_setting()));
        let mut settings = if has_images { overrides.apply(settings)? } else { Vec::new() };
        let is_vit = |setting: &Setting| matches!(setting.architecture, Architecture::Vit(_));
        let takes_vit = !matches!(self, Self::Fig2 | Self::Theorems);
        ensure!(
            takes_vit || !settings.iter().any(is_vit),
            "{} needs a bound on each layer, and attention has none",
            self.file_stem()
        );
        // Widths that were given for all panels need not suit a ViT that nobody asked for.
        for setting in settings.iter_mut().filter(|_| !overrides.names_networks()) {
            if let Architecture::Vit(vit) = setting.architecture {
                setting.widths.retain(|width| width.is_multiple_of(vit.heads));
            }
        }
        settings.retain(|setting| !setting.widths.is_empty());
        let mut study = Study { arguments, settings, sweep };
        let (title, draw) = self.definition();
        let drawing = draw(&mut study)?;

        let height = drawing.columns.iter().map(Vec::len).max().unwrap_or(0);
        let mut columns: Vec<_> = drawing.columns.into_iter().map(Vec::into_iter).collect();
        let rows = (0..height).map(|_| columns.iter_mut().map(Iterator::next).collect()).collect();
        let caption =
            format!("{} {}", labels::provenance(arguments, &drawing.results, !has_images), drawing.caption);
        write!(std::io::stdout(), "{}", drawing.text)?;
        let figure = Figure { title: title.into(), caption, rows };
        let tables: Vec<Table> = drawing.results.into_iter().map(Table::from).chain(drawing.tables).collect();
        save(&out.join("figures"), &self.file_stem(), &figure, results::csv(&tables)?)
    }
}

impl Study<'_> {
    /// The results of the preset's settings. The train error, which places the threshold, is always among them.
    fn results(&mut self, needs: &[Need]) -> Result<Vec<Results>> {
        self.results_of(&self.settings.clone(), needs)
    }

    fn results_of(&mut self, settings: &[Setting], needs: &[Need]) -> Result<Vec<Results>> {
        let is_error = |need: &Need| need.metric == Need::TRAIN_ERROR.metric;
        let has_train_error =
            needs.iter().any(|need| is_error(need) && need.split == Need::TRAIN_ERROR.split);
        let limited = needs.iter().map(|need| match self.arguments.samples.filter(|_| !is_error(need)) {
            Some(samples) => Need { samples: Some(samples), ..*need },
            None => *need,
        });
        let needs: Vec<Need> = limited.chain((!has_train_error).then_some(Need::TRAIN_ERROR)).collect();
        self.sweep.results(settings, &needs)
    }

    /// Figures 4, 9 and 10 show each architecture on its first data set only.
    fn keep_first_datasets(&mut self) {
        if !self.arguments.overrides.names_datasets() {
            self.settings.dedup_by_key(|setting| setting.architecture);
        }
    }
}

/// Writes the picture in both forms and its numbers, and prints where.
pub fn save(folder: &Path, stem: &str, figure: &Figure, csv: Vec<u8>) -> Result<()> {
    let picture = figure.render()?;
    let files = [("svg", picture.svg.into_bytes()), ("png", picture.png), ("csv", csv)];
    let files = files.map(|(extension, bytes)| (folder.join(format!("{stem}.{extension}")), bytes));
    files.iter().try_for_each(|(path, bytes)| store::write(path, bytes))?;
    Ok(files.iter().try_for_each(|(path, _)| writeln!(std::io::stdout(), "{}", path.display()))?)
}
