//! The ratios of the paper's inequalities against width, as a table and as curves.

use std::fmt::Write;
use std::num::NonZeroUsize;

use anyhow::Result;

use super::panels::{against_width, series};
use super::{Drawing, Study, labels};
use crate::measure::Metric;
use crate::plot::{Axis, Content, Guide, Panel, Point, Series, Style};
use crate::preset::Part;
use crate::results::Results;
use crate::sweep::Need;

/// Theorem 1 at each layer takes as many passes as there are layers times classes.
const SAMPLES: usize = 1024;

const GRADIENT_BOUNDS: [(&str, &str, Style); 4] = [
    ("theorem1", "Theorem 1", Style::Solid),
    ("corollary1", "Corollary 1", Style::Solid),
    ("corollary2", "Corollary 2", Style::Dotted),
    ("theorem2", "Theorem 2", Style::Solid),
];
const STABILITY: [(&str, &str, Style); 4] = [
    ("proposition3", "Proposition 3", Style::Solid),
    ("sharpness", "λmax ≤ 2/η", Style::Solid),
    ("sharpness_with_momentum", "λmax ≤ 2(1 + μ)/η", Style::Dashed),
    ("non_uniformity", "non-uniformity", Style::Solid),
];

pub fn ratios(study: &mut Study) -> Result<Drawing> {
    let arguments = study.arguments;
    let mut squared = arguments.overrides.apply(arguments.preset.settings(Part::Squared)?)?;
    squared.retain(|setting| setting.architecture != lip_models::Architecture::ResNet18);
    let settings = [study.settings_on_first_datasets()?, squared].concat();
    let results = study
        .results(&settings, &[Need { samples: NonZeroUsize::new(SAMPLES), ..Need::of(Metric::Theorems) }])?;

    let mut text = String::new();
    let mut columns = Vec::new();
    for results in &results {
        let mut gradients = curves(results, &GRADIENT_BOUNDS, 0);
        gradients.insert(1, series("Theorem 1, worst layer", 8, Style::Dashed, worst_layer(results)));
        let stability = curves(results, &STABILITY, GRADIENT_BOUNDS.len());
        writeln!(text, "{}", labels::title(results))?;
        let widths: String = results.setting.widths.iter().map(|width| format!("{width:>10}")).collect();
        writeln!(text, "  {:<24}{widths}", "left / right at width")?;
        for series in gradients.iter().chain(&stability) {
            let ratios: String = series.points.iter().map(|point| format!("{:>10.2e}", point.y)).collect();
            writeln!(text, "  {:<24}{ratios}", series.label)?;
        }
        columns.push(vec![
            panel(results, gradients, &[]),
            panel(results, stability, &STABILITY.map(|(metric, ..)| metric)),
        ]);
    }
    let caption = format!(
        "A statement holds below 1. Each is taken on up to {} training samples; Proposition 3 and the non-uniformity on 32 of \
         them. The gradient bounds are proved for dense layers only.",
        arguments.samples.map_or(SAMPLES, usize::from)
    );
    Ok(Drawing { results, columns, caption, text, ..Drawing::default() })
}

fn curves(results: &Results, statements: &[(&str, &str, Style)], first_colour: usize) -> Vec<Series> {
    let curves = statements.iter().zip(first_colour..);
    let present =
        curves.filter(|((metric, ..), _)| *metric != "theorem2" || results.rows_of(metric).next().is_some());
    present
        .map(|(&(metric, label, style), colour)| series(label, colour, style, results.by_width(metric, "")))
        .collect()
}

fn worst_layer(results: &Results) -> Vec<Point> {
    let layers: Vec<_> =
        results.layers("theorem1").iter().map(|row| results.by_width("theorem1", &row.layer)).collect();
    let worst = |(index, &width): (usize, &usize)| {
        Point::new(width as f64, layers.iter().map(|points| points[index].y).fold(f64::NAN, f64::max))
    };
    results.setting.widths.iter().enumerate().map(worst).collect()
}

fn panel(results: &Results, series: Vec<Series>, metrics: &[&str]) -> Panel {
    let mut panel = against_width(results, Axis::log("left side / right side"), metrics, series);
    if let Content::Lines(lines) = &mut panel.content {
        lines.references.push(Guide { at: 1.0, ..Guide::default() });
    }
    panel
}
