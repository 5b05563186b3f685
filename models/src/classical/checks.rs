//! Checks on what a caller hands in. faer would panic on most of these faults.

use faer::{Mat, MatRef};

use crate::{Error, Result};

pub(super) fn require(holds: bool, what: &'static str, expected: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid { what, expected }) }
}

/// Non-empty, finite, and with one row of targets for each row of inputs.
pub(super) fn training_set(inputs: MatRef<f64>, targets: MatRef<f64>) -> Result<()> {
    filled(inputs, "the inputs")?;
    filled(targets, "the targets")?;
    size("rows of targets", inputs.nrows(), targets.nrows())
}

/// Inputs for a model that was fitted in `dimension` dimensions.
pub(super) fn inputs(inputs: MatRef<f64>, dimension: usize) -> Result<()> {
    filled(inputs, "the inputs")?;
    size("values in an input", dimension, inputs.ncols())
}

pub(super) fn ridge(ridge: f64) -> Result<()> {
    require(ridge >= 0.0 && ridge.is_finite(), "the ridge", "finite and at least 0")
}

pub(super) fn rising(counts: &[usize], what: &'static str) -> Result<usize> {
    let rises = counts.first().is_some_and(|&first| first > 0) && counts.is_sorted_by(|a, b| a < b);
    require(rises, what, "a rising list of numbers from 1")?;
    Ok(counts[counts.len() - 1])
}

/// A matrix whose size a caller chose, so that too large a one is an error and no abort.
pub(super) fn zeros(rows: usize, columns: usize) -> Result<Mat<f64>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).map_err(|_| Error::Memory { rows, columns })?;
    matrix.resize_with(rows, columns, |_, _| 0.0);
    Ok(matrix)
}

fn filled(matrix: MatRef<f64>, what: &'static str) -> Result<()> {
    require(matrix.nrows() > 0 && matrix.ncols() > 0, what, "at least one row and one column")?;
    require(matrix.is_all_finite(), what, "finite")
}

fn size(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Size { what, expected, found }) }
}
