//! The figures. Each names what it needs measured and lays the results out in panels.

pub mod chart;
mod correlation;
mod curves;
mod descent;
mod distance;
mod epochs;
pub mod labels;
mod panels;
pub mod summary;
mod table;
mod theorems;
mod translation;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::CommandFactory;

use self::summary::Summary;
use crate::device::DeviceChoice;
use crate::jobs::{Dispatcher, Venue};
use crate::overrides::Overrides;
use crate::plot::{Figure, Panel};
use crate::preset::{Part, Preset};
use crate::results::Results;
use crate::setting::Setting;
use crate::store;
use crate::sweep::{Need, Sweep};
use crate::table::Table;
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
    /// Measure everything but the errors, losses and confidence on a random subset of this many samples
    #[arg(long)]
    samples: Option<NonZeroUsize>,
    /// Keep the weights of every checkpoint, and not only the first and the last
    #[arg(long)]
    keep_checkpoints: bool,
    #[command(flatten)]
    venue: Venue,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    text: TextOverrides,
}

/// What a figure works with.
struct Study<'a> {
    arguments: &'a Arguments,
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

type Draw = fn(&mut Study) -> Result<Drawing>;

/// The flags that only some figures take. Those that train take the ones that say where, too.
type Flags = &'static [&'static str];
const TRAINING: Flags = &["device", "dry-run", "slurm"];
const ON_IMAGES: &[Flags] =
    &[TRAINING, &["networks", "datasets", "noise", "samples", "epochs", "rate", "keep-checkpoints"]];
const ON_TEXT: &[Flags] = &[TRAINING, &["datasets", "noise", "samples", "rate", TEXT_FLAGS]];
const TEXT_FLAGS: &str = "text";

impl Name {
    pub(crate) fn file_stem(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub(crate) fn command(self) -> clap::Command {
        Arguments::command().name(self.file_stem()).about(self.definition().0)
    }

    /// Its title, what draws it, and the optional flags that it takes.
    fn definition(self) -> (&'static str, Draw, &'static [Flags]) {
        match self {
            Self::Fig1 => {
                ("Figure 1. Error and the empirical Lipschitz constant", curves::double_descent, ON_IMAGES)
            }
            Self::Fig2 => {
                ("Figure 2. An upper bound on the Lipschitz constant", curves::upper_bound, ON_IMAGES)
            }
            Self::Fig3 => {
                ("Figure 3. The loss's input gradient and mean curvature", curves::mean_curvature, ON_IMAGES)
            }
            Self::Fig4 => (
                "Figure 4. The Lipschitz constant over epochs and off the data",
                epochs::curves_and_probes,
                ON_IMAGES,
            ),
            Self::Fig5 => {
                ("Figure 5. Each layer's distance from initialisation", distance::heat_maps, ON_IMAGES)
            }
            Self::Fig6 => {
                ("Figure 6. The Hessian's extreme eigenvalues", curves::extreme_curvature, ON_IMAGES)
            }
            Self::Fig7 => {
                ("Figure 7. The largest eigenvalue of the gradient noise", curves::gradient_noise, ON_IMAGES)
            }
            Self::Fig8 => {
                ("Figure 8. Translation: error and the input gradient", translation::figure, ON_TEXT)
            }
            Self::Fig9 => (
                "Figure 9. The Lipschitz constant and error over width and epoch",
                epochs::heat_maps,
                ON_IMAGES,
            ),
            Self::Fig10 => {
                ("Figure 10. The Lipschitz constant against curvature", correlation::scatter_plots, ON_IMAGES)
            }
            Self::Fig11 => ("Figure 11. Prediction confidence", curves::confidence, ON_IMAGES),
            Self::Table1 => (
                "Table 1. Parameter counts on CIFAR-10",
                table::parameter_counts,
                &[&["networks", "datasets", "device"]],
            ),
            Self::Theorems => {
                ("The paper's statements: left side over right side", theorems::ratios, ON_IMAGES)
            }
            Self::RandomFeatures => (
                "Double descent of random features",
                descent::random_features::figure,
                &[&["networks", "datasets", "noise", "samples", "ridge"]],
            ),
            Self::Linear => ("Double descent of linear regression", descent::linear::figure, &[&["trials"]]),
            Self::Shallow => {
                ("Double descent of a network with one hidden layer", descent::shallow::figure, ON_IMAGES)
            }
            Self::Trees => (
                "Double descent of trees and their ensembles",
                descent::trees::figure,
                &[&["networks", "datasets", "noise", "members"]],
            ),
            Self::DeepDoubleDescent => {
                ("Double descent over width, epochs and samples", descent::deep::figure, ON_IMAGES)
            }
        }
    }

    /// Refuses a flag that would have no effect.
    fn check_flags(self, arguments: &Arguments, taken: &[&str]) -> Result<()> {
        let Arguments { samples, keep_checkpoints, venue, overrides, text, .. } = arguments;
        let own = [
            ("samples", samples.is_some()),
            ("keep-checkpoints", *keep_checkpoints),
            ("device", matches!(venue.device, Some(DeviceChoice::Cuda(_)))),
            ("dry-run", venue.dry_run),
            ("slurm", venue.slurm.slurm),
        ];
        for (flag, given) in overrides.optional_flags().into_iter().chain(own) {
            ensure!(!given || taken.contains(&flag), "--{flag} does not apply to {}", self.file_stem());
        }
        ensure!(
            taken.contains(&TEXT_FLAGS) || *text == TextOverrides::default(),
            "the flags for text only apply to fig8"
        );
        Ok(())
    }

    pub(crate) fn make(self, arguments: &Arguments) -> Result<()> {
        let ((title, draw, flags), venue) = (self.definition(), &arguments.venue);
        self.check_flags(arguments, &flags.concat())?;
        let mut study =
            Study { arguments, sweep: Sweep::new(Dispatcher::new(venue)?, venue.data_dir.clone()) };
        let Drawing { results, tables, columns, caption, text } = draw(&mut study)?;

        let caption = format!("{} {caption}", labels::provenance(arguments, &results, !tables.is_empty()));
        let figure = Figure::in_columns(title.into(), caption, columns);
        let tables: Vec<Table> = results.into_iter().map(Table::from).chain(tables).collect();
        study.sweep.dispatcher.conclude(|| {
            write!(std::io::stdout(), "{text}")?;
            save(&venue.out, &self.file_stem(), &figure, &tables, crate::table::csv(&tables)?)
        })
    }
}

impl Study<'_> {
    /// The preset's settings at their first noise level, with the overrides. The ViT is there only to be picked.
    fn settings(&self) -> Result<Vec<Setting>> {
        let Arguments { preset, overrides, .. } = self.arguments;
        let mut settings = preset.settings(Part::Main)?;
        if overrides.names_networks() {
            settings.extend(preset.settings(Part::Vit)?);
        }
        settings.iter_mut().for_each(|setting| setting.noise.truncate(1));
        overrides.apply(settings)
    }

    /// Some figures show each architecture on its first data set only.
    fn settings_on_first_datasets(&self) -> Result<Vec<Setting>> {
        let mut settings = self.settings()?;
        if !self.arguments.overrides.names_datasets() {
            settings.dedup_by_key(|setting| setting.architecture);
        }
        Ok(settings)
    }

    fn results(&mut self, settings: &[Setting], needs: &[Need]) -> Result<Vec<Results>> {
        let Arguments { samples, keep_checkpoints, .. } = *self.arguments;
        let settings: Vec<_> =
            settings.iter().map(|setting| Setting { samples, keep_checkpoints, ..setting.clone() }).collect();
        self.sweep.results(&settings, needs)
    }
}

/// Writes the picture in both forms, its numbers and what a report says of it, and prints where.
pub fn save(out: &Path, stem: &str, figure: &Figure, tables: &[Table], csv: Vec<u8>) -> Result<()> {
    let (picture, path) =
        (figure.render()?, |extension| out.join("figures").join(format!("{stem}.{extension}")));
    let files = [("svg", picture.svg.into_bytes()), ("png", picture.png), ("csv", csv)];
    files.iter().try_for_each(|(extension, bytes)| store::write(&path(*extension), bytes))?;
    store::write_json(&path("json"), &Summary::of(figure, tables, &files))?;
    Ok(files
        .iter()
        .try_for_each(|(extension, _)| writeln!(std::io::stdout(), "{}", path(*extension).display()))?)
}
