//! What a report says of a figure, which is stored beside its picture.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::chart::{describe, families, name, varied};
use super::labels;
use super::spearman::spearman;
use crate::plot::Figure;
use crate::table::{SETTINGS, Table};

/// With this many widths, a setting has correlations of its own. With fewer, its family's runs are pooled.
const ENOUGH_WIDTHS: usize = 3;
/// Details that say how a value was found, and are no property of the network.
const DIAGNOSTICS: [&str; 2] = ["_residual", "_products"];

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub title: String,
    pub caption: String,
    pub settings: Vec<Described>,
    pub correlations: Vec<Correlations>,
    /// The CRC-32 of each of the figure's other files, by its ending.
    pub files: BTreeMap<String, u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Described {
    pub model: String,
    pub dataset: String,
    pub protocol: String,
    pub widths: String,
    pub seeds: String,
    pub threshold: Option<usize>,
}

/// Those of one set of runs.
#[derive(Serialize, Deserialize)]
pub struct Correlations {
    pub runs: String,
    /// `test_error` or, for a regression, `test_loss`.
    pub with: String,
    pub quantities: Vec<Correlation>,
}

#[derive(Serialize, Deserialize)]
pub struct Correlation {
    pub metric: String,
    pub all: Rank,
    /// Among the runs with zero train error.
    pub interpolating: Rank,
}

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rho: Option<f64>,
    pub runs: usize,
}

impl Summary {
    pub fn of(figure: &Figure, tables: &[Table], files: &[(&str, Vec<u8>)]) -> Self {
        let mut correlations = Vec::new();
        for family in families(tables) {
            let varied = varied(&family);
            if family.iter().all(|table| widths(table).len() >= ENOUGH_WIDTHS) {
                for table in family {
                    let runs = [vec![name(table)], describe(table, |at| varied[at])].concat().join(", ");
                    correlations.extend(correlate(runs, &[table]));
                }
            } else {
                let pooled = SETTINGS
                    .iter()
                    .zip(varied)
                    .filter(|(_, varied)| *varied)
                    .map(|(name, _)| format!(", every {name}"));
                correlations.extend(correlate(name(family[0]) + &pooled.collect::<String>(), &family));
            }
        }
        let described = |table: &Table| Described {
            model: table.architecture.clone(),
            dataset: table.dataset.clone(),
            protocol: describe(table, |_| true).join(", "),
            widths: spans(widths(table).into_iter().map(|width| width as u64)),
            seeds: spans(table.rows.iter().filter_map(|row| row.seed).collect::<BTreeSet<_>>()),
            threshold: table.threshold(),
        };
        let (title, caption) = (figure.title.clone(), figure.caption.trim().into());
        let files =
            files.iter().map(|(ending, bytes)| (ending.to_string(), crc32fast::hash(bytes))).collect();
        Self { title, caption, settings: tables.iter().map(described).collect(), correlations, files }
    }
}

fn widths(table: &Table) -> BTreeSet<usize> {
    table.rows.iter().map(|row| row.width).collect()
}

/// Rising numbers, as in `1–6, 8`.
fn spans(numbers: impl IntoIterator<Item = u64>) -> String {
    let numbers: Vec<u64> = numbers.into_iter().collect();
    labels::list(numbers.chunk_by(|a, b| a + 1 == *b).map(|span| match span {
        [first, _, .., last] => format!("{first}–{last}"),
        _ => labels::list(span),
    }))
}

/// `None` if the runs have no test score.
fn correlate(runs: String, tables: &[&Table]) -> Option<Correlations> {
    let mut values = BTreeMap::<(&str, &str), BTreeMap<_, f64>>::new();
    for (place, table) in tables.iter().enumerate() {
        for row in table.rows.iter().filter(|row| table.is_final(row)) {
            if let Some(value) = row.value {
                values
                    .entry((&row.metric, &row.layer))
                    .or_default()
                    .insert((place, row.width, row.seed), value);
            }
        }
    }
    let (with, scores) =
        ["test_error", "test_loss"].into_iter().find_map(|with| Some((with, values.get(&(with, ""))?)))?;
    let interpolates =
        |run| values.get(&("train_error", "")).and_then(|errors| errors.get(run)) == Some(&0.0);
    // A quantity has a line for each layer only if it has no value for the whole network.
    let is_shown = |metric: &str, layer: &str| {
        let is_diagnostic = DIAGNOSTICS.iter().any(|end| metric.ends_with(end));
        metric != with && !is_diagnostic && (layer.is_empty() || !values.contains_key(&(metric, "")))
    };
    let quantities = values.iter().filter(|((metric, layer), _)| is_shown(metric, layer)).map(
        |((metric, layer), by_run)| {
            let rank = |all: bool| {
                let chosen = by_run.iter().filter(|(run, _)| all || interpolates(*run));
                let pairs: Vec<_> =
                    chosen.filter_map(|(run, &value)| Some((value, *scores.get(run)?))).collect();
                Rank { runs: pairs.len(), rho: spearman(pairs.into_iter()) }
            };
            Correlation {
                metric: format!("{metric} {layer}").trim_end().into(),
                all: rank(true),
                interpolating: rank(false),
            }
        },
    );
    let quantities = quantities.filter(|quantity| quantity.all.runs > 0).collect();
    Some(Correlations { runs, with: with.into(), quantities })
}
