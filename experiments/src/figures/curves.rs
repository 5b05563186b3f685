//! The figures of curves against width: 1, 2, 3, 6, 7 and 11.

use anyhow::Result;
use lip_curvature::Dynamics;
use lip_models::Architecture;

use super::panels::{against_width, from_zero, key, mapped, series, single, threshold_marker, width_axis};
use super::{Arguments, Drawing, Study, labels};
use crate::measure::Metric;
use crate::plot::{Axis, Content, Lines, Panel, Style};
use crate::preset::Part;
use crate::results::Results;
use crate::row::Row;
use crate::sweep::Need;

const LOSS_JACOBIAN: &str = "input gradient ‖∂ℓ/∂x‖";

fn each(
    study: &mut Study,
    metrics: &[Metric],
    caption: &str,
    column: impl Fn(&Results) -> Vec<Panel>,
) -> Result<Drawing> {
    let needs: Vec<Need> = metrics.iter().map(|&metric| Need::of(metric)).collect();
    let results = study.results(&study.settings()?, &needs)?;
    Ok(Drawing {
        columns: results.iter().map(column).collect(),
        results,
        caption: caption.into(),
        ..Drawing::default()
    })
}

pub fn double_descent(study: &mut Study) -> Result<Drawing> {
    let Arguments { preset, overrides, .. } = study.arguments;
    let mut settings =
        overrides.apply([preset.settings(Part::Main)?, preset.settings(Part::Vit)?].concat())?;
    // Widths that were given for all panels need not suit a ViT that nobody asked for.
    for setting in settings.iter_mut().filter(|_| !overrides.names_networks()) {
        if let Architecture::Vit(vit) = setting.architecture {
            setting.widths.retain(|width| width.is_multiple_of(vit.heads));
        }
    }
    settings.retain(|setting| !setting.widths.is_empty());
    let results = study.results(&settings, &[Need::of(Metric::Lipschitz)])?;
    // A noise level has one colour in all panels.
    let mut levels: Vec<f64> = results.iter().map(|results| results.noise).collect();
    levels.sort_by(|a, b| b.total_cmp(a));
    levels.dedup();
    let column = |family: &[Results]| {
        let mut errors = Lines {
            series: vec![key("test", Style::Solid), key("train", Style::Dashed)],
            ..Lines::default()
        };
        let (mut constants, mut notes) = (Lines::default(), Vec::new());
        for results in family {
            let (colour, label) =
                (levels.partition_point(|&level| level > results.noise), labels::noise(results.noise));
            errors.series.push(series(&label, colour, Style::Solid, results.by_width("test_error", "")));
            errors.series.push(series("", colour, Style::Dashed, results.by_width("train_error", "")));
            constants.series.push(series(&label, colour, Style::Solid, results.by_width("lipschitz", "")));
            let marker = threshold_marker(results, (family.len() > 1).then_some(colour));
            errors.markers.extend(marker.clone());
            constants.markers.extend(marker);
            let note = labels::note(results, &["lipschitz"]);
            notes.extend((!note.is_empty()).then(|| format!("{label}: {note}")));
        }
        let panel = |y, lines| {
            let (title, x) = (labels::setting(&family[0]), width_axis(&family[0]));
            Panel { title, note: notes.join("\n"), x, y: from_zero(y), content: Content::Lines(lines) }
        };
        vec![panel("error", errors), panel(labels::LIPSCHITZ, constants)]
    };
    let columns = results.chunk_by(|a, b| a.setting == b.setting).map(column).collect();
    let caption = "The constant is the root mean square of ‖∂f/∂x‖₂ over the training set.".into();
    Ok(Drawing { results, columns, caption, ..Drawing::default() })
}

pub fn upper_bound(study: &mut Study) -> Result<Drawing> {
    let caption = "The bound composes upper ends of the layers' operator norms along the graph; the dotted line takes \
                   their lower ends. The paper's plain product leaves out pooling, and is no bound for a ResNet.";
    each(study, &[Metric::UpperBound], caption, |results| {
        let curves = vec![
            series("upper bound", 0, Style::Solid, results.by_width("upper_bound", "")),
            series("from lower ends", 2, Style::Dotted, results.by_width("upper_bound_lower", "")),
            series("product of layer norms", 1, Style::Dashed, results.by_width("upper_bound_product", "")),
        ];
        vec![against_width(results, Axis::log("bound on Lip(f)"), &[], curves)]
    })
}

pub fn mean_curvature(study: &mut Study) -> Result<Drawing> {
    let caption = "The gradient's norm is a root mean square over the training set. Traces have a standard error of at most 1%.";
    each(study, &[Metric::LossJacobian, Metric::HessianTrace], caption, |results| {
        vec![
            single(results, "loss_jacobian", Axis::log(LOSS_JACOBIAN)),
            single(results, "hessian_trace", Axis::log("Hessian trace")),
        ]
    })
}

pub fn extreme_curvature(study: &mut Study) -> Result<Drawing> {
    let caption = "λmin is the most negative eigenvalue, and its band reaches up by its residual. The \
                   points are the smallest eigenvalue above a share of the largest magnitude, where the dense \
                   Hessian fits: they follow that threshold, as eigenvalues crowd zero.";
    let metrics = [Metric::HessianMax, Metric::HessianMin, Metric::HessianMinNonzero, Metric::LossJacobian];
    each(study, &metrics, caption, |results| {
        // Lanczos approaches λmin from above, and after interpolation its residual is not small beside it.
        let mut lowest = mapped(results.by_width("hessian_min", ""), f64::abs);
        for (point, residual) in lowest.iter_mut().zip(results.by_width("hessian_min_residual", "")) {
            let (low, high) = point.band.unwrap_or((point.y, point.y));
            point.band = point.y.is_finite().then_some((low, high + residual.y));
        }
        let curves = vec![
            series("λmax", 0, Style::Solid, results.by_width("hessian_max", "")),
            series("|λmin|", 1, Style::Solid, lowest),
            series(
                "smallest above 10⁻³",
                2,
                Style::Markers,
                results.by_width("hessian_min_nonzero_above_1e-3", ""),
            ),
            series(
                "smallest above 10⁻⁵",
                3,
                Style::Markers,
                results.by_width("hessian_min_nonzero_above_1e-5", ""),
            ),
        ];
        let eigenvalues = against_width(results, Axis::log("Hessian eigenvalue"), &["hessian_max"], curves);
        vec![eigenvalues, single(results, "loss_jacobian", Axis::log(LOSS_JACOBIAN))]
    })
}

pub fn gradient_noise(study: &mut Study) -> Result<Drawing> {
    let mut results = study.results(&study.settings()?, &[Need::of(Metric::NoiseMax)])?;
    results.iter_mut().for_each(add_batch_noise);
    let columns =
        results.iter().map(|results| vec![single(results, BATCH_NOISE, Axis::log("λmax(C)"))]).collect();
    let caption = "C = Σ·(N − B)/(B(N − 1)) is the covariance of a batch's gradient.".into();
    Ok(Drawing { results, columns, caption, ..Drawing::default() })
}

pub fn confidence(study: &mut Study) -> Result<Drawing> {
    let caption = "Confidence is 1 − mean ‖softmax(f) − onehot(y)‖₂ over the training set.";
    each(study, &[Metric::Confidence], caption, |results| {
        vec![single(results, "confidence", from_zero("confidence"))]
    })
}

pub const BATCH_NOISE: &str = "batch_noise_max";

/// Adds λmax(C) beside each λmax(Σ).
pub fn add_batch_noise(results: &mut Results) {
    let lip_training::Settings { rate, momentum, batch_size, .. } = results.setting.training;
    let factor = Dynamics { rate, momentum, batch_size, samples: results.table.train_count }.batch_variance();
    let scaled = |value: Option<f64>| value.map(|value| value * factor);
    let row = |row: &Row| Row {
        metric: BATCH_NOISE.into(),
        value: scaled(row.value),
        std_error: scaled(row.std_error),
        ..row.clone()
    };
    let rows: Vec<Row> = results.rows_of("noise_max").map(row).collect();
    results.table.rows.extend(rows);
}
