//! The pieces that several figures share.

use super::labels;
use crate::plot::{Axis, Column, Content, Guide, HeatMap, Lines, MarkedRow, Panel, Point, Series, Style};
use crate::results::Results;

const THRESHOLD: &str = "interpolation threshold";

pub fn series(label: &str, colour: usize, style: Style, points: Vec<Point>) -> Series {
    Series { label: label.into(), colour: Some(colour), style, points }
}

/// A legend entry that explains a style.
pub fn key(label: &str, style: Style) -> Series {
    Series { label: label.into(), style, ..Series::default() }
}

pub fn width_axis(results: &Results) -> Axis {
    spaced_axis(&labels::width(results), &results.setting.widths)
}

/// Evenly spaced widths get a linear axis, as in the paper. Spreading ones get a logarithmic axis.
pub fn spaced_axis(label: &str, widths: &[usize]) -> Axis {
    let even = widths.windows(3).all(|three| three[1] - three[0] == three[2] - three[1]);
    Axis { log: !even, include: widths.iter().map(|&width| width as f64).collect(), ..Axis::linear(label) }
}

/// A line at the threshold, if there is one.
pub fn threshold_marker(results: &Results, colour: Option<usize>) -> Option<Guide> {
    results.table.threshold().map(|width| threshold_guide(width, colour))
}

pub fn threshold_guide(width: usize, colour: Option<usize>) -> Guide {
    Guide { at: width as f64, label: THRESHOLD.into(), colour }
}

/// Curves against width, with the threshold. `metrics` are those that the note speaks of.
pub fn against_width(results: &Results, y: Axis, metrics: &[&str], series: Vec<Series>) -> Panel {
    let lines =
        Lines { series, markers: threshold_marker(results, None).into_iter().collect(), ..Lines::default() };
    let (title, note) = (labels::title(results), labels::note(results, metrics));
    Panel { title, note, x: width_axis(results), y, content: Content::Lines(lines) }
}

/// One metric against width.
pub fn single(results: &Results, metric: &str, y: Axis) -> Panel {
    against_width(results, y, &[metric], vec![series("", 0, Style::Solid, results.by_width(metric, ""))])
}

/// A heat map with a row for each width, and the threshold.
pub fn heat_map(results: &Results, x: &str, columns: Vec<Column>, scale: Axis, second_scale: Axis) -> Panel {
    let widths = &results.setting.widths;
    let row = widths.iter().position(|&width| Some(width) == results.table.threshold());
    let marked_row = row.map(|row| MarkedRow { row, label: THRESHOLD.into() });
    let map = HeatMap {
        rows: widths.iter().map(usize::to_string).collect(),
        columns,
        scale,
        second_scale,
        marked_row,
    };
    let (title, note) = (labels::title(results), labels::note(results, &[]));
    Panel {
        title,
        note,
        x: Axis::linear(x),
        y: Axis::linear(labels::width(results)),
        content: Content::HeatMap(map),
    }
}

pub fn from_zero(label: &str) -> Axis {
    Axis { include: vec![0.0], ..Axis::linear(label) }
}

/// The points with `change` applied to their values and bands.
pub fn mapped(points: Vec<Point>, change: impl Fn(f64) -> f64) -> Vec<Point> {
    let band = |(low, high): (f64, f64)| (change(low).min(change(high)), change(low).max(change(high)));
    points
        .into_iter()
        .map(|point| Point { y: change(point.y), band: point.band.map(band), ..point })
        .collect()
}
