//! Study files: a sweep as TOML. `docs/sweeps.md` describes the keys.

mod values;

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lip_autodiff::Loss;
use lip_models::Architecture;
use lip_training::Source;
use serde::Deserialize;
pub use values::Rule;

use self::values::Many;
use crate::data::DataSpec;
use crate::measure::Metric;
use crate::overrides::MOST_EPOCHS;
use crate::setting::Setting;
use crate::span::{Span, numbers, widths};
use crate::sweep::{MOST_RUNS, Need};

const MOST_BYTES: u64 = 1 << 20;
pub const MOST_PER_DECADE: u16 = 1000;

#[derive(Debug)]
pub struct StudyFile {
    pub title: Option<String>,
    /// Those at the end of a run, and then those along the way.
    pub needs: Vec<Need>,
    pub settings: Vec<Setting>,
}

/// Declares the keys once, for reading and for inheriting.
macro_rules! grid {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        /// The whole file, or one of its `[[grid]]` tables.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Grid {
            title: Option<String>,
            metrics: Option<Many<Need>>,
            metrics_along: Option<Many<Need>>,
            $($(#[$attribute])* $key: Option<$type>,)*
            #[serde(default)]
            grid: Vec<Grid>,
        }

        impl Grid {
            fn inherit(&mut self, parent: &Self) {
                $(self.$key = self.$key.take().or_else(|| parent.$key.clone());)*
            }
        }
    };
}

grid! {
    #[serde(alias = "network")]
    networks: Many<Architecture>,
    #[serde(alias = "data", alias = "dataset")]
    datasets: Many<String>,
    widths: Many<Span>,
    #[serde(alias = "sample_sizes")]
    train_sizes: Many<usize>,
    noise: Many<f64>,
    seeds: Many<Span>,
    #[serde(alias = "optimiser", alias = "optimizer", alias = "optimizers")]
    optimisers: Many<Rule>,
    #[serde(alias = "learning_rates")]
    rates: Many<f64>,
    momentum: Many<f64>,
    batch_sizes: Many<usize>,
    warmup_epochs: Many<usize>,
    loss: Many<Loss>,
    weight_decay: Many<f64>,
    augment: Many<bool>,
    epochs: u64,
    regression: bool,
    samples: NonZeroUsize,
    checkpoints_per_decade: u16,
    keep_checkpoints: bool,
}

impl StudyFile {
    pub fn read_text(path: &Path) -> Result<String> {
        let read = || {
            let text = std::io::read_to_string(std::fs::File::open(path)?.take(MOST_BYTES + 1))?;
            ensure!(text.len() as u64 <= MOST_BYTES, "it is longer than the limit of {MOST_BYTES} bytes");
            Ok(text)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Paths in the text start from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut top: Grid = toml::from_str(text)?;
        let along = top.metrics_along.take().map_or(Vec::new(), |needs| needs.0);
        let at_end = top.metrics.take().map_or(vec![Need::of(Metric::Lipschitz)], |needs| needs.0);
        let needs = at_end.into_iter().chain(along.iter().map(|need| need.over_epochs())).collect();
        let mut study = Self { title: top.title.take(), needs, settings: Vec::new() };
        top.expand(folder, &mut 0, &mut study.settings)?;
        study.settings.iter_mut().for_each(|setting| setting.along = along.clone());
        Ok(study)
    }
}

impl Grid {
    /// Adds its settings, or those of the grids within it. `runs` counts the study's runs so far.
    fn expand(mut self, folder: &Path, runs: &mut usize, settings: &mut Vec<Setting>) -> Result<()> {
        ensure!(
            self.title.is_none() && self.metrics.is_none() && self.metrics_along.is_none(),
            "title, metrics and metrics_along are for the whole study: put them above the first [[grid]]"
        );
        if self.grid.is_empty() {
            settings.extend(self.settings(folder, runs)?);
        }
        for mut grid in std::mem::take(&mut self.grid) {
            grid.inherit(&self);
            grid.expand(folder, runs, settings)?;
        }
        Ok(())
    }

    fn settings(&self, folder: &Path, runs: &mut usize) -> Result<Vec<Setting>> {
        let networks = required(&self.networks, "networks", "convnet")?;
        let datasets = required(&self.datasets, "datasets", "cifar10")?;
        let widths = widths(required(&self.widths, "widths", "1-8")?)?;
        let seeds = self.seeds.as_ref().map_or(Ok(vec![0]), |seeds| numbers(&seeds.0))?;
        let noise = self.noise.as_ref().map_or(vec![0.0], |noise| noise.0.clone());
        ensure!(self.epochs.unwrap_or(0) <= MOST_EPOCHS, "epochs is above the limit of {MOST_EPOCHS}");
        ensure!(
            self.checkpoints_per_decade.unwrap_or(0) <= MOST_PER_DECADE,
            "checkpoints_per_decade is above the limit of {MOST_PER_DECADE}"
        );

        let axes = [
            axis(&self.train_sizes, |setting, size| setting.data.train_size = Some(size)),
            axis(&self.loss, |setting, loss| setting.training.loss = loss),
            axis(&self.optimisers, |setting, rule| setting.training.optimiser = rule.0),
            axis(&self.rates, |setting, rate| setting.training.rate = rate),
            axis(&self.momentum, |setting, momentum| setting.training.momentum = momentum),
            axis(&self.batch_sizes, |setting, size| setting.training.batch_size = size),
            axis(&self.warmup_epochs, |setting, epochs| setting.training.warmup_epochs = epochs),
            axis(&self.weight_decay, |setting, decay| setting.training.weight_decay = decay),
            axis(&self.augment, |setting, augment| setting.training.augment = augment),
        ];
        let lengths = [networks.len(), datasets.len(), widths.len(), seeds.len(), noise.len()];
        let count =
            lengths.into_iter().chain(axes.iter().flatten().map(Vec::len)).fold(1, usize::saturating_mul);
        *runs = runs.saturating_add(count);
        ensure!(*runs <= MOST_RUNS, "the study has more than the limit of {MOST_RUNS} runs");

        let mut settings = Vec::new();
        for (&architecture, name) in
            networks.iter().flat_map(|network| datasets.iter().map(move |name| (network, name)))
        {
            let source = match Source::from(name.clone()) {
                Source::Path(path) => Source::Path(folder.join(path)),
                named => named,
            };
            let data =
                DataSpec { regression: self.regression.unwrap_or(false), ..DataSpec::new(source, None, 0.0) };
            let usual = Setting::new(architecture, data);
            settings.push(Setting {
                noise: noise.clone(),
                widths: widths.clone(),
                seeds: seeds.clone(),
                epochs: self.epochs.map_or(usual.epochs, |epochs| epochs as usize),
                checkpoints_per_decade: self.checkpoints_per_decade.unwrap_or(usual.checkpoints_per_decade),
                keep_checkpoints: self.keep_checkpoints.unwrap_or(false),
                samples: self.samples,
                ..usual
            });
        }
        for changes in axes.iter().flatten() {
            let vary = |setting: &Setting, change: &Change| {
                let mut setting = setting.clone();
                change(&mut setting);
                setting
            };
            settings = settings
                .iter()
                .flat_map(|setting| changes.iter().map(move |change| vary(setting, change)))
                .collect();
        }
        settings.iter().try_for_each(Setting::check)?;
        Ok(settings)
    }
}

fn required<'a, T>(values: &'a Option<Many<T>>, key: &str, example: &str) -> Result<&'a [T]> {
    Ok(&values.as_ref().with_context(|| format!("the key {key} is missing, as in {key} = \"{example}\""))?.0)
}

type Change = Box<dyn Fn(&mut Setting)>;

/// A change for each of a key's values, if the key was given.
fn axis<T: Copy + 'static>(values: &Option<Many<T>>, set: fn(&mut Setting, T)) -> Option<Vec<Change>> {
    let change = |&value: &T| -> Change { Box::new(move |setting| set(setting, value)) };
    Some(values.as_ref()?.0.iter().map(change).collect())
}

#[cfg(test)]
mod tests;
