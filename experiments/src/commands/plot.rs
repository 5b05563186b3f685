//! `lip plot`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use lip_training::Source;

use crate::figures::chart::{self, Against, Chart};
use crate::overrides::Span;
use crate::results::DIVERGED;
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
        anyhow::ensure!(
            !name.iter().any(|name| name.contains(std::path::is_separator)),
            "--name must not be a path"
        );
        let mut tables = stored_tables(&out, epochs, |run| only.has(run))?;
        anyhow::ensure!(!tables.is_empty(), "{} has no such runs", out.display());
        let charts: Vec<Chart> = metrics
            .iter()
            .map(|metric| Chart { metric: metric.clone(), layer: layer.clone(), against })
            .collect();
        let is_drawn = |chart: &Chart, table: &Table| table.rows.iter().any(|row| chart.shows(table, row));
        if let Some(Chart { metric, .. }) =
            charts.iter().find(|chart| !tables.iter().any(|table| is_drawn(chart, table)))
        {
            let rows = || tables.iter().flat_map(|table| &table.rows);
            let join = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
            let layers: BTreeSet<_> =
                rows().filter(|row| row.metric == *metric).map(|row| row.layer.as_str()).collect();
            match layers.contains(layer.as_str()) {
                true => bail!("no run has {metric} at its last epoch yet: try --against epoch"),
                false if rows().any(|row| row.metric.starts_with(&format!("{metric}@"))) => {
                    let versions = rows()
                        .map(|row| row.metric.as_str())
                        .filter(|name| name.starts_with(&format!("{metric}@")));
                    bail!(
                        "{metric} was measured on different examples: choose among {}",
                        join(versions.collect())
                    )
                }
                false if layers.is_empty() => {
                    bail!(
                        "no run has measured {metric}, only {}",
                        join(rows().map(|row| row.metric.as_str()).collect())
                    )
                }
                false => {
                    bail!("{metric} has no layer {layer:?}, only: {}", join(layers).trim_start_matches(", "))
                }
            }
        }
        tables.retain(|table| charts.iter().any(|chart| is_drawn(chart, table)));
        // The errors stay, for the threshold and for the report's correlations.
        for table in &mut tables {
            let rows = std::mem::take(&mut table.rows);
            let is_error = |row: &crate::results::Row| {
                ["train_error", "test_error"].contains(&row.metric.as_str()) && table.is_final(row)
            };
            table.rows = rows
                .into_iter()
                .filter(|row| {
                    row.metric == DIVERGED
                        || is_error(row)
                        || charts.iter().any(|chart| chart.shows(table, row))
                })
                .collect();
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
