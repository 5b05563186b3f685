//! The words that say what a picture was made from.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use lip_autodiff::Loss;
use lip_models::Architecture;
use lip_training::{Optimiser, Source};

use super::Arguments;
use crate::measure::Remark;
use crate::results::Results;
use crate::row::{DIVERGED, FAILED, Row};
use crate::setting::Setting;

pub const LIPSCHITZ: &str = "empirical Lipschitz constant";
pub const BANDS: &str = "Curves and cells are means over seeds, and any bands span them.";

pub fn network(architecture: Architecture) -> &'static str {
    match architecture {
        Architecture::ConvNet { .. } => "ConvNet",
        Architecture::ResNet18 => "ResNet18",
        Architecture::Vit(_) => "ViT",
        Architecture::Mlp { .. } => "MLP",
    }
}

pub fn dataset(source: &Source) -> String {
    match source {
        Source::FashionSmall => "Fashion-MNIST 8×8".into(),
        Source::FashionMnist => "Fashion-MNIST".into(),
        Source::Mnist => "MNIST".into(),
        Source::Cifar10 => "CIFAR-10".into(),
        Source::Cifar100 => "CIFAR-100".into(),
        Source::Path(path) => crate::store::file_name(path),
    }
}

pub fn width(results: &Results) -> String {
    format!("width {}", width_symbol(results))
}

pub fn width_symbol(results: &Results) -> char {
    match results.setting.architecture {
        Architecture::Vit(_) => 'd',
        Architecture::Mlp { .. } => 'h',
        _ => 'ω',
    }
}

pub fn noise(share: f64) -> String {
    format!("{}% noise", (share * 1e4).round() / 1e2)
}

/// The network and the data set.
pub fn setting(results: &Results) -> String {
    let loss = if results.setting.training.loss == Loss::Squared { " (squared loss)" } else { "" };
    format!("{}{loss}, {}", network(results.setting.architecture), dataset(results.setting.source()))
}

pub fn title(results: &Results) -> String {
    format!("{}, {}", setting(results), noise(results.noise))
}

/// What a reader would otherwise miss in a panel of these metrics.
pub fn note(results: &Results, metrics: &[&str]) -> String {
    remarks(results.table.threshold().is_some(), &results.table.rows, metrics)
}

pub fn remarks<'a>(
    has_threshold: bool,
    rows: impl IntoIterator<Item = &'a Row> + Clone,
    metrics: &[&str],
) -> String {
    let widths = |wanted: &dyn Fn(&Row) -> bool| -> BTreeSet<usize> {
        rows.clone().into_iter().filter(|row| wanted(row)).map(|row| row.width).collect()
    };
    let is_remarked =
        |row: &Row, remark| row.remark == Some(remark) && metrics.contains(&row.metric.as_str());
    let lists = [
        (DIVERGED, widths(&|row| row.metric == DIVERGED)),
        (FAILED, widths(&|row| row.metric == FAILED)),
        ("not converged", widths(&|row| is_remarked(row, Remark::Unconverged))),
        ("overflow", widths(&|row| is_remarked(row, Remark::Overflow))),
    ];
    let lists = lists.into_iter().filter(|(_, widths)| !widths.is_empty());
    let lists = lists.map(|(what, widths)| format!("{what} at width {}", list(widths)));
    let missed = (!has_threshold).then(|| "no threshold reached".into());
    missed.into_iter().chain(lists).collect::<Vec<_>>().join("; ")
}

/// The preset and each setting as it was run, overrides included.
pub fn provenance(arguments: &Arguments, results: &[Results], has_fits: bool) -> String {
    let settings: Vec<_> = results.iter().filter(|results| results.table.train_count > 0).collect();
    if settings.is_empty() && !has_fits {
        return String::new();
    }
    let describe = |family: &[&Results]| {
        let Setting { architecture, data, epochs, training, .. } = &family[0].setting;
        let sizes = list(family.iter().map(|results| results.table.train_count).collect::<BTreeSet<_>>());
        let (data, rate, seeds) = (dataset(&data.source), training.rate, seeds(&family[0].setting.seeds));
        let optimiser = if training.optimiser == Optimiser::Sgd { "" } else { " of Adam" };
        format!(
            "{architecture} on {sizes} samples of {data}: {epochs} epochs{optimiser}, rate {rate}, {seeds}."
        )
    };
    let same_family = |a: &&Results, b: &&Results| family(&a.setting) == family(&b.setting);
    let changed = if arguments.overrides.changes_protocol() || arguments.text != Default::default() {
        ", with overrides"
    } else {
        ""
    };
    let mut sentences = vec![format!("Preset: {}{changed}.", arguments.preset.name())];
    sentences.extend(settings.chunk_by(same_family).map(describe));
    if settings.iter().any(|results| results.setting.seeds.len() > 1) {
        sentences.push(BANDS.into());
    }
    let samples = arguments.samples.filter(|_| !has_fits);
    sentences.extend(samples.map(subset));
    sentences.join(" ")
}

/// The settings that one sentence describes differ only in their sizes and their noise.
fn family(setting: &Setting) -> (Architecture, &Source, Loss) {
    (setting.architecture, setting.source(), setting.training.loss)
}

pub fn subset(samples: NonZeroUsize) -> String {
    format!("All but the errors, losses and confidence are measured on {samples} samples.")
}

pub fn seeds(seeds: &[u64]) -> String {
    format!("{} {}", if seeds.len() == 1 { "seed" } else { "seeds" }, list(seeds))
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
