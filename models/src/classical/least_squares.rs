//! One least-squares problem: of the A that minimise ‖XA − Y‖² + penalty·‖A‖², the one of least norm.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::solvers::Solve;
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{ColMut, Mat, MatRef, Par, Side};

use super::checks;
use crate::{Error, Result};

/// The relative error that a solve through the Gram matrix, whose condition number is squared, may have.
const GRAM_ERROR: f64 = 1e-6;

/// Of the A that minimise ‖XA − Y‖²/n + ridge·‖A‖², the one of least norm. Without a ridge it is X⁺Y.
///
/// Only directions that are zero to rounding are dropped, so the peak of a square X is as high as it truly is.
pub fn minimum_norm(design: MatRef<f64>, targets: MatRef<f64>, ridge: f64) -> Result<Mat<f64>> {
    checks::training_set(design, targets)?;
    checks::ridge(ridge)?;
    solve(design, targets, ridge * design.nrows() as f64)
}

pub(super) fn solve(design: MatRef<f64>, targets: MatRef<f64>, penalty: f64) -> Result<Mat<f64>> {
    let by_qr = match (penalty == 0.0, design.ncols() <= design.nrows()) {
        (true, true) => TallQr::new(design.to_owned(), targets).solve(design.ncols()),
        (true, false) => solve_wide(design, targets),
        (false, _) => None,
    };
    by_qr.map_or_else(|| solve_by_svd(design, targets, penalty), Ok)
}

/// The R of [X Y] = QR. Its leading blocks solve the problem on any number of X's first columns.
pub(super) struct TallQr {
    factor: Mat<f64>,
    /// The columns that are not all zero, as a ReLU feature can be. The others are left out, and get zeros.
    live: Vec<usize>,
    /// How many of those come before the first that depends on earlier ones.
    independent: usize,
}

impl TallQr {
    /// X must not have more columns than rows.
    pub fn new(mut design: Mat<f64>, targets: MatRef<f64>) -> Self {
        let live: Vec<usize> =
            (0..design.ncols()).filter(|&column| design.col(column).norm_max() > 0.0).collect();
        for (place, &column) in live.iter().enumerate().filter(|&(place, &column)| place < column) {
            let (mut to, from) = design.two_cols_mut(place, column);
            to.copy_from(from);
        }
        let (rows, columns) = (design.nrows(), live.len());
        design.truncate(rows, columns);
        design.resize_with(rows, columns + targets.ncols(), |row, column| targets[(row, column - columns)]);
        let qr = design.qr();
        drop(design);
        let independent = independent_columns(qr.thin_R().get(..columns, ..columns), rows);
        Self { factor: qr.thin_R().to_owned(), live, independent }
    }

    /// `None` if the live ones among the first `count` columns are linearly dependent.
    pub fn solve(&self, count: usize) -> Option<Mat<f64>> {
        let rank = self.live.partition_point(|&column| column < count);
        (rank <= self.independent).then(|| {
            let mut solution = self.factor.get(..rank, self.live.len()..).to_owned();
            self.factor.get(..rank, ..rank).solve_upper_triangular_in_place(&mut solution);
            Mat::from_fn(count, solution.ncols(), |column, output| {
                self.live.binary_search(&column).map_or(0.0, |place| solution[(place, output)])
            })
        })
    }
}

/// With Xᵀ = QR, A = XᵀR⁻¹R⁻ᵀY. `None` if the rows are linearly dependent.
fn solve_wide(design: MatRef<f64>, targets: MatRef<f64>) -> Option<Mat<f64>> {
    let qr = design.transpose().qr();
    let factor = qr.thin_R();
    (independent_columns(factor, design.ncols()) == design.nrows()).then(|| {
        let mut dual = targets.to_owned();
        factor.transpose().solve_lower_triangular_in_place(&mut dual);
        factor.solve_upper_triangular_in_place(&mut dual);
        design.transpose() * dual
    })
}

/// A = V·diag(σ/(σ² + penalty))·UᵀY.
fn solve_by_svd(design: MatRef<f64>, targets: MatRef<f64>, penalty: f64) -> Result<Mat<f64>> {
    let svd = design.thin_svd().map_err(|_| Error::SingularValues)?;
    let values = svd.S().column_vector();
    let zero = rounding(values[0], design.nrows().max(design.ncols()));
    let projected = svd.U().transpose() * targets;
    let filtered = Mat::from_fn(projected.nrows(), projected.ncols(), |index, output| match values[index] {
        value if value > zero => projected[(index, output)] / (value + penalty / value),
        _ => 0.0,
    });
    Ok(svd.V() * filtered)
}

/// (G + penalty·I)⁻¹Y by Cholesky from G's lower triangle, or `None` if that would be inaccurate.
pub(super) fn solve_gram(gram: &mut Mat<f64>, targets: MatRef<f64>, penalty: f64) -> Option<Mat<f64>> {
    let diagonal: Vec<f64> = (0..gram.nrows()).map(|index| gram[(index, index)]).collect();
    diagonal.iter().enumerate().for_each(|(index, value)| gram[(index, index)] = value + penalty);
    let cholesky = gram.llt(Side::Lower);
    diagonal.iter().enumerate().for_each(|(index, value)| gram[(index, index)] = *value);
    let dual = cholesky.ok()?.solve(targets);
    // The trace stands in for λmax, and ‖α‖²/⟨α, Y⟩ is 1/λ averaged over the directions that α lies in.
    let error = f64::EPSILON * diagonal.iter().sum::<f64>() * dual.squared_norm_l2();
    (error <= GRAM_ERROR * inner_product(dual.as_ref(), targets)).then_some(dual)
}

pub(super) fn inner_product(a: MatRef<f64>, b: MatRef<f64>) -> f64 {
    a.col_iter().zip(b.col_iter()).map(|(a, b)| a.transpose() * b).sum()
}

/// Largest first. The matrices are small and many, so each gets one thread.
pub(super) fn singular_values(matrix: MatRef<f64>) -> Result<Vec<f64>> {
    let ((rows, columns), none) = (matrix.shape(), ComputeSvdVectors::No);
    let mut scratch =
        MemBuffer::new(svd_scratch::<f64>(rows, columns, none, none, Par::Seq, Default::default()));
    let mut values = vec![0.0; rows.min(columns)];
    let diagonal = ColMut::from_slice_mut(&mut values).as_diagonal_mut();
    svd(matrix, diagonal, None, None, Par::Seq, MemStack::new(&mut scratch), Default::default())
        .map_err(|_| Error::SingularValues)?;
    Ok(values)
}

/// How many columns come before the first that lies in the span of the earlier ones.
fn independent_columns(triangle: MatRef<f64>, length: usize) -> usize {
    let zero = rounding(triangle.col_iter().map(|column| column.norm_l2()).fold(0.0, f64::max), length);
    (0..triangle.ncols()).take_while(|&index| triangle[(index, index)].abs() > zero).count()
}

/// What rounding leaves of a zero, in sums of `length` terms of this scale.
fn rounding(scale: f64, length: usize) -> f64 {
    4.0 * f64::EPSILON * length as f64 * scale
}
