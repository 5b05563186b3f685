//! Figure 10.

use std::collections::BTreeMap;

use anyhow::Result;
use statrs::statistics::{Data, OrderStatistics, RankTieBreaker, Statistics};

use super::curves::{BATCH_NOISE, add_batch_noise};
use super::{Drawing, Study, labels};
use crate::measure::Metric;
use crate::plot::{Axis, Content, Panel, Scatter, ScatterPoint};
use crate::results::Results;
use crate::sweep::Need;

pub fn scatter_plots(study: &mut Study) -> Result<Drawing> {
    study.keep_first_datasets();
    let metrics = [Metric::Lipschitz, Metric::HessianMax, Metric::NoiseMax, Metric::HessianTrace];
    let mut results = study.results(&[&metrics.map(Need::of)[..], &[Need::TEST_ERROR]].concat())?;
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

/// `None` for fewer than three pairs, or if a side is constant.
fn spearman(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (x, y): (Vec<f64>, Vec<f64>) = pairs.unzip();
    if x.len() < 3 {
        return None;
    }
    let [x, y] = [x, y].map(|values| Data::new(values).ranks(RankTieBreaker::Average));
    Some((&x).covariance(&y) / ((&x).std_dev() * (&y).std_dev())).filter(|rho| rho.is_finite())
}

#[cfg(test)]
mod tests {
    #[test]
    fn spearman_averages_tied_ranks() {
        // Ranks 1, 2.5, 2.5, 4 against 1, 3, 2, 4 give 4.5 / √(4.5·5).
        let rho = super::spearman([(1.0, 10.0), (2.0, 300.0), (2.0, 20.0), (9.0, 4000.0)].into_iter());
        assert!((rho.unwrap() - 0.9f64.sqrt()).abs() < 1e-12);
        assert_eq!(super::spearman([(1.0, 1.0), (1.0, 2.0), (1.0, 3.0)].into_iter()), None);
    }
}
