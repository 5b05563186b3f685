//! Figure 10.

use std::collections::BTreeMap;

use anyhow::Result;

use super::curves::{BATCH_NOISE, add_batch_noise};
use super::spearman::spearman;
use super::{Drawing, Study, labels};
use crate::measure::Metric;
use crate::plot::{Axis, Content, Panel, Scatter, ScatterPoint};
use crate::results::Results;
use crate::sweep::Need;

pub fn scatter_plots(study: &mut Study) -> Result<Drawing> {
    let settings = study.settings_on_first_datasets()?;
    let metrics = [Metric::Lipschitz, Metric::HessianMax, Metric::NoiseMax, Metric::HessianTrace];
    let mut results = study.results(&settings, &metrics.map(Need::of))?;
    results.iter_mut().for_each(add_batch_noise);
    let axes = [("hessian_max", "λmax(H)"), (BATCH_NOISE, "λmax(C)"), ("hessian_trace", "Hessian trace")];
    let columns = axes
        .map(|(metric, label)| results.iter().map(|results| panel(results, metric, label)).collect())
        .into();
    let caption = "Each point is a run with zero train error. ρ is Spearman's rank correlation.".into();
    Ok(Drawing { results, columns, caption, ..Drawing::default() })
}

fn panel(results: &Results, metric: &str, label: &str) -> Panel {
    let by_run = |metric| -> BTreeMap<_, f64> {
        results.rows_of(metric).filter_map(|row| Some(((row.width, row.seed), row.value?))).collect()
    };
    let (x, y, test_error) = (by_run(metric), by_run("lipschitz"), by_run("test_error"));
    let interpolating = by_run("train_error").into_iter().filter(|&(_, error)| error == 0.0);
    let point = |(run, _)| {
        Some(ScatterPoint {
            x: *x.get(&run)?,
            y: *y.get(&run)?,
            value: *test_error.get(&run).unwrap_or(&f64::NAN),
        })
    };
    let points: Vec<ScatterPoint> = interpolating.filter_map(point).collect();
    let correlation = spearman(points.iter().map(|point| (point.x, point.y)))
        .map(|rho| format!("ρ = {rho:.2} over {} runs", points.len()));
    let notes =
        correlation.into_iter().chain([labels::note(results, &[metric])]).filter(|note| !note.is_empty());
    Panel {
        title: labels::title(results),
        note: notes.collect::<Vec<_>>().join("; "),
        x: Axis::log(label),
        y: Axis::log(labels::LIPSCHITZ),
        content: Content::Scatter(Scatter { points, scale: Axis::linear("test error") }),
    }
}
