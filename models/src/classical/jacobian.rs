//! ‖∂f/∂x‖₂ of models whose Jacobians are formed explicitly.

use faer::MatRef;
use rayon::prelude::*;

use super::least_squares::singular_values;
use crate::Result;

/// The samples whose Jacobians come out of one matrix product.
const BATCH: usize = 32;

pub(super) fn batches<'a>(inputs: MatRef<'a, f64>) -> impl Iterator<Item = MatRef<'a, f64>> {
    let count = inputs.nrows();
    (0..count).step_by(BATCH).map(move |start| inputs.subrows(start, BATCH.min(count - start)))
}

/// The norm of each sample's Jacobian. `gradients` has a column for each output of each sample in turn.
pub(super) fn norms(gradients: MatRef<f64>, outputs: usize) -> Result<Vec<f64>> {
    gradients.par_col_chunks(outputs).map(|jacobian| Ok(singular_values(jacobian)?[0])).collect()
}
