use lip_models::classical::{Mat, minimum_norm, nested_minimum_norm};
use proptest::prelude::*;

use crate::support::*;

/// The fits on the first N columns, for every N, both from one sweep and each on its own.
fn every_fit(design: &Mat<f64>, targets: &Mat<f64>, ridge: f64) -> Vec<(Mat<f64>, Mat<f64>)> {
    let counts: Vec<usize> = (1..=design.ncols()).collect();
    let nested = nested_minimum_norm(design.as_ref(), targets.as_ref(), &counts, ridge).unwrap();
    let both = |(count, nested): (usize, _)| {
        let columns = design.get(.., ..count);
        let alone = minimum_norm(columns, targets.as_ref(), ridge).unwrap();
        [(columns.to_owned(), nested), (columns.to_owned(), alone)]
    };
    (1..).zip(nested.iter().map(|fit| fit.to_owned())).flat_map(both).collect()
}

/// What is left of `vectors` outside the span of the rows, by Gram–Schmidt, twice over.
fn null_part(design: &Mat<f64>, vectors: &Mat<f64>) -> Mat<f64> {
    let without = |basis: &[Mat<f64>], start: Mat<f64>| {
        basis.iter().chain(basis).fold(start, |rest, unit| &rest - unit * (unit.transpose() * &rest))
    };
    let mut basis = Vec::new();
    for row in 0..design.nrows() {
        let rest = without(&basis, design.subrows(row, 1).transpose().to_owned());
        if rest.norm_l2() > 1e-9 * design.norm_l2() {
            basis.push(&rest / rest.norm_l2());
        }
    }
    without(&basis, vectors.clone())
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_fit_interpolates_exactly_from_n_columns_on(samples in 1..24usize, outputs in 1..4usize, seed: u64) {
        let targets = normal(samples, outputs, seed, "targets");
        for (design, fit) in every_fit(&normal(samples, 2 * samples, seed, "design"), &targets, 0.0) {
            let miss = relative_distance(&(&design * &fit), &targets);
            prop_assert_eq!(miss < 1e-9, design.ncols() >= samples, "{}", miss);
        }
    }

    /// These two conditions define X⁺Y, whatever the rank.
    #[test]
    fn a_fit_is_stationary_and_orthogonal_to_the_null_space(
        samples in 1..16usize,
        rank in 1..24usize,
        dead in prop::collection::vec(0..12usize, 0..3),
        seed: u64,
    ) {
        let mut design = normal(samples, rank, seed, "left") * normal(rank, 24, seed, "right");
        dead.into_iter().for_each(|column| design.col_mut(column).fill(0.0));
        let targets = normal(samples, 2, seed, "targets");
        for (design, fit) in every_fit(&design, &targets, 0.0) {
            let gradient = design.transpose() * (&design * &fit - &targets);
            prop_assert!(gradient.norm_l2() <= 1e-9 * design.norm_l2() * targets.norm_l2());
            prop_assert!(null_part(&design, &fit).norm_l2() <= 1e-9 * fit.norm_l2());
        }
    }

    #[test]
    fn a_ridge_fit_is_stationary(samples in 1..16usize, power in -6..3, seed: u64) {
        let (targets, ridge) = (normal(samples, 2, seed, "targets"), 10f64.powi(power));
        for (design, fit) in every_fit(&normal(samples, 24, seed, "design"), &targets, ridge) {
            let gradient = design.transpose() * (&design * &fit - &targets) + &fit * (ridge * samples as f64);
            prop_assert!(gradient.norm_l2() <= 1e-7 * design.norm_l2() * targets.norm_l2());
        }
    }
}

#[test]
fn no_cut_off_hides_the_peak_at_any_scale() {
    // X = U·diag(1, …, 1, 1e-10)·Vᵀ and Y = U's last column, so the fit is V's last column times 1e10.
    let basis = |rows, name| normal(rows, 12, 0, name).qr().compute_thin_Q();
    let values = Mat::from_fn(12, 12, |row, column| f64::from(row == column) * [1.0, 1e-10][row / 11]);
    for (columns, scale) in [(12, 1.0), (12, 1e-8), (12, 1e8), (13, 1.0), (13, 1e-8), (13, 1e8)] {
        let (left, right) = (basis(12, "left"), basis(columns, "right"));
        let design = &left * &values * right.transpose() * scale;
        let (_, fit) = every_fit(&design, &left.subcols(11, 1).to_owned(), 0.0).remove(2 * columns - 2);
        assert_near(&fit, &(right.subcols(11, 1) * (1e10 / scale)), 1e-4);
    }
}

#[test]
fn a_zero_matrix_and_zero_targets_give_zero() {
    for (design, targets) in
        [(Mat::zeros(3, 5), normal(3, 2, 0, "targets")), (normal(3, 5, 0, "design"), Mat::zeros(3, 2))]
    {
        assert!(every_fit(&design, &targets, 0.0).iter().all(|(_, fit)| fit.norm_max() == 0.0));
    }
}
