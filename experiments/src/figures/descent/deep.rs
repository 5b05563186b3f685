//! Nakkiran et al.'s three axes, width, epochs and samples, and the effective model complexity that joins them.

use std::collections::BTreeMap;

use anyhow::Result;
use lip_models::Architecture;

use super::{guide, lines, multiples, test_and_train};
use crate::data::DataSpec;
use crate::figures::panels::{against_width, from_zero, series, width_axis};
use crate::figures::{Drawing, Study, labels};
use crate::plot::{Axis, Lines, Panel, Point, Series, Style};
use crate::results::Results;
use crate::row::Row;
use crate::setting::Setting;
use crate::sweep::Need;

/// A procedure fits a training set if its mean train error is at most this.
const FITTED: f64 = 0.1;
/// The smaller training sets, as shares of the whole.
const SHARES: [f64; 6] = [1.0 / 32.0, 1.0 / 16.0, 1.0 / 8.0, 1.0 / 4.0, 3.0 / 8.0, 1.0 / 2.0];
const COMPLEXITY: &str = "effective_complexity";
const ERRORS: [Need; 2] = [Need::TEST_ERROR.over_epochs(), Need::TRAIN_ERROR.over_epochs()];

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let mut settings = study.settings_on_first_datasets()?;
    if !study.arguments.overrides.names_networks() {
        settings.retain(|setting| matches!(setting.architecture, Architecture::ConvNet { .. }));
    }
    let mut drawing = Drawing::default();
    for whole in study.results(&settings, &ERRORS)? {
        // Wider networks cost the most, and their complexity would only be the whole set's size.
        let widest = 2 * whole.setting.widths[first_to_fit(&whole)];
        let smaller = |size| Setting {
            data: DataSpec { train_size: Some(size), ..whole.setting.data.clone() },
            noise: vec![whole.noise],
            widths: whole.setting.widths.iter().copied().filter(|&width| width <= widest).collect(),
            ..whole.setting.clone()
        };
        let sizes = multiples(whole.table.train_count, &SHARES)
            .into_iter()
            .filter(|&size| size < whole.table.train_count);
        let mut by_size = study.results(&sizes.map(smaller).collect::<Vec<_>>(), &ERRORS)?;
        by_size.push(whole);
        let complexity = complexity(&by_size);
        if let Some(whole) = by_size.last_mut() {
            whole.table.rows.extend(complexity);
        }
        let sizes = Sizes { all: &by_size, whole: &by_size[by_size.len() - 1] };
        drawing.columns.extend([sizes.model_wise(), sizes.epoch_wise(), sizes.sample_wise()]);
        drawing.results.extend(by_size.into_iter().rev());
    }
    drawing.caption = format!(
        "The smaller sets are nested, and are trained on for the same epochs, up to twice the first width that fits the \
         whole. Effective model complexity is the largest of these sizes that is fitted to a train error of at most \
         {FITTED}; a gap means none."
    );
    Ok(drawing)
}

/// The place of the first width that fits the training set, or else the middle one.
fn first_to_fit(results: &Results) -> usize {
    let errors = results.by_width("train_error", "");
    errors.iter().position(|point| point.y <= FITTED).unwrap_or(errors.len() / 2)
}

/// For each width that was trained at every size, and each epoch, the largest of the rising sets that is fitted.
fn complexity(by_size: &[Results]) -> Vec<Row> {
    let mut largest = BTreeMap::new();
    for results in by_size {
        for (width, curve) in
            results.by_epoch("train_error").into_iter().take(by_size[0].setting.widths.len())
        {
            for point in curve {
                let size = largest.entry((width, point.x as usize)).or_insert(None);
                *size = (point.y <= FITTED).then_some(results.table.train_count as f64).or(*size);
            }
        }
    }
    let row = |((width, epoch), value)| Row {
        width,
        epoch: Some(epoch),
        metric: COMPLEXITY.into(),
        value,
        ..Row::default()
    };
    largest.into_iter().map(row).collect()
}

/// One setting at rising sizes of the training set, the last of which is the whole. The others may lack the widest runs.
struct Sizes<'a> {
    all: &'a [Results],
    whole: &'a Results,
}

impl Sizes<'_> {
    fn model_wise(&self) -> Vec<Panel> {
        let errors = test_and_train("", 0, "error", |metric| self.whole.by_width(metric, ""));
        let complexity = vec![series("", 0, Style::Solid, self.whole.by_width(COMPLEXITY, ""))];
        vec![
            against_width(self.whole, from_zero("error"), &[], errors),
            complexity_panel("Complexity by width", self.whole, width_axis(self.whole), complexity),
        ]
    }

    fn epoch_wise(&self) -> Vec<Panel> {
        let Setting { widths, epochs, .. } = &self.whole.setting;
        let curve = |metric: &str, place: usize| {
            self.whole.by_epoch(metric).remove(&widths[place]).unwrap_or_default()
        };
        let errors = self.shown(self.whole).flat_map(|(label, colour, place)| {
            test_and_train(&label, colour, "error", |metric| curve(metric, place))
        });
        let growth = self
            .shown(&self.all[0])
            .map(|(label, colour, place)| series(&label, colour, Style::Solid, curve(COMPLEXITY, place)));
        let x = Axis { include: vec![1.0, *epochs as f64], ..Axis::log("epoch") };
        vec![
            self.panel("Epoch-wise", x.clone(), from_zero("error"), errors.collect()),
            complexity_panel("Complexity by epoch", self.whole, x, growth.collect()),
        ]
    }

    fn sample_wise(&self) -> Vec<Panel> {
        let curve = |metric: &str, place: usize| {
            let point = |results: &Results| Point {
                x: results.table.train_count as f64,
                ..results.by_width(metric, "")[place]
            };
            self.all.iter().map(point).collect()
        };
        let errors = self.shown(&self.all[0]).flat_map(|(label, colour, place)| {
            test_and_train(&label, colour, "error", |metric| curve(metric, place))
        });
        // The whole set keeps its colour, and the widths have the next three.
        let sizes = self.all.iter().rev().step_by(2).zip([0, 4, 5]).map(|(results, colour)| {
            series(
                &format!("n = {}", results.table.train_count),
                colour,
                Style::Solid,
                results.by_width("test_error", ""),
            )
        });
        vec![
            self.panel("Sample-wise", Axis::log("training samples n"), from_zero("error"), errors.collect()),
            self.panel(
                "Model-wise, by sample size",
                width_axis(self.whole),
                Axis::linear("test error"),
                sizes.collect(),
            ),
        ]
    }

    /// The label, colour and place of a narrow width, the first to fit and the widest, if `results` has them.
    fn shown(&self, results: &Results) -> impl Iterator<Item = (String, usize, usize)> {
        let (widths, fitting) = (&self.whole.setting.widths, first_to_fit(self.whole));
        let mut places = vec![fitting / 2, fitting, widths.len() - 1];
        places.dedup();
        places.retain(|&place| place < results.setting.widths.len());
        places.into_iter().zip(1..).map(|(place, colour)| {
            (format!("{} = {}", labels::width_symbol(self.whole), widths[place]), colour, place)
        })
    }

    fn panel(&self, title: &str, x: Axis, y: Axis, series: Vec<Series>) -> Panel {
        let rows = self.all.iter().flat_map(|results| &results.table.rows);
        let note = labels::remarks(self.whole.table.threshold().is_some(), rows, &[]);
        Panel { note, ..lines(title, x, y, Lines { series, ..Lines::default() }) }
    }
}

fn complexity_panel(title: &str, whole: &Results, x: Axis, series: Vec<Series>) -> Panel {
    let references = vec![guide(whole.table.train_count, "the whole set")];
    lines(title, x, Axis::log("effective model complexity"), Lines { series, references, ..Lines::default() })
}
