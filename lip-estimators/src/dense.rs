//! The eigenproblem of a small projected matrix.

use nalgebra::DMatrix;

use crate::error::{Error, Result};

/// The eigenvalues, ascending, and the eigenvectors as columns. Reads the lower triangle.
pub(crate) fn sorted_eigen(matrix: DMatrix<f64>) -> Result<(Vec<f64>, DMatrix<f64>)> {
    let dimension = matrix.nrows();
    let eigen = matrix
        .try_symmetric_eigen(f64::EPSILON, 100 * dimension)
        .filter(|eigen| eigen.eigenvalues.iter().all(|value| value.is_finite()))
        .ok_or(Error::Projection { dimension })?;
    let order = ascending_by(eigen.eigenvalues.as_slice(), |value| value);
    Ok((order.iter().map(|&i| eigen.eigenvalues[i]).collect(), eigen.eigenvectors.select_columns(&order)))
}

/// The indices of `values` in ascending order of `key`.
pub(crate) fn ascending_by(values: &[f64], key: impl Fn(f64) -> f64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&i, &j| key(values[i]).total_cmp(&key(values[j])));
    order
}
