//! `lip plot`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use lip_training::Source;

use crate::figures::chart::{self, Against, Chart};
use crate::figures::labels::list;
use crate::row::{DIVERGED, Row};
use crate::span::Span;
use crate::sweep::{RunSpec, stored_tables};
use crate::table::{self, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// As in a CSV file: test_error, lipschitz, lipschitz_max, …
    #[arg(required = true, value_delimiter = ',')]
    metrics: Vec<String>,
    /// The horizontal axis
    #[arg(long, value_enum, default_value = "width")]
    against: Against,
    /// Draw this layer's value, and not the whole network's
    #[arg(long, default_value = "", hide_default_value = true)]
    layer: String,
    /// Take the runs as they were after this many epochs [default: the most that each has finished]
    #[arg(long)]
    epochs: Option<usize>,
    /// The store. The picture goes into its folder of figures
    #[arg(long, default_value = "results")]
    out: PathBuf,
    /// The name of the picture's files [default: METRIC-by-AXIS]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    only: Only,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which runs (all by default)")]
struct Only {
    /// convnet, resnet18, vit or mlp
    #[arg(long, value_delimiter = ',')]
    networks: Vec<String>,
    /// Names, or the names of files
    #[arg(long, value_delimiter = ',')]
    datasets: Vec<Source>,
    /// As in 1-8,12
    #[arg(long, value_delimiter = ',')]
    widths: Vec<Span>,
    /// As in 0-2
    #[arg(long, value_delimiter = ',')]
    seeds: Vec<Span>,
    /// As in 0,0.2
    #[arg(long, value_delimiter = ',')]
    noise: Vec<f64>,
    /// Numbers of training samples
    #[arg(long, value_delimiter = ',')]
    train_sizes: Vec<usize>,
    /// Learning rates
    #[arg(long, value_delimiter = ',')]
    rates: Vec<f64>,
}

impl Only {
    fn has(&self, RunSpec { network, data, training, .. }: &RunSpec) -> bool {
        fn among<T>(given: &[T], matches: impl Fn(&T) -> bool) -> bool {
            given.is_empty() || given.iter().any(matches)
        }
        let is_source = |source: &Source| match (source, &data.spec.source) {
            (Source::Path(given), Source::Path(own)) => given.file_name() == own.file_name(),
            (given, own) => given == own,
        };
        among(&self.networks, |name| name.eq_ignore_ascii_case(network.architecture.name()))
            && among(&self.datasets, is_source)
            && among(&self.widths, |span| span.0.contains(&(network.width as u64)))
            && among(&self.seeds, |span| span.0.contains(&training.seed))
            && among(&self.noise, |&noise| noise == data.spec.noise)
            && among(&self.train_sizes, |&size| size == data.samples)
            && among(&self.rates, |&rate| rate == training.rate)
    }
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Self { metrics, against, layer, epochs, out, name, only } = self;
        ensure!(!name.iter().any(|name| name.contains(std::path::is_separator)), "--name must not be a path");
        let mut tables = stored_tables(&out, epochs, |run| only.has(run))?;
        ensure!(!tables.is_empty(), "{} has no such runs", out.display());
        let chart = |metric: &String| Chart { metric: metric.clone(), layer: layer.clone(), against };
        let charts: Vec<Chart> = metrics.iter().map(chart).collect();
        if let Some(empty) = charts.iter().find(|chart| !tables.iter().any(|table| chart.draws(table))) {
            bail!(why_empty(empty, &tables));
        }
        tables.retain(|table| charts.iter().any(|chart| chart.draws(table)));
        for table in &mut tables {
            table.rows = table.rows.iter().filter(|row| belongs(row, table, &charts)).cloned().collect();
        }
        let figure =
            chart::figure(format!("{} by {}", metrics.join(", "), against.name()), &tables, &charts)?;
        let stem = name.unwrap_or_else(|| {
            format!(
                "{}-by-{}",
                [&metrics[..], &[layer]].concat().join("-").trim_end_matches('-'),
                against.name()
            )
        });
        crate::figures::save(&out, &stem, &figure, &tables, table::csv(&tables)?)
    }
}

/// Besides what is drawn, the errors stay, for the threshold and for the report's correlations.
fn belongs(row: &Row, table: &Table, charts: &[Chart]) -> bool {
    let is_error = ["train_error", "test_error"].contains(&row.metric.as_str()) && table.is_final(row);
    row.metric == DIVERGED || is_error || charts.iter().any(|chart| chart.shows(table, row))
}

/// What the tables have in place of what a chart is to show.
fn why_empty(Chart { metric, layer, .. }: &Chart, tables: &[Table]) -> String {
    let rows = || tables.iter().flat_map(|table| &table.rows);
    let layers: BTreeSet<_> = rows().filter(|row| row.metric == *metric).map(|row| &row.layer).collect();
    let metrics: BTreeSet<_> = rows().map(|row| &row.metric).collect();
    let versions: Vec<_> = metrics.iter().filter(|name| name.starts_with(&format!("{metric}@"))).collect();
    if layers.contains(layer) {
        format!("no run has {metric} at its last epoch yet: try --against epoch")
    } else if !versions.is_empty() {
        format!("{metric} was measured on different examples: choose among {}", list(versions))
    } else if layers.is_empty() {
        format!("no run has measured {metric}, only {}", list(metrics))
    } else {
        format!("{metric} has no layer {layer:?}, only: {}", list(layers).trim_start_matches(", "))
    }
}
