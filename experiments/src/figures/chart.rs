//! Any metrics of any runs, against width, epoch or another setting.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use lip_training::Source;

use super::labels;
use super::panels::{series, threshold_guide};
use crate::plot::{Axis, Content, Figure, Lines, Panel, Style};
use crate::row::{Row, over_seeds};
use crate::table::{SETTINGS, Table};

/// A picture with more than these could not be read. The CSV file has everything.
const MOST_COLUMNS: usize = 8;
const MOST_CURVES: usize = 27;
/// The palette's length. Further curves differ in style.
const COLOURS: usize = 9;

/// What is on the horizontal axis.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Against {
    Width,
    TrainSize,
    Rate,
    BatchSize,
    Noise,
    WeightDecay,
    Momentum,
    Epoch,
}

impl Against {
    pub fn name(self) -> String {
        crate::value_name(&self)
    }

    /// The first setting that takes several values, or else the width.
    pub fn first_varied(tables: &[Table]) -> Self {
        let varies = |against: &Self| {
            let rows = tables
                .iter()
                .flat_map(|table| table.rows.iter().map(|row| against.place(&table.settings(), row)));
            *against != Self::Epoch && rows.map(f64::to_bits).collect::<BTreeSet<_>>().len() > 1
        };
        <Self as clap::ValueEnum>::value_variants().iter().copied().find(varies).unwrap_or(Self::Width)
    }

    fn place(self, settings: &[String], row: &Row) -> f64 {
        match self {
            Self::Width => row.width as f64,
            Self::Epoch => row.epoch.map_or(f64::NAN, |epoch| epoch as f64),
            _ => self.setting().and_then(|at| settings[at].parse().ok()).unwrap_or(f64::NAN),
        }
    }

    fn setting(self) -> Option<usize> {
        let name = self.name();
        SETTINGS.iter().position(|setting| *setting == name)
    }
}

/// One row of panels.
#[derive(PartialEq)]
pub struct Chart {
    pub metric: String,
    /// Empty for the whole network.
    pub layer: String,
    pub against: Against,
}

/// A column for each architecture and data set, and in it a curve for each combination of the settings that differ.
pub fn figure(title: String, tables: &[Table], charts: &[Chart]) -> Result<Figure> {
    ensure!(!tables.is_empty(), "there are no runs to draw");
    let families = families(tables);
    let mut caption: Vec<String> = families
        .iter()
        .take(MOST_COLUMNS)
        .map(|family| format!("{}: {}.", name(family[0]), shared(family)))
        .collect();
    let seeds: BTreeSet<u64> =
        tables.iter().flat_map(|table| &table.rows).filter_map(|row| row.seed).collect();
    caption.extend((seeds.len() > 1).then(|| labels::BANDS.into()));
    caption.extend(
        (families.len() > MOST_COLUMNS)
            .then(|| format!("Only {MOST_COLUMNS} of {} columns are drawn.", families.len())),
    );
    let columns: Vec<Vec<Panel>> = families
        .iter()
        .take(MOST_COLUMNS)
        .map(|family| charts.iter().map(|chart| chart.panel(family)).collect())
        .collect();
    Ok(match <[_; 1]>::try_from(columns) {
        Ok([panels]) => {
            let rows = panels.chunks(3).map(|row| row.iter().cloned().map(Some).collect()).collect();
            Figure { title, caption: caption.join(" "), rows }
        }
        Err(columns) => Figure::in_columns(title, caption.join(" "), columns),
    })
}

/// The tables of each architecture and data set, in the order in which those first appear.
pub fn families(tables: &[Table]) -> Vec<Vec<&Table>> {
    let (mut places, mut families) = (BTreeMap::new(), Vec::<Vec<_>>::new());
    for table in tables {
        let place = *places.entry((&table.architecture, &table.dataset)).or_insert(families.len());
        families.resize_with(families.len().max(place + 1), Vec::new);
        families[place].push(table);
    }
    families
}

pub fn name(table: &Table) -> String {
    format!("{} on {}", table.architecture, labels::dataset(&Source::from(table.dataset.clone())))
}

/// Which of [`SETTINGS`] differ within a family.
pub fn varied(family: &[&Table]) -> Vec<bool> {
    let all: Vec<_> = family.iter().map(|table| table.settings()).collect();
    (0..SETTINGS.len()).map(|at| all.iter().any(|settings| settings[at] != all[0][at])).collect()
}

/// The settings that are `wanted`, by their place, as in `noise 0.2`.
pub fn describe(table: &Table, wanted: impl Fn(usize) -> bool) -> Vec<String> {
    let settings = SETTINGS.iter().zip(table.settings()).enumerate();
    let settings = settings.filter(|(at, (_, value))| wanted(*at) && !value.is_empty());
    settings.map(|(_, (name, value))| format!("{} {value}", name.replace('_', " "))).collect()
}

fn shared(family: &[&Table]) -> String {
    let varied = varied(family);
    describe(family[0], |at| !varied[at]).join(", ")
}

impl Chart {
    pub fn shows(&self, table: &Table, row: &Row) -> bool {
        row.metric == self.metric
            && row.layer == self.layer
            && (self.against == Against::Epoch || table.is_final(row))
    }

    /// Whether it shows any of the table's rows.
    pub fn draws(&self, table: &Table) -> bool {
        table.rows.iter().any(|row| self.shows(table, row))
    }

    fn panel(&self, family: &[&Table]) -> Panel {
        let (against, varied) = (self.against, varied(family));
        let all_rows = || family.iter().flat_map(|table| &table.rows);
        let widths: BTreeSet<usize> = all_rows().map(|row| row.width).collect();
        let names_width = against != Against::Width && widths.len() > 1;
        let on_axis = against.setting();

        // Under its label, each curve has its first table, and its rows by their place on the axis.
        let (mut order, mut curves) = (Vec::new(), BTreeMap::<_, (&Table, BTreeMap<u64, Vec<&Row>>)>::new());
        for &table in family {
            let (settings, words) =
                (table.settings(), describe(table, |at| varied[at] && Some(at) != on_axis));
            for row in table.rows.iter().filter(|row| self.shows(table, row)) {
                let width = names_width.then(|| format!("width {}", row.width));
                let label = width.iter().chain(&words).cloned().collect::<Vec<_>>().join(", ");
                let (_, points) = curves.entry(label.clone()).or_insert_with(|| {
                    order.push(label);
                    (table, BTreeMap::new())
                });
                // No place is negative, so their bits sort as they do.
                points.entry(against.place(&settings, row).to_bits()).or_default().push(row);
            }
        }
        // Where they can, curves of one width share a colour, and those of one setting a style.
        let is_full = names_width && widths.len() <= COLOURS && order.len() <= 3 * widths.len();
        let (mut lines, colours) = (Lines::default(), if is_full { widths.len() } else { COLOURS });
        for (index, label) in order.iter().take(MOST_CURVES).enumerate() {
            let (table, points) = &curves[label];
            let points = points.iter().map(|(&x, rows)| over_seeds(f64::from_bits(x), Some(rows))).collect();
            let style = [Style::Solid, Style::Dashed, Style::Dotted][index / colours];
            lines.series.push(series(label, index % colours, style, points));
            let threshold = table.threshold().filter(|_| against == Against::Width);
            lines.markers.extend(
                threshold.map(|width| threshold_guide(width, (order.len() > 1).then_some(index % COLOURS))),
            );
        }

        let classifies = all_rows().any(|row| row.metric == "train_error");
        let has_threshold = against != Against::Width || !classifies || !lines.markers.is_empty();
        let cut = (order.len() > MOST_CURVES)
            .then(|| format!("only {MOST_CURVES} of {} curves are drawn", order.len()));
        let notes = [labels::remarks(has_threshold, all_rows(), &[&self.metric])].into_iter().chain(cut);
        let points = || lines.series.iter().flat_map(|series| &series.points);
        let x = match against {
            Against::Epoch => Axis::log("epoch"),
            _ => axis(against.name(), 8.0, points().map(|point| point.x)),
        };
        let y = axis(
            format!("{} {}", self.metric, self.layer).trim_end().into(),
            100.0,
            points().map(|point| point.y),
        );
        let note = notes.filter(|note| !note.is_empty()).collect::<Vec<_>>().join("; ");
        Panel { title: name(family[0]), note, x, y, content: Content::Lines(lines) }
    }
}

/// Logarithmic if the values are positive, and the largest is at least `ratio` times the smallest.
fn axis(label: String, ratio: f64, values: impl Iterator<Item = f64>) -> Axis {
    let (low, high) =
        values.fold((f64::INFINITY, 0f64), |(low, high), value| (low.min(value), high.max(value)));
    Axis { log: low > 0.0 && high >= ratio * low, ..Axis::linear(label) }
}
