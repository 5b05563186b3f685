//! Least squares on the first N columns of one matrix, for many N at once.
//!
//! Up to N = n, one QR factorisation serves every N. Beyond, A = Xᵀ(XXᵀ)⁻¹Y, and XXᵀ grows a block of columns
//! at a time, so that X is never held whole. A point that neither solves accurately is solved on its own.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatRef, get_global_parallelism};

use super::checks;
use super::least_squares::{TallQr, solve, solve_gram};
use crate::Result;

/// Enough columns for products to run at full speed.
const BLOCK: usize = 1024;

/// Makes a range of a matrix's columns.
pub(super) type Columns<'a> = &'a dyn Fn(Range<usize>) -> Result<Mat<f64>>;

/// The coefficients of a fit for each number of columns.
#[derive(Clone, Debug)]
pub struct Solutions {
    counts: Vec<usize>,
    outputs: usize,
    /// The fits side by side, padded with zeros, so that one product applies them all.
    stacked: Mat<f64>,
}

/// [`minimum_norm`](super::minimum_norm) on the first N columns of `design`, for each N of the rising `counts`.
pub fn nested_minimum_norm(
    design: MatRef<f64>,
    targets: MatRef<f64>,
    counts: &[usize],
    ridge: f64,
) -> Result<Solutions> {
    checks::training_set(design, targets)?;
    checks::ridge(ridge)?;
    let fits = counts.iter().all(|&count| count <= design.ncols());
    checks::require(fits, "a feature count", "at most the number of columns")?;
    let penalty = ridge * design.nrows() as f64;
    Solutions::fit(&|range| Ok(design.get(.., range).to_owned()), targets, counts, &|_| penalty)
}

impl Solutions {
    /// Each fit's coefficients, with a row for each of its columns and a column for each output.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = MatRef<'_, f64>> {
        self.counts.iter().enumerate().map(|(fit, &count)| self.stacked.get(..count, self.place(fit)))
    }

    pub(super) fn fit(
        columns: Columns,
        targets: MatRef<f64>,
        counts: &[usize],
        penalty: &dyn Fn(usize) -> f64,
    ) -> Result<Self> {
        let most = checks::rising(counts, "the feature counts")?;
        let stacked = checks::zeros(most, counts.len() * targets.ncols())?;
        let mut solutions = Self { counts: counts.into(), outputs: targets.ncols(), stacked };
        let tall =
            counts.iter().take_while(|&&count| count <= targets.nrows() && penalty(count) == 0.0).count();
        let mut unsolved = solutions.fit_tall(columns, targets, tall)?;
        unsolved.extend(solutions.fit_by_gram(columns, targets, tall, penalty)?);
        for fit in unsolved {
            solutions.set(fit, &solve(columns(0..counts[fit])?.as_ref(), targets, penalty(counts[fit]))?);
        }
        Ok(solutions)
    }

    /// X·A for each fit, for an X of `rows` rows.
    pub(super) fn apply(&self, columns: Columns, rows: usize) -> Result<Vec<Mat<f64>>> {
        let mut outputs = checks::zeros(rows, self.stacked.ncols())?;
        for block in blocks(0..self.stacked.nrows()) {
            let first = self.place(self.first_beyond(block.start)).start;
            let (sums, coefficients) =
                (outputs.get_mut(.., first..), self.stacked.get(block.clone(), first..));
            matmul(sums, Accum::Add, columns(block)?, coefficients, 1.0, get_global_parallelism());
        }
        Ok((0..self.counts.len()).map(|fit| outputs.get(.., self.place(fit)).to_owned()).collect())
    }

    /// Solves the first `fits` fits, and returns those that it cannot.
    fn fit_tall(&mut self, columns: Columns, targets: MatRef<f64>, fits: usize) -> Result<Vec<usize>> {
        let Some(&most) = self.counts[..fits].last() else { return Ok(Vec::new()) };
        let qr = TallQr::new(columns(0..most)?, targets);
        let mut unsolved = Vec::new();
        for fit in 0..fits {
            match qr.solve(self.counts[fit]) {
                Some(solution) => self.set(fit, &solution),
                None => unsolved.push(fit),
            }
        }
        Ok(unsolved)
    }

    /// Solves the fits from `first` on, and returns those that it cannot.
    fn fit_by_gram(
        &mut self,
        columns: Columns,
        targets: MatRef<f64>,
        first: usize,
        penalty: &dyn Fn(usize) -> f64,
    ) -> Result<Vec<usize>> {
        if first == self.counts.len() {
            return Ok(Vec::new());
        }
        let rows = targets.nrows();
        let (mut gram, mut duals) = (checks::zeros(rows, rows)?, checks::zeros(rows, self.stacked.ncols())?);
        let (mut added, mut unsolved) = (0, Vec::new());
        for (fit, &count) in self.counts.iter().enumerate().skip(first) {
            for block in blocks(added..count) {
                add_outer_products(&mut gram, columns(block)?.as_ref());
            }
            added = count;
            match solve_gram(&mut gram, targets, penalty(count)) {
                Some(dual) => duals.get_mut(.., self.place(fit)).copy_from(dual),
                None => unsolved.push(fit),
            }
        }
        for block in blocks(0..added) {
            let from = self.place(self.first_beyond(block.start).max(first)).start;
            let coefficients = columns(block.clone())?.transpose() * duals.get(.., from..);
            self.stacked.get_mut(block, from..).copy_from(coefficients);
        }
        // A fit's last block may reach beyond its columns.
        for (fit, &count) in self.counts.iter().enumerate().skip(first) {
            let place = self.place(fit);
            self.stacked.get_mut(count.., place).fill(0.0);
        }
        Ok(unsolved)
    }

    /// The first fit that has more than `count` columns.
    fn first_beyond(&self, count: usize) -> usize {
        self.counts.partition_point(|&columns| columns <= count)
    }

    fn place(&self, fit: usize) -> Range<usize> {
        fit * self.outputs..(fit + 1) * self.outputs
    }

    fn set(&mut self, fit: usize, solution: &Mat<f64>) {
        let place = self.place(fit);
        self.stacked.get_mut(..solution.nrows(), place).copy_from(solution);
    }
}

pub(super) fn blocks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(BLOCK).map(move |start| start..range.end.min(start + BLOCK))
}

/// Adds BBᵀ to the lower triangle.
fn add_outer_products(gram: &mut Mat<f64>, block: MatRef<f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let threads = get_global_parallelism();
    triangular::matmul(gram, lower, Accum::Add, block, full, block.transpose(), full, 1.0, threads);
}
