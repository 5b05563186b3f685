//! The figures. Each names what it needs measured and lays the results out in panels.

mod catalogue;
pub mod chart;
mod correlation;
mod curves;
mod descent;
mod distance;
mod epochs;
pub mod labels;
mod panels;
mod spearman;
pub mod summary;
mod table;
mod theorems;
mod translation;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
pub use catalogue::Name;

use self::summary::Summary;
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

impl Name {
    pub(crate) fn make(self, arguments: &Arguments) -> Result<()> {
        self.check_flags(arguments)?;
        let ((title, draw, _), venue) = (self.definition(), &arguments.venue);
        let mut study =
            Study { arguments, sweep: Sweep::new(Dispatcher::new(venue)?, venue.data_dir.clone()) };
        let Drawing { results, tables, columns, caption, text } = draw(&mut study)?;

        let caption = format!("{} {caption}", labels::provenance(arguments, &results, !tables.is_empty()));
        let figure = Figure::in_columns(title.into(), caption, columns);
        let tables: Vec<Table> = results.into_iter().map(|results| results.table).chain(tables).collect();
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
