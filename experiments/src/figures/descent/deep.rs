//! Nakkiran et al.'s three axes, width, epochs and samples, and the effective model complexity that joins them.

use std::collections::BTreeMap;

use anyhow::Result;
use lip_models::Architecture;

use super::{lines, multiples, test_and_train};
use crate::figures::panels::{against_width, from_zero, series, width_axis};
use crate::figures::{Drawing, Study, labels};
use crate::plot::{Axis, Guide, Lines, Panel, Point, Series, Style};
use crate::preset::Setting;
use crate::results::{Results, Row};
use crate::sweep::Need;

/// A procedure fits a training set if its mean train error is at most this.
const FITTED: f64 = 0.1;
/// The smaller training sets, as shares of the whole.
const SHARES: [f64; 6] = [1.0 / 32.0, 1.0 / 16.0, 1.0 / 8.0, 1.0 / 4.0, 3.0 / 8.0, 1.0 / 2.0];
const COMPLEXITY: &str = "effective_complexity";
const ERRORS: [Need; 2] = [Need::TEST_ERROR.over_epochs(), Need::TRAIN_ERROR.over_epochs()];

pub fn figure(study: &mut Study) -> Result<Drawing> {
    study.keep_first_datasets();
    if !study.arguments.overrides.names_networks() {
        study.settings.retain(|setting| matches!(setting.architecture, Architecture::ConvNet { .. }));
    }
    let mut drawing = Drawing::default();
    for whole in study.results(&ERRORS)? {
        let smaller =
            |size| Setting { train_size: Some(size), main_noise: vec![whole.noise], ..whole.setting.clone() };
        let sizes =
            multiples(whole.train_count, &SHARES).into_iter().filter(|&size| size < whole.train_count);
        let mut by_size = study.results_of(&sizes.map(smaller).collect::<Vec<_>>(), &ERRORS)?;
        by_size.push(whole);
        let complexity = complexity(&by_size);
        if let Some(whole) = by_size.last_mut() {
            whole.rows.extend(complexity);
        }
        drawing.columns.extend(columns(&by_size));
        drawing.results.extend(by_size.into_iter().rev());
    }
    drawing.caption = format!(
        "The right column trains on smaller nested subsets, for the same epochs. Effective model complexity is the \
         largest of those sizes, the whole included, that is fitted to a train error of at most {FITTED}; a gap means none."
    );
    Ok(drawing)
}

/// For each width and epoch, the largest of the rising training sets that is fitted.
fn complexity(by_size: &[Results]) -> Vec<Row> {
    let mut largest = BTreeMap::new();
    for results in by_size {
        for (width, curve) in results.by_epoch("train_error") {
            for point in curve {
                let size = largest.entry((width, point.x as usize)).or_insert(None);
                *size = (point.y <= FITTED).then_some(results.train_count as f64).or(*size);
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

/// Errors above and complexity below, against width, epochs and samples. The last of `by_size` is the whole set.
fn columns(by_size: &[Results]) -> [Vec<Panel>; 3] {
    let whole = &by_size[by_size.len() - 1];
    let all = &whole.setting.widths;
    // Small, first to fit the whole set, and large.
    let fitting =
        whole.by_width("train_error", "").iter().position(|point| point.y <= FITTED).unwrap_or(all.len() / 2);
    let mut shown = vec![fitting / 2, fitting, all.len() - 1];
    shown.dedup();
    let each_shown = |curves: &dyn Fn(&str, usize, usize) -> Vec<Series>| -> Vec<Series> {
        let of_width =
            |(colour, &index): (usize, &usize)| curves(&format!("ω = {}", all[index]), colour + 1, index);
        shown.iter().enumerate().flat_map(of_width).collect()
    };
    let over_epochs =
        |metric: &str, index: usize| whole.by_epoch(metric).remove(&all[index]).unwrap_or_default();
    let over_sizes = |metric: &str, index: usize| {
        by_size
            .iter()
            .map(|results| Point { x: results.train_count as f64, ..results.by_width(metric, "")[index] })
            .collect()
    };
    let panel = |title: &str, x: Axis, y: Axis, series: Vec<Series>, references: Vec<Guide>| Panel {
        note: labels::note(whole, &[]),
        ..lines(title, x, y, Lines { series, references, ..Lines::default() })
    };
    let complexity = |title: &str, x: Axis, series: Vec<Series>| {
        let all_samples = Guide { at: whole.train_count as f64, label: "the whole set".into(), colour: None };
        panel(title, x, Axis::log("effective model complexity"), series, vec![all_samples])
    };

    let errors = test_and_train("", 0, "error", |metric| whole.by_width(metric, ""));
    let model_wise = vec![
        against_width(whole, from_zero("error"), &[], errors),
        complexity(
            "Complexity by width",
            width_axis(whole),
            vec![series("", 0, Style::Solid, whole.by_width(COMPLEXITY, ""))],
        ),
    ];
    let errors = each_shown(&|label, colour, index| {
        test_and_train(label, colour, "error", |metric| over_epochs(metric, index))
    });
    let growth = each_shown(&|label, colour, index| {
        vec![series(label, colour, Style::Solid, over_epochs(COMPLEXITY, index))]
    });
    let epochs = Axis { include: vec![1.0, whole.setting.epochs as f64], ..Axis::log("epoch") };
    let epoch_wise = vec![
        panel("Epoch-wise", epochs.clone(), from_zero("error"), errors, Vec::new()),
        complexity("Complexity by epoch", epochs, growth),
    ];
    let errors = each_shown(&|label, colour, index| {
        test_and_train(label, colour, "error", |metric| over_sizes(metric, index))
    });
    let sizes = by_size.iter().rev().step_by(2).enumerate().map(|(colour, results)| {
        series(
            &format!("n = {}", results.train_count),
            if colour == 0 { 0 } else { colour + 3 },
            Style::Solid,
            results.by_width("test_error", ""),
        )
    });
    let sample_wise = vec![
        panel("Sample-wise", Axis::log("training samples n"), from_zero("error"), errors, Vec::new()),
        panel(
            "Model-wise, by sample size",
            width_axis(whole),
            Axis::linear("test error"),
            sizes.collect(),
            Vec::new(),
        ),
    ];
    [model_wise, epoch_wise, sample_wise]
}
