//! Double descent beyond the paper's networks: Belkin et al.'s experiments and Nakkiran et al.'s three axes.

pub mod deep;
pub mod linear;
mod problem;
pub mod random_features;
pub mod shallow;
pub mod trees;

use super::panels::{key, series};
use crate::plot::{Axis, Content, Guide, Lines, Panel, Point, Series, Style};

const SQUARED_LOSS: &str = "squared loss ½‖f − y‖²";

fn lines(title: &str, x: Axis, y: Axis, lines: Lines) -> Panel {
    Panel { title: title.into(), x, y, content: Content::Lines(lines), ..Panel::default() }
}

fn guide(at: usize, label: &str) -> Guide {
    Guide { at: at as f64, label: label.into(), colour: None }
}

/// The test and train curves of `error` or `loss`, each with the legend entry of its style.
fn test_and_train(
    label: &str,
    colour: usize,
    metric: &str,
    curve: impl Fn(&str) -> Vec<Point>,
) -> Vec<Series> {
    vec![
        key("test", Style::Solid),
        key("train", Style::Dashed),
        series(label, colour, Style::Solid, curve(&format!("test_{metric}"))),
        series("", colour, Style::Dashed, curve(&format!("train_{metric}"))),
    ]
}

/// The distinct whole numbers from 1 that are nearest to these rising multiples of `unit`.
fn multiples(unit: usize, factors: &[f64]) -> Vec<usize> {
    let mut grid: Vec<usize> =
        factors.iter().map(|factor| ((factor * unit as f64).round() as usize).max(1)).collect();
    grid.dedup();
    grid
}
