//! The figures over the course of training: 4 and 9.

use anyhow::Result;

use super::panels::{against_width, from_zero, heat_map, series};
use super::{Drawing, Study, labels};
use crate::data::Split;
use crate::measure::Metric;
use crate::plot::{Axis, Column, Content, Lines, Panel, Style};
use crate::results::Results;
use crate::row::{DIVERGED, FAILED};
use crate::setting::Setting;
use crate::sweep::Need;

const LIPSCHITZ: Need = Need::of(Metric::Lipschitz);

/// Each split with its metric and its label.
const PROBES: [(Split, &str, &str); 6] = [
    (Split::Train, "lipschitz", "train"),
    (Split::Test, "test_lipschitz", "test"),
    (Split::Uniform, "uniform_lipschitz", "uniform"),
    (Split::Normal, "normal_lipschitz", "normal"),
    (Split::Sphere, "sphere_lipschitz", "unit sphere"),
    (Split::Jittered, "jittered_lipschitz", "train + normal"),
];

pub fn curves_and_probes(study: &mut Study) -> Result<Drawing> {
    let mut results = study
        .results(&study.settings_on_first_datasets()?, &PROBES.map(|(split, ..)| LIPSCHITZ.on(split)))?;
    let three_widths = |results: &Results| {
        let widths = &results.setting.widths;
        let mut widths = vec![
            widths[0],
            results.table.threshold().unwrap_or(widths[widths.len() / 2]),
            widths[widths.len() - 1],
        ];
        widths.dedup();
        Setting { widths, noise: vec![results.noise], ..results.setting.clone() }
    };
    let settings: Vec<Setting> = results.iter().map(three_widths).collect();
    let histories = study.results(&settings, &[LIPSCHITZ.over_epochs(), Need::TRAIN_ERROR.over_epochs()])?;

    let mut columns = Vec::new();
    for (results, history) in results.iter_mut().zip(histories) {
        let over_epochs = |metric, y| {
            let curves = history.by_epoch(metric).into_iter().enumerate().map(|(colour, (width, points))| {
                let role = if results.table.threshold() == Some(width) { " (threshold)" } else { "" };
                series(
                    &format!("{} = {width}{role}", labels::width_symbol(results)),
                    colour,
                    Style::Solid,
                    points,
                )
            });
            let content = Content::Lines(Lines { series: curves.collect(), ..Lines::default() });
            Panel {
                title: labels::title(results),
                note: labels::note(&history, &[]),
                x: Axis::log("epoch"),
                y,
                content,
            }
        };
        let probes = PROBES.iter().enumerate().map(|(colour, &(split, metric, label))| {
            series(
                label,
                colour,
                if split == Split::Train { Style::Solid } else { Style::Dashed },
                results.by_width(metric, ""),
            )
        });
        columns.push(vec![
            over_epochs("lipschitz", from_zero(labels::LIPSCHITZ)),
            over_epochs("train_error", from_zero("train error")),
            against_width(results, from_zero(labels::LIPSCHITZ), &[], probes.collect()),
        ]);
        let last = Some(results.setting.epochs);
        results.table.rows.extend(
            history
                .table
                .rows
                .into_iter()
                .filter(|row| row.epoch != last && ![DIVERGED, FAILED].contains(&row.metric.as_str())),
        );
    }
    let caption = "The last row measures the final networks on other inputs, in standardised units.".into();
    Ok(Drawing { results, columns, caption, ..Drawing::default() })
}

pub fn heat_maps(study: &mut Study) -> Result<Drawing> {
    let results = study.results(
        &study.settings_on_first_datasets()?,
        &[LIPSCHITZ, Need::TEST_ERROR, Need::TRAIN_ERROR].map(Need::over_epochs),
    )?;
    let panel = |results: &Results, metric, label| {
        let curves: Vec<_> = results.by_epoch(metric).into_values().collect();
        let column = |(index, point): (usize, &crate::plot::Point)| Column {
            label: point.x.to_string(),
            values: curves.iter().map(|curve| curve[index].y).collect(),
            ..Column::default()
        };
        heat_map(
            results,
            "epoch",
            curves[0].iter().enumerate().map(column).collect(),
            Axis::linear(label),
            Axis::default(),
        )
    };
    let metrics =
        [("lipschitz", "Lipschitz constant"), ("test_error", "test error"), ("train_error", "train error")];
    let columns = metrics
        .map(|(metric, label)| results.iter().map(|results| panel(results, metric, label)).collect())
        .into();
    Ok(Drawing {
        results,
        columns,
        caption: "Epochs are spaced logarithmically.".into(),
        ..Drawing::default()
    })
}
