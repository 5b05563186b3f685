//! The Krylov decomposition A·Q = Q·H + P·B, where the columns of Q and P together are orthonormal.
//!
//! Q holds the vectors whose products are known and P those that are pending. An eigenpair (θ, s)
//! of H gives the Ritz pair (θ, Q·s), whose residual is ‖B·s‖.

use std::ops::Range;

use nalgebra::DMatrix;

use crate::dense::sorted_eigen;
use crate::error::Result;
use crate::random::Random;
use crate::vector::{Space, Vector, combination, norm, orthogonalize, project_out};

pub(super) struct Krylov<V: Vector> {
    pub space: Space<V>,
    /// The columns of Q, then those of P.
    basis: Vec<V>,
    /// The number of columns of Q.
    known: usize,
    /// H above B, in the lower triangle of the first `known` columns.
    projection: DMatrix<f64>,
    /// Where in `basis` the block stands that was pending at the last restart, or at the start.
    entry: Range<usize>,
    /// The Ritz pairs at each restart: a few numbers for each product, and no vectors.
    history: Vec<Ritz>,
    /// The largest ‖A·q‖ so far.
    gain: f64,
}

/// The eigendecomposition H = S·Θ·Sᵀ.
pub(super) struct Ritz {
    /// Θ, ascending.
    pub values: Vec<f64>,
    /// B·S.
    coupling: DMatrix<f64>,
    /// The rows of S that belong to the entry block.
    entry: DMatrix<f64>,
}

impl Ritz {
    pub fn residual(&self, index: usize) -> f64 {
        self.coupling.column(index).norm()
    }

    /// B·(t − H)⁻¹ on the entry block.
    fn transfer(&self, t: f64) -> DMatrix<f64> {
        let mut weighted = self.coupling.clone();
        for (mut column, value) in weighted.column_iter_mut().zip(&self.values) {
            column /= t - value;
        }
        weighted * self.entry.transpose()
    }
}

impl<V: Vector> Krylov<V> {
    /// Starts from `block` random vectors, at most as many as the dimension.
    pub fn new(space: &Space<V>, block: usize, seed: u64) -> Result<Self> {
        let mut random = Random::new(seed);
        let mut basis = Vec::new();
        for _ in 0..block {
            basis.push(random.direction(space, &basis)?);
        }
        let (space, projection) = (space.clone(), DMatrix::zeros(0, 0));
        Ok(Self { space, basis, known: 0, projection, entry: 0..block, history: Vec::new(), gain: 0.0 })
    }

    /// P. It is empty once Q spans an invariant subspace.
    pub fn pending(&self) -> &[V] {
        &self.basis[self.known..]
    }

    /// The size that the basis can reach in the next step.
    pub fn next_size(&self) -> usize {
        (self.basis.len() + self.pending().len()).min(self.space.dimension)
    }

    /// Moves P into Q, given A·P. The new directions in those products become P.
    pub fn extend(&mut self, products: Vec<V>) -> Result<()> {
        self.projection.resize_mut(self.next_size(), self.basis.len(), 0.0);
        for mut product in products {
            let column = self.known;
            self.gain = self.gain.max(norm(&product)?);
            // Removing the large, known terms first usually saves a second pass over the basis.
            for (earlier, &term) in self.basis[..column].iter().zip(&self.projection.row(column)) {
                if term != 0.0 {
                    product.add_scaled(-term, earlier)?;
                }
            }
            self.projection[(column, column)] = project_out(&mut product, &self.basis[column])?;
            let (coordinates, length) = orthogonalize(&mut product, &self.basis)?;
            for (row, coordinate) in coordinates.iter().enumerate().skip(column) {
                self.projection[(row, column)] += coordinate;
            }
            if length > self.space.rounding() * self.gain && self.basis.len() < self.space.dimension {
                self.projection[(self.basis.len(), column)] = length;
                self.basis.push(product.scaled(length.recip())?);
            }
            self.known += 1;
        }
        Ok(())
    }

    /// The Ritz pairs, and S.
    pub fn ritz(&self) -> Result<(Ritz, DMatrix<f64>)> {
        let (values, rotation) = sorted_eigen(self.projection.rows(0, self.known).into_owned())?;
        let coupling = self.projection.rows_range(self.known..self.basis.len()) * &rotation;
        let entry = rotation.rows_range(self.entry.clone()).into_owned();
        Ok((Ritz { values, coupling, entry }, rotation))
    }

    pub fn ritz_vector(&self, rotation: &DMatrix<f64>, index: usize) -> Result<V> {
        combination(&self.space, &self.basis, rotation.column(index))
    }

    /// Thick restart: replaces Q by the Ritz vectors `keep`, which leaves the decomposition valid.
    pub fn restart(&mut self, ritz: Ritz, rotation: &DMatrix<f64>, keep: &[usize]) -> Result<()> {
        let kept = keep.iter().map(|&index| self.ritz_vector(rotation, index)).collect::<Result<Vec<_>>>()?;
        self.basis.splice(..self.known, kept);
        self.known = keep.len();
        self.entry = self.known..self.basis.len();
        self.projection = DMatrix::zeros(self.basis.len(), self.known);
        for (column, &index) in keep.iter().enumerate() {
            self.projection[(column, column)] = ritz.values[index];
            self.projection
                .view_range_mut(self.entry.clone(), column)
                .copy_from(&ritz.coupling.column(index));
        }
        self.history.push(ritz);
        Ok(())
    }

    /// Whether an eigenvector with eigenvalue `t` would have shown itself by now.
    ///
    /// For such a unit vector u, the decomposition gives uᵀQ = uᵀP·B·(t − H)⁻¹ with ‖uᵀP‖ ≤ 1.
    /// Chained through the restarts, this bounds the overlap of u with the starting vectors, which
    /// is about 1/√n each because they are random.
    pub fn rules_out(&self, ritz: &Ritz, t: f64) -> bool {
        let chain = self.history.iter().rev().fold(ritz.transfer(t), |chain, past| chain * past.transfer(t));
        chain.norm() <= self.space.typical_overlap() * (chain.ncols() as f64).sqrt()
    }
}
