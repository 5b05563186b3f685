//! The dominant subspace, from the factorisation A·Ω = Q·R for a Gaussian Ω.

use nalgebra::{DMatrix, DVector};

use crate::audit::Products;
use crate::error::Result;
use crate::mean::RunningMean;
use crate::operator::SymmetricOperator;
use crate::random::Probe;
use crate::sampling::Sampler;
use crate::vector::{Vector, norm, orthogonalize};

pub(super) struct Sketch<V> {
    /// Q.
    pub basis: Vec<V>,
    /// Whether Q spans the whole range of A, so that nothing is left to estimate.
    pub spans_range: bool,
    dimension: usize,
    /// R.
    triangle: DMatrix<f64>,
    /// QᵀAQ.
    projection: DMatrix<f64>,
    /// QᵀΩ.
    overlaps: DMatrix<f64>,
    /// ‖ω‖² for each column of Ω.
    squared_norms: Vec<f64>,
}

impl<V: Vector> Sketch<V> {
    /// Adds columns, at two products each, up to `rank` or until XTrace's own error is small enough.
    pub fn grow<O: SymmetricOperator<Vector = V>>(sampler: &mut Sampler<O>, rank: usize) -> Result<Self> {
        let mut sketch = Self {
            basis: Vec::new(),
            spans_range: false,
            dimension: sampler.operator.space.dimension,
            triangle: DMatrix::zeros(0, 0),
            projection: DMatrix::zeros(0, 0),
            overlaps: DMatrix::zeros(0, 0),
            squared_norms: Vec::new(),
        };
        let mut probes = Vec::new();
        while probes.len() < rank && !sketch.spans_range && !sketch.suffices(sampler) {
            let old = probes.len();
            let count = sampler.options.block_size.min(rank - old);
            probes.extend(sampler.random.block(&sampler.operator.space, Probe::Gaussian, count)?);
            sketch.factorize(sampler.operator.apply(&probes[old..])?, sampler.operator.space.rounding())?;
            if sketch.basis.len() > old {
                let products = sampler.operator.apply(&sketch.basis[old..])?;
                sketch.project(&probes, &products)?;
            }
        }
        Ok(sketch)
    }

    fn suffices<O: SymmetricOperator>(&self, sampler: &Sampler<O>) -> bool {
        // The spread of a handful of samples is too often small by chance.
        self.basis.len() >= 8 && {
            let samples = self.leave_one_out();
            sampler.options.is_met(samples.mean, samples.std_error_or_infinity())
        }
    }

    /// Extends Q and R by the new columns of A·Ω.
    fn factorize(&mut self, products: Vec<V>, rounding: f64) -> Result<()> {
        for mut product in products {
            let scale = self.triangle.iter().fold(norm(&product)?, |scale, entry| scale.max(entry.abs()));
            let (mut coordinates, length) = orthogonalize(&mut product, &self.basis)?;
            // A Gaussian vector lands in Q's span only if the whole range does.
            if length <= rounding * scale {
                self.spans_range = true;
                break;
            }
            coordinates.push(length);
            self.basis.push(product.scaled(length.recip())?);
            let rank = self.basis.len();
            self.triangle.resize_mut(rank, rank, 0.0);
            self.triangle.set_column(rank - 1, &DVector::from_vec(coordinates));
        }
        Ok(())
    }

    /// Extends QᵀAQ and QᵀΩ, given the products of the new columns of Q.
    fn project(&mut self, probes: &[V], products: &[V]) -> Result<()> {
        let rank = self.basis.len();
        self.projection.resize_mut(rank, rank, 0.0);
        self.overlaps.resize_mut(rank, rank, 0.0);
        for (new, product) in (rank - products.len()..).zip(products) {
            self.squared_norms.push(probes[new].dot(&probes[new])?);
            for (i, (direction, probe)) in self.basis.iter().zip(probes).enumerate().take(new + 1) {
                let entry = direction.dot(product)?;
                (self.projection[(i, new)], self.projection[(new, i)]) = (entry, entry);
                self.overlaps[(i, new)] = direction.dot(&probes[new])?;
                self.overlaps[(new, i)] = self.basis[new].dot(probe)?;
            }
        }
        Ok(())
    }

    /// tr QᵀAQ.
    pub fn trace(&self) -> f64 {
        self.projection.trace()
    }

    /// XTrace's samples: for each ω, the trace on the other columns' subspace, plus ω's probe of the rest.
    pub fn leave_one_out(&self) -> RunningMean {
        let rank = self.basis.len();
        let identity = DMatrix::identity(rank, rank);
        // Column i of R⁻ᵀ is orthogonal to all columns of R but the i-th: the direction to leave out.
        let normals = self.triangle.tr_solve_upper_triangular(&identity).unwrap_or(identity);
        let form = |x: &DVector<f64>| x.dot(&(&self.projection * x));
        let sample = |i: usize| {
            let (normal, overlap, image) =
                (normals.column(i).normalize(), self.overlaps.column(i), self.triangle.column(i));
            let inside = overlap - &normal * normal.dot(&overlap);
            // (ω − Q·inside)·A(ω − Q·inside), where Aω = Q·image.
            let outside = overlap.dot(&image) - 2.0 * inside.dot(&image) + form(&inside);
            // Giving the projected probe its expected length removes the variance due to that length.
            let rescale =
                (self.dimension + 1 - rank) as f64 / (self.squared_norms[i] - inside.norm_squared());
            self.trace() - form(&normal) + rescale * outside
        };
        (0..rank).map(sample).collect()
    }
}
