//! The spectral density.

use lip_estimators::strategies::spectrum;
use lip_estimators::*;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(100))]

    /// A Rademacher probe weighs the entries of a diagonal equally, so only the quadrature can err.
    #[test]
    fn the_quadrature_is_exact_below_twice_its_steps(values in spectrum(20..60), basis_size in 2..12usize, seed: u64) {
        let norm = values.iter().fold(f64::MIN_POSITIVE, |norm, value| value.abs().max(norm));
        let options = DensityOptions { steps: 8, probes: 2, basis_size, seed };
        let rule = spectral_density(diagonal_operator(values.len(), |i| values[i]), &options)?.pooled();
        prop_assert!(rule.nodes.is_sorted());
        for degree in 0..16 {
            let power = |value: f64| (value / norm).powi(degree);
            let moment = values.iter().copied().map(power).sum::<f64>() / values.len() as f64;
            assert_close(rule.integrate(power), moment, 1e-12);
        }
    }
}

#[test]
fn the_curve_matches_the_smoothed_eigenvalues_within_its_error() {
    let matrix = &rotated(200, |i| if i < 10 { 3.0 + 0.1 * i as f64 } else { i as f64 / 200.0 }).matrix;
    let exact = spectral_density(matrix, &DensityOptions { steps: 200, ..Default::default() }).unwrap();
    let mut eigenvalues = dense_eigenvalues(matrix);
    eigenvalues.reverse();
    assert_eq!((exact.stop, exact.products), (Stop::Exact, 200));
    assert_all_close(&exact.pooled().nodes, &eigenvalues, 1e-12);
    let truth = exact.curve(200, 0.15).unwrap();
    assert_eq!(truth.std_errors, Some(vec![0.0; 200]));
    assert_close(truth.density.iter().sum::<f64>() * (truth.grid[1] - truth.grid[0]), 1.0, 1e-4);

    for basis_size in [2, 60] {
        let options = DensityOptions { steps: 60, probes: 30, basis_size, seed: 0 };
        let curve = spectral_density(matrix, &options).unwrap().curve_on(truth.grid.clone(), 0.15).unwrap();
        for ((&found, std_error), &expected) in
            curve.density.iter().zip(curve.std_errors.unwrap()).zip(&truth.density)
        {
            assert!(std_error < 0.03);
            assert_close(found, expected, 4.0 * std_error);
        }
    }
}

#[test]
fn one_probe_has_no_standard_error() {
    let options = DensityOptions { steps: 5, probes: 1, ..Default::default() };
    let density = spectral_density(diagonal_operator(50, |i| i as f64), &options).unwrap();
    assert_eq!(density.curve(10, 1.0).unwrap().std_errors, None);
}
