//! Every eigenvalue of a small curvature matrix.

use lip_autodiff::tensors;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::jacobian::one_hot;
use crate::{Curvature, Error, Result};

/// The eigenvalues of a matrix that was formed in full, in ascending order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DenseSpectrum(pub Vec<f64>);

impl DenseSpectrum {
    /// The smallest eigenvalue above `threshold` times the largest magnitude, if there is one.
    ///
    /// A Hessian's eigenvalues crowd around zero, so the answer is often close to the threshold itself.
    /// Compare two thresholds before reading anything into it.
    pub fn smallest_nonzero(&self, threshold: f64) -> Option<f64> {
        let radius = self.0.iter().fold(0.0, |radius, value| value.abs().max(radius));
        self.0.iter().copied().find(|&value| value > threshold * radius)
    }
}

impl Curvature<'_> {
    /// Forms the matrix with one product for each row, unless it has more than `limit` of them.
    pub fn dense_spectrum(&self, limit: usize) -> Result<DenseSpectrum> {
        let dimension = self.dimension();
        if dimension > limit {
            return Err(Error::TooLarge { dimension, limit });
        }
        let mut matrix = DMatrix::zeros(dimension, dimension);
        for (index, mut column) in matrix.column_iter_mut().enumerate() {
            let unit = tensors::from_host(
                &one_hot(index, dimension).collect::<Vec<_>>(),
                self.network.parameters(),
            )?;
            column.copy_from_slice(&tensors::to_host(&self.product(&unit)?)?);
        }
        if let Some(&value) = matrix.iter().find(|entry| !entry.is_finite()) {
            return Err(lip_estimators::Error::NotFinite { what: "an entry of the matrix", value }.into());
        }
        let mut values: Vec<f64> = ((&matrix + matrix.transpose()) / 2.0).symmetric_eigenvalues().data.into();
        values.sort_by(f64::total_cmp);
        Ok(DenseSpectrum(values))
    }
}
