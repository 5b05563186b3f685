//! Small inputs on which estimators commonly go wrong. Each runs at three scales: no tolerance is absolute.

use lip_estimators::nalgebra::DMatrix;
use lip_estimators::*;

use crate::support::*;

const SCALES: [f64; 3] = [1.0, 1e-8, 1e8];

fn diagonal_matrix(entries: &[f64], scale: f64) -> DMatrix<f64> {
    DMatrix::from_diagonal(&Host::from_column_slice(entries)) * scale
}

/// Converged Lanczos values, in units of `scale`.
fn values(matrix: &DMatrix<f64>, which: Which, scale: f64) -> Vec<f64> {
    let found = lanczos(matrix, which, &iteration(1e-12, 0)).unwrap();
    assert!(found.stop.is_converged());
    found.values().iter().map(|value| value / scale).collect()
}

fn power_value(matrix: &DMatrix<f64>, scale: f64) -> f64 {
    let found = power_method(matrix, &iteration(1e-12, 0)).unwrap();
    assert_eq!(found.stop, Stop::Converged);
    found.pair.value / scale
}

#[test]
fn magnitude_and_algebraic_order_differ() {
    for scale in SCALES {
        let matrix = diagonal_matrix(&[-5.0, 3.0, 1.0], scale);
        assert_all_close(&values(&matrix, Which::LargestMagnitude(1), scale), &[-5.0], 1e-13);
        assert_all_close(&values(&matrix, Which::Largest(1), scale), &[3.0], 1e-13);
        assert_all_close(&values(&matrix, Which::Smallest(1), scale), &[-5.0], 1e-13);
        assert_close(power_value(&matrix, scale), -5.0, 1e-13);
    }
}

#[test]
fn opposite_eigenvalues_tie() {
    for scale in SCALES {
        for entries in [&[1.0, -1.0][..], &[1.0, -1.0, 0.9, -0.5, -1.0]] {
            let matrix = diagonal_matrix(entries, scale);
            assert_close(values(&matrix, Which::LargestMagnitude(1), scale)[0].abs(), 1.0, 1e-13);
            assert_close(power_value(&matrix, scale).abs(), 1.0, 1e-13);
        }
    }
}

#[test]
fn breakdown_gives_exact_values_with_their_multiplicity() {
    let spectra: [fn(usize) -> f64; 5] = [
        |_| 0.0,
        |_| 1.0,
        |i| f64::from(i == 0),
        |i| if i < 100 { 2.0 } else { 1.0 },
        |i| if i < 7 { 2.0 } else { -1.0 },
    ];
    for known in spectra.map(|spectrum| rotated(200, spectrum)) {
        for scale in SCALES {
            let (matrix, top) = (&known.matrix * scale, known.eigenvalues[0]);
            assert_all_close(&values(&matrix, Which::Largest(20), scale), &known.eigenvalues[..20], 1e-13);
            assert_close(power_value(&matrix, scale), top, 1e-13);
            assert_close(golub_kahan(&matrix, &iteration(1e-12, 0)).unwrap().value / scale, top, 1e-13);
            let density = spectral_density(&matrix, &DensityOptions::default()).unwrap();
            assert_close(density.pooled().integrate(|_| 1.0), 1.0, 1e-13);
        }
    }
}

#[test]
fn repeated_eigenvalues_are_counted_without_a_breakdown() {
    let known = rotated(200, |i| if i < 3 { 5.0 } else { 4.0 - i as f64 / 100.0 });
    assert_all_close(&values(&known.matrix, Which::Largest(4), 1.0), &[5.0, 5.0, 5.0, 3.97], 1e-12);
}

#[test]
fn a_converged_eigenvalue_has_no_ghosts() {
    for scale in SCALES {
        let half = uniform_matrix(101, 101, 1) * scale;
        // One more dimension than steps keeps the density on the Lanczos path.
        let larger = &half + half.transpose();
        let options = DensityOptions { steps: 100, probes: 1, ..DensityOptions::default() };
        let nodes = spectral_density(&larger, &options).unwrap().pooled().nodes;
        assert_eq!((nodes.len(), nodes.iter().filter(|&&node| node > 50.0 * scale).count()), (100, 1));

        let matrix = larger.view((0, 0), (100, 100)).into_owned();
        let options = IterationOptions { max_products: 100, basis_size: Some(100), ..iteration(0.0, 0) };
        let top = lanczos(&matrix, Which::Largest(2), &options).unwrap().values();
        assert_all_close(&top, &dense_eigenvalues(&matrix)[..2], 1e-11 * scale);
    }
}

#[test]
fn negative_and_zero_traces_neither_stop_early_nor_loop() {
    let small = rotated(3, |i| [-3.0, 1.0, 1.0][i]).matrix;
    let negative = rotated(300, |i| [-3.0, 1.0, 1.0][i % 3]).matrix;
    let zero = rotated(300, |i| [-2.0, 1.0, 1.0][i % 3]).matrix;
    let options = SamplingOptions { max_products: 250, ..SamplingOptions::with_relative_error(0.05) };
    for (scale, (_, estimator)) in
        SCALES.into_iter().flat_map(|scale| TRACE_ESTIMATORS.map(|each| (scale, each)))
    {
        assert_close(estimator(&(&small * scale), &options).unwrap().value, -scale, 1e-14 * scale);

        let found = estimator(&(&negative * scale), &options).unwrap();
        assert_eq!(found.stop, Stop::Converged);
        assert!(found.products >= 30 && found.std_error <= 0.05 * found.value.abs());
        assert_close(found.value, -100.0 * scale, 4.0 * found.std_error);

        let found = estimator(&(&zero * scale), &options).unwrap();
        assert_eq!((found.stop, found.products), (Stop::Budget, 250));
        assert_close(found.value, 0.0, 4.0 * found.std_error);

        let found = estimator(&(&zero * scale), &SamplingOptions::default()).unwrap();
        assert_eq!(found.stop, Stop::Exact);
        assert_close(found.value, 0.0, 1e-12 * scale);
    }
}

#[test]
fn a_low_rank_trace_is_exact() {
    let known = rotated(500, |i| [3.0, -2.0, 0.5].get(i).map_or(0.0, |&value| value));
    for scale in SCALES.into_iter().chain([0.0]) {
        let matrix = &known.matrix * scale;
        for seed in 0..10 {
            let options = SamplingOptions { seed, ..SamplingOptions::fixed(40) };
            for found in [xtrace(&matrix, &options).unwrap(), hutch_plus_plus(&matrix, &options).unwrap()] {
                assert_close(found.value, 1.5 * scale, 1e-12 * scale);
                assert_eq!(found.stop, Stop::Exact);
            }
        }
    }
}

#[test]
fn more_probes_or_steps_than_the_dimension_give_the_exact_answer() {
    for (dimension, scale) in
        [1, 2, 7].into_iter().flat_map(|dimension| SCALES.map(|scale| (dimension, scale)))
    {
        let known = rotated(dimension, |i| (i + 2) as f64 * scale);
        let (matrix, close) = (&known.matrix, 1e-13 * scale);
        let (steps, probes) = (iteration(0.0, 0), SamplingOptions::fixed(100));
        for (_, estimator) in TRACE_ESTIMATORS {
            let found = estimator(matrix, &probes).unwrap();
            assert_eq!((found.stop, found.products, found.std_error), (Stop::Exact, dimension, 0.0));
            assert_close(found.value, known.trace(), close);
        }
        assert_eq!(diagonal(matrix, &probes).unwrap().values, matrix.diagonal().as_slice());
        assert_all_close(
            &lanczos(matrix, Which::Largest(50), &steps).unwrap().values(),
            &known.eigenvalues,
            close,
        );
        let ends = spectrum_ends(matrix, &steps).unwrap();
        assert_eq!((ends.stop, ends.products), (Stop::Exact, dimension));
        assert_all_close(&[ends.largest.value, ends.smallest.value], &[known.norm(), 2.0 * scale], close);
        assert_close(golub_kahan(matrix, &steps).unwrap().value, known.norm(), close);
        let density = spectral_density(matrix, &DensityOptions::default()).unwrap();
        assert_close(density.pooled().integrate(|node| node) * dimension as f64, known.trace(), close);
        let ones = Host::repeat(dimension, 1.0);
        assert_close(
            (matrix * conjugate_gradients(matrix, &ones, &steps).unwrap().vector - ones).norm(),
            0.0,
            1e-13,
        );
    }
}

#[test]
fn a_small_budget_is_reported() {
    for scale in SCALES {
        let matrix = &rotated(100, |i| (i + 1) as f64 * scale).matrix;
        let steps = IterationOptions { max_products: 4, ..IterationOptions::default() };
        let probes = SamplingOptions { max_products: 4, ..SamplingOptions::default() };
        let mut stops = vec![
            lanczos(matrix, Which::Largest(1), &steps).unwrap().stop,
            lanczos(matrix, Which::Smallest(10), &steps).unwrap().stop,
            spectrum_ends(matrix, &steps).unwrap().stop,
            smallest_nonzero(matrix, 1e-6, &steps).unwrap().stop,
            power_method(matrix, &steps).unwrap().stop,
            golub_kahan(matrix, &steps).unwrap().stop,
            power_singular_value(matrix, &steps).unwrap().stop,
            conjugate_gradients(matrix, &Host::repeat(100, 1.0), &steps).unwrap().stop,
            diagonal(matrix, &probes).unwrap().stop,
        ];
        stops.extend(TRACE_ESTIMATORS.map(|(_, estimator)| estimator(matrix, &probes).unwrap().stop));
        assert_eq!(stops, [Stop::Budget; 13]);
        assert!(!Stop::Budget.is_converged());
    }
}
