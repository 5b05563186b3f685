//! `lip sweep`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::data::Split;
use crate::figures::chart::{self, Against, Chart};
use crate::figures::{Name, labels};
use crate::jobs::{Dispatcher, Venue};
use crate::measure::Metric;
use crate::setting::Setting;
use crate::study::StudyFile;
use crate::sweep::{Need, Sweep};
use crate::table::{self, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file. `lip preset quick` prints one to start from
    study: PathBuf,
    /// What the picture has on its horizontal axis [default: the first of these that the study varies]
    #[arg(long, value_enum)]
    against: Option<Against>,
    #[command(flatten)]
    venue: Venue,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let mut dispatcher = Dispatcher::new(&self.venue)?;
        let text = dispatcher.study(|| StudyFile::read_text(&self.study))?;
        let StudyFile { title, mut needs, settings } =
            StudyFile::parse(text, self.study.parent().unwrap_or(Path::new("")))
                .with_context(|| format!("cannot use {}", self.study.display()))?;
        let mut sweep = Sweep::new(dispatcher, self.venue.data_dir.clone());
        for setting in &settings {
            let (data, source) = (sweep.data(&setting.data_with(setting.noise[0]))?, setting.source());
            for need in &needs {
                let (name, split) = (need.name(), need.split.name());
                ensure!(
                    data.hash(need.split).is_some(),
                    "{name} cannot be measured, as {source} has no {split} split"
                );
                ensure!(
                    !(need.metric.needs_classes() && setting.data.regression),
                    "a regression has no {name}"
                );
            }
        }
        let losses = [Split::Test, Split::Train].map(|split| Need::of(Metric::Loss).on(split));
        let results = sweep.results(&settings, &[&needs[..], &losses].concat())?;
        let tables = table::merged(results.into_iter().map(|results| results.table).collect());

        let is_regression = settings.iter().all(|setting| setting.data.regression);
        needs.splice(..0, if is_regression { losses } else { [Need::TEST_ERROR, Need::TRAIN_ERROR] });
        sweep.dispatcher.conclude(|| self.draw(title, &settings, &needs, &tables))
    }

    fn draw(
        &self,
        title: Option<String>,
        settings: &[Setting],
        needs: &[Need],
        tables: &[Table],
    ) -> Result<()> {
        let charts = charts(needs, self.against.unwrap_or_else(|| Against::first_varied(tables)), tables);
        let stem = self.study.file_stem().unwrap_or_default().to_string_lossy();
        let mut figure = chart::figure(title.unwrap_or(stem.to_string()), tables, &charts)?;
        for samples in settings.iter().filter_map(|setting| setting.samples).collect::<BTreeSet<_>>() {
            figure.caption += &format!(" {}", labels::subset(samples));
        }
        // The files of our own figures are not to be replaced.
        let stem = if Name::from_str(&stem, true).is_ok() { format!("{stem}-study") } else { stem.into() };
        crate::figures::save(&self.venue.out, &stem, &figure, tables, table::csv(tables)?)
    }
}

/// One for each need's final value, and then one for each that was measured along the way.
fn charts(needs: &[Need], against: Against, tables: &[Table]) -> Vec<Chart> {
    let along = needs.iter().filter(|need| need.over_epochs).map(|need| (need, Against::Epoch));
    let mut charts = Vec::<Chart>::new();
    for (need, against) in needs.iter().map(|need| (need, against)).chain(along) {
        let chart = Chart { metric: need.name(), layer: String::new(), against };
        let has_values = tables.iter().any(|table| chart.draws(table));
        // The score on the training set is drawn even if every run diverged, since its note says so.
        if (has_values || *need == needs[1]) && !charts.contains(&chart) {
            charts.push(chart);
        }
    }
    charts
}
