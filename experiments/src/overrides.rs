//! Changing a preset from the command line, so that one panel or one point can be run alone.

use anyhow::{Result, ensure};
use lip_models::Architecture;
use lip_training::Source;

use crate::data::DataSpec;
use crate::setting::Setting;
use crate::span::{LONGEST_RANGE, Span, numbers, widths};

/// Far above any real use.
pub const MOST_EPOCHS: u64 = 10_000_000;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Overrides")]
pub struct Overrides {
    /// Architectures: convnet, resnet18, vit or mlp, each with any options, as in convnet,pooling=max,resnet18.
    /// For random_features: fourier or relu. For trees: tree, forest or boosting
    #[arg(long, alias = "network", value_delimiter = ',')]
    networks: Vec<String>,
    /// Data sets: fashion-small, fashion-mnist, mnist, cifar10, cifar100, or paths. For fig8: toy, iwslt14, wmt14, or paths
    #[arg(long, aliases = ["dataset", "data"], value_delimiter = ',')]
    datasets: Vec<Source>,
    /// Widths, as in 1-8,12,16. For the other models: features, leaves or rounds
    #[arg(long, alias = "width", value_delimiter = ',')]
    widths: Vec<Span>,
    /// The seeds themselves, as in 0,1 or 0-4
    #[arg(long, alias = "seed", value_delimiter = ',')]
    seeds: Vec<Span>,
    /// Epochs of training
    #[arg(long, value_parser = clap::value_parser!(u64).range(..=MOST_EPOCHS))]
    epochs: Option<u64>,
    /// Shares of wrong training labels, as in 0,0.2
    #[arg(long, value_delimiter = ',')]
    noise: Vec<f64>,
    /// Train on a fixed random subset of this many examples
    #[arg(long)]
    pub train_size: Option<usize>,
    /// The learning rate
    #[arg(long, alias = "lr")]
    pub rate: Option<f64>,
    /// For random_features: λ in mean ‖f − y‖² + λ‖a‖² [default: 0]
    #[arg(long)]
    pub ridge: Option<f64>,
    /// For trees: the most trees in a forest, and the most boosting runs that are averaged
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=LONGEST_RANGE))]
    pub members: Option<u64>,
    /// For linear: how many training sets are drawn
    #[arg(long, value_parser = clap::value_parser!(u64).range(2..=MOST_EPOCHS))]
    pub trials: Option<u64>,
}

/// What is swept of models that are fitted without epochs.
#[derive(Clone, Debug, Default)]
pub struct FitSetting {
    pub models: Vec<&'static str>,
    pub sources: Vec<Source>,
    pub train_size: usize,
    pub noise: Vec<f64>,
    /// Empty unless they were given.
    pub widths: Vec<usize>,
    pub seeds: Vec<u64>,
}

impl FitSetting {
    pub fn widths_or(&self, grid: Vec<usize>) -> Vec<usize> {
        if self.widths.is_empty() { grid } else { self.widths.clone() }
    }
}

impl Overrides {
    pub fn names_datasets(&self) -> bool {
        !self.datasets.is_empty()
    }

    pub fn names_networks(&self) -> bool {
        !self.networks.is_empty()
    }

    /// The flags that only some figures take, and whether each was given.
    pub fn optional_flags(&self) -> [(&'static str, bool); 8] {
        [
            ("networks", self.names_networks()),
            ("datasets", self.names_datasets()),
            ("noise", !self.noise.is_empty()),
            ("epochs", self.epochs.is_some()),
            ("rate", self.rate.is_some()),
            ("ridge", self.ridge.is_some()),
            ("members", self.members.is_some()),
            ("trials", self.trials.is_some()),
        ]
    }

    /// Whether the runs may differ from the preset's, and not only be fewer or more of them.
    pub fn changes_protocol(&self) -> bool {
        let options = self.networks.iter().any(|word| word.contains('='));
        options
            || self.epochs.is_some()
            || self.train_size.is_some()
            || self.rate.is_some()
            || self.ridge.is_some()
    }

    pub fn apply(&self, preset: Vec<Setting>) -> Result<Vec<Setting>> {
        let mut settings = self.with_datasets(self.with_networks(preset)?);
        let (widths, seeds, noise) = (widths(&self.widths)?, numbers(&self.seeds)?, self.noise());
        for setting in &mut settings {
            replace(&mut setting.widths, &widths);
            replace(&mut setting.seeds, &seeds);
            replace(&mut setting.noise, &noise);
            setting.epochs = self.epochs.map_or(setting.epochs, |epochs| epochs as usize);
            setting.data.train_size = self.train_size.or(setting.data.train_size);
            setting.training.rate = self.rate.unwrap_or(setting.training.rate);
        }
        Ok(settings)
    }

    pub fn apply_to_fits(&self, mut setting: FitSetting) -> Result<FitSetting> {
        for name in &self.networks {
            let known = setting.models.iter().any(|model| model.eq_ignore_ascii_case(name));
            ensure!(known, "{name:?} names no model of this figure, which has {}", setting.models.join(", "));
        }
        let is_named = |model: &str| self.networks.iter().any(|name| model.eq_ignore_ascii_case(name));
        setting.models.retain(|model| !self.names_networks() || is_named(model));
        let mut sources = Vec::new();
        self.datasets.iter().for_each(|source| push_new(&mut sources, source.clone()));
        replace(&mut setting.sources, &sources);
        replace(&mut setting.noise, &self.noise());
        replace(&mut setting.widths, &widths(&self.widths)?);
        replace(&mut setting.seeds, &numbers(&self.seeds)?);
        Ok(FitSetting { train_size: self.train_size.unwrap_or(setting.train_size), ..setting })
    }

    /// The distinct levels, in order.
    fn noise(&self) -> Vec<f64> {
        let mut levels = self.noise.clone();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        levels
    }

    /// A bare name keeps the preset's options. An architecture that the preset lacks takes its first setting.
    fn with_networks(&self, preset: Vec<Setting>) -> Result<Vec<Setting>> {
        if self.networks.is_empty() {
            return Ok(preset);
        }
        let mut settings = Vec::new();
        for words in self.networks.chunk_by(|_, next| next.contains('=')) {
            let architecture: Architecture = words.join(",").parse()?;
            let named: Vec<_> =
                preset.iter().filter(|setting| setting.architecture.name() == architecture.name()).collect();
            let keep = words.len() == 1 && !named.is_empty();
            let models = if named.is_empty() { preset.iter().take(1).collect() } else { named };
            for model in models {
                let architecture = if keep { model.architecture } else { architecture };
                push_new(&mut settings, Setting { architecture, ..model.clone() });
            }
        }
        Ok(settings)
    }

    /// A data set that the preset has picks its panels. Any other replaces the data of each architecture.
    fn with_datasets(&self, preset: Vec<Setting>) -> Vec<Setting> {
        if self.datasets.is_empty() {
            return preset;
        }
        let mut settings = Vec::new();
        for source in &self.datasets {
            let picks = self.networks.is_empty() && preset.iter().any(|setting| setting.source() == source);
            for family in preset.chunk_by(|a, b| a.architecture == b.architecture) {
                match family.iter().find(|setting| setting.source() == source) {
                    Some(setting) => push_new(&mut settings, setting.clone()),
                    None if picks => {}
                    None => push_new(
                        &mut settings,
                        Setting {
                            data: DataSpec {
                                source: source.clone(),
                                train_size: None,
                                ..family[0].data.clone()
                            },
                            ..family[0].clone()
                        },
                    ),
                }
            }
        }
        settings
    }
}

fn push_new<T: PartialEq>(values: &mut Vec<T>, value: T) {
    if !values.contains(&value) {
        values.push(value);
    }
}

fn replace<T: Clone>(values: &mut Vec<T>, given: &[T]) {
    if !given.is_empty() {
        *values = given.into();
    }
}
