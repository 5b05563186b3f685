//! `lip measure`.

use std::collections::hash_map::{Entry, HashMap};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::selection::Selection;
use crate::measure::{Measurement, Measurements, Metric};
use crate::store;
use crate::table::as_text;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to measure [default: loss, error, confidence, lipschitz, loss_jacobian and, for a run, distance]
    #[arg(long, alias = "metric", value_enum, value_delimiter = ',')]
    metrics: Vec<Metric>,
    /// Print one JSON object, with a member for each metric
    #[arg(long)]
    json: bool,
    /// Write a CSV file with a row for each sample, and a column for each metric that has per-sample values
    #[arg(long, value_name = "FILE")]
    per_sample: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let mut metrics = self.metrics()?;
        let loaded = self.selection.load()?;
        let subject = loaded.subject(&self.selection.options)?;
        metrics.retain(|metric| {
            !self.metrics.is_empty() || !metric.needs_classes() || subject.labels().is_some()
        });
        let mut families = HashMap::new();
        let mut found = Measurements::new();
        for metric in metrics {
            let computed = match families.entry(metric.family()) {
                Entry::Occupied(computed) => computed.into_mut(),
                Entry::Vacant(place) => place.insert(
                    subject.measure(metric).with_context(|| format!("cannot measure {}", metric.name()))?,
                ),
            };
            found.extend(computed.extract_if(.., |(name, _)| metric.covers(name)));
        }
        if let Some(path) = &self.per_sample {
            let labels = self.selection.split.is_labelled().then(|| subject.labels()).flatten();
            store::write(path, &per_sample_csv(&found, &subject.indices, labels, &loaded.files)?)?;
        }
        let text = if self.json { json(&found)? } else { table(&found) };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }

    fn metrics(&self) -> Result<Vec<Metric>> {
        let (is_run, split) = (self.selection.is_run(), self.selection.split);
        let fits_split = |metric: &Metric| split.is_labelled() || !metric.needs_labels();
        if self.metrics.is_empty() {
            let usual =
                [Metric::Loss, Metric::Error, Metric::Confidence, Metric::Lipschitz, Metric::LossJacobian];
            return Ok(usual
                .into_iter()
                .filter(fits_split)
                .chain(is_run.then_some(Metric::Distance))
                .collect());
        }
        match self.metrics.iter().find(|metric| !fits_split(metric)) {
            Some(metric) => {
                bail!("{} needs labels, and the {} inputs have none", metric.name(), split.name())
            }
            None => Ok(self.metrics.clone()),
        }
    }
}

fn json(found: &Measurements) -> Result<String> {
    let members =
        found.iter().map(|(name, measurement)| Ok((name.clone(), serde_json::to_value(measurement)?)));
    Ok(serde_json::to_string(&members.collect::<Result<serde_json::Map<_, _>>>()?)?)
}

fn table(found: &Measurements) -> String {
    let lines = found.iter().flat_map(|(name, measurement)| {
        measurement.parts().map(move |(layer, part)| {
            let name = if layer.is_empty() { name.clone() } else { format!("  {layer}") };
            format!("{name:<24} {}", describe(part)).trim_end().to_owned()
        })
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn describe(Measurement { value, std_error, remark, details, .. }: &Measurement) -> String {
    let error = std_error.filter(|&error| error > 0.0).map(|error| format!("± {}", number(error, 2)));
    let details = details.iter().map(|(name, &value)| format!("{name} {}", number(value, 4)));
    let extras: Vec<String> =
        error.into_iter().chain(details).chain(remark.map(|remark| remark.name())).collect();
    format!("{:<12} {}", value.map_or("-".into(), |value| number(value, 6)), extras.join(", "))
}

/// `value` to this many significant digits.
fn number(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits - 1);
    match scientific.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) => rounded.to_string(),
        _ => scientific,
    }
}

fn per_sample_csv(
    found: &Measurements,
    samples: &[usize],
    labels: Option<&[u32]>,
    files: &[PathBuf],
) -> Result<Vec<u8>> {
    let columns = found
        .iter()
        .filter_map(|(name, measurement)| Some((name, measurement.per_sample.as_ref()?.values())));
    let (names, columns): (Vec<_>, Vec<_>) = columns.unzip();
    anyhow::ensure!(!names.is_empty(), "none of these metrics has per-sample values");
    let mut file = csv::Writer::from_writer(Vec::new());
    file.serialize(("sample", "label", names, Vec::from_iter(files.first().map(|_| "file"))))?;
    for (row, &sample) in samples.iter().enumerate() {
        let values: Vec<f64> = columns.iter().map(|column| column[row]).collect();
        file.serialize((
            sample,
            labels.map(|labels| labels[row]),
            values,
            Vec::from_iter(files.get(sample).map(|file| as_text(&file.to_string_lossy()))),
        ))?;
    }
    Ok(file.into_inner()?)
}
