//! Eigenvalues: right values, honest residuals.

use lip_estimators::nalgebra::DMatrix;
use lip_estimators::strategies::{positive_spectrum, spectrum, symmetric};
use lip_estimators::*;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn lanczos_matches_the_dense_answer(known in symmetric(spectrum(1..90)), count in 1..5usize, seed: u64) {
        let descending = dense_eigenvalues(&known.matrix);
        let ascending: Vec<f64> = descending.iter().rev().copied().collect();
        let mut magnitudes: Vec<f64> = descending.iter().map(|value| value.abs()).collect();
        magnitudes.sort_by(|a, b| b.total_cmp(a));
        for (which, expected) in [
            (Which::Largest(count), descending),
            (Which::Smallest(count), ascending),
            (Which::LargestMagnitude(count), magnitudes),
        ] {
            let found = lanczos(&known.matrix, which, &iteration(1e-9, seed))?;
            prop_assert!(found.stop.is_converged());
            let mut values = found.values();
            if matches!(which, Which::LargestMagnitude(_)) {
                values.iter_mut().for_each(|value| *value = value.abs());
            }
            assert_all_close(&values, &expected[..count.min(expected.len())], 1e-9 * known.norm());
            for (i, pair) in found.pairs.iter().enumerate() {
                assert_honest(&known, pair);
                for other in &found.pairs[..i] {
                    assert_close(pair.vector.as_ref().unwrap().dot(other.vector.as_ref().unwrap()), 0.0, 1e-12);
                }
            }
        }
    }

    #[test]
    fn both_ends_converge_in_a_small_basis(known in symmetric(spectrum(1..90)), basis in 8..20usize, seed: u64) {
        let options = IterationOptions { basis_size: Some(basis), ..iteration(1e-5, seed) };
        let ends = spectrum_ends(&known.matrix, &options)?;
        prop_assert!(ends.stop.is_converged());
        assert_close(ends.largest.value, known.eigenvalues[0], 1e-5 * known.norm());
        assert_close(ends.smallest.value, *known.eigenvalues.last().unwrap(), 1e-5 * known.norm());
        assert_honest(&known, &ends.largest);
        assert_honest(&known, &ends.smallest);
    }

    #[test]
    fn single_precision_reaches_its_rounding_level(known in symmetric(spectrum(1..90)), seed: u64) {
        let ends = spectrum_ends(&known.matrix.clone().cast::<f32>(), &iteration(0.0, seed))?;
        prop_assert!(matches!(ends.stop, Stop::RoundingLimit | Stop::Exact));
        prop_assert!(ends.largest.residual <= 2e-6 * known.norm());
        assert_close(ends.largest.value, known.eigenvalues[0], ends.largest.residual);
    }

    #[test]
    fn residuals_hold_at_any_budget(known in symmetric(spectrum(1..60)), budget in 1..40usize, seed: u64) {
        let options = IterationOptions { max_products: budget, basis_size: Some(8), ..iteration(1e-9, seed) };
        let power = power_method(&known.matrix, &options)?;
        let top = lanczos(&known.matrix, Which::Largest(2), &options)?;
        prop_assert!(power.products <= budget && top.products <= budget);
        top.pairs.iter().chain([&power.pair]).for_each(|pair| assert_honest(&known, pair));
    }

    #[test]
    fn the_power_method_keeps_the_sign(mut values in spectrum(2..40), negative: bool, seed: u64) {
        let top = values.iter().fold(0.0, |top, value| value.abs().max(top)) * if negative { -1.1 } else { 1.1 };
        values[0] = top;
        let found = power_method(&strategies::KnownSymmetric::new(values, seed).matrix, &iteration(1e-8, seed))?;
        prop_assert_eq!(found.stop, Stop::Converged);
        assert_close(found.pair.value, top, 1e-8 * top.abs());
    }

    #[test]
    fn the_smallest_nonzero_is_found_above_a_gap(mut values in positive_spectrum(1..50, 100.0), zeros in 0..40usize) {
        let smallest = values.iter().copied().fold(f64::INFINITY, f64::min);
        values.extend(vec![0.0; zeros]);
        let known = strategies::KnownSymmetric::new(values, 3);
        let pair = smallest_nonzero(&known.matrix, 1e-6, &iteration(1e-6, 0))?.resolved.unwrap();
        assert_close(pair.value, smallest, 1e-6 * smallest);
        assert_honest(&known, &pair);
    }
}

#[test]
fn the_smallest_nonzero_is_unresolved_without_a_gap() {
    let options = IterationOptions::default();
    let crowded =
        smallest_nonzero(diagonal_operator(400, |i| 0.9f64.powi(i as i32)), 1e-6, &options).unwrap();
    assert_eq!((crowded.resolved, crowded.stop), (None, Stop::Budget));
    let exhausted =
        smallest_nonzero(diagonal_operator(20, |i| 0.5f64.powi(i as i32)), 1e-3, &options).unwrap();
    assert_eq!((exhausted.resolved, exhausted.stop), (None, Stop::Exact));
    for value in [0.0, -1.0] {
        assert_eq!(smallest_nonzero(diagonal_operator(5, |_| value), 1e-6, &options).unwrap().resolved, None);
    }
}

#[test]
fn the_smallest_nonzero_passes_over_negative_eigenvalues() {
    let entry = |i| if i < 5 { -(i as f64) / 10.0 } else { 0.2 + (i - 5) as f64 / 500.0 };
    let found = smallest_nonzero(diagonal_operator(500, entry), 1e-4, &IterationOptions::default()).unwrap();
    assert_close(found.resolved.unwrap().value, 0.2, 2e-5);
}

#[test]
fn an_end_at_zero_converges_where_eigenvalues_crowd_it() {
    let operator = diagonal_operator(20_000, |i| if i < 2000 { (i as f64 + 1.0).powi(-2) } else { 0.0 });
    let ends = spectrum_ends(operator, &IterationOptions::with_tolerance(1e-3)).unwrap();
    assert_eq!(ends.stop, Stop::Converged);
    assert_all_close(&[ends.largest.value, ends.smallest.value], &[1.0, 0.0], 1e-3);
}

/// The start is an eigenvector of the cluster to within the tolerance, so residuals alone would stop there.
#[test]
fn one_eigenvalue_does_not_hide_behind_a_large_cluster() {
    for seed in 0..5 {
        let options = iteration(1e-2, seed);
        let spike = || diagonal_operator(50_000, |i| if i == 0 { 2.0 } else { 1.0 });
        assert_close(lanczos(spike(), Which::Largest(1), &options).unwrap().values()[0], 2.0, 2e-2);
        assert_all_close(&lanczos(spike(), Which::Largest(2), &options).unwrap().values(), &[2.0, 1.0], 2e-2);
        assert_close(power_method(spike(), &options).unwrap().pair.value, 2.0, 2e-2);
        let saddle =
            diagonal_operator(50_000, |i| [1.0, -0.2].get(i).map_or(1e-8 * i as f64, |&value| value));
        assert_close(spectrum_ends(saddle, &options).unwrap().smallest.value, -0.2, 1e-2);
    }
}

#[test]
fn lockstep_gives_each_problem_its_own_result() {
    let gram =
        |i: usize| rotated(100, |j| i as f64 * (0.5 + 0.025 * i as f64).powi(j as i32)).matrix.cast::<f32>();
    let grams: Vec<_> = (0..16).map(gram).collect();
    let multiply = |gram: &DMatrix<f32>, vector: &Host| (gram * vector.clone().cast::<f32>()).cast::<f64>();
    let space = Space::host(100).with_epsilon(f32::EPSILON.into());
    let options = iteration(1e-4, 5);
    for method in [Method::Lanczos, Method::Power] {
        let mut passes = 0;
        let together = largest_in_lockstep(16, &space, method, &options, |vectors: &[Host]| {
            passes += 1;
            Ok(grams.iter().zip(vectors).map(|(gram, vector)| multiply(gram, vector)).collect())
        })
        .unwrap();
        assert_eq!(together.len(), 16);
        assert_eq!(Some(passes), together.iter().map(|top| top.products).max());
        for (i, (top, gram)) in together.iter().zip(&grams).enumerate() {
            assert!(top.stop.is_converged());
            assert_close(top.pair.value, i as f64, top.pair.residual);
            let operator = from_fn(space.clone(), |block: &[Host]| Ok(vec![multiply(gram, &block[0])]));
            let alone = match method {
                Method::Lanczos => lanczos(operator, Which::Largest(1), &options).unwrap().pairs.remove(0),
                Method::Power => power_method(operator, &options).unwrap().pair,
            };
            assert_eq!(top.pair, alone);
        }
    }
    assert_eq!(
        largest_in_lockstep(0, &space, Method::Lanczos, &options, |_| Err("unused".into())).unwrap(),
        []
    );
}

/// Being off by k tolerances takes a start k times closer than usual to orthogonal to the eigenvector.
#[test]
fn only_an_unlucky_start_misses_the_largest_eigenvalue() {
    let (strategy, mut runner) = (spectrum(1..90), TestRunner::new(seeded(1)));
    let mut misses = Vec::new();
    for seed in 0..10_000 {
        let mut values = strategy.new_tree(&mut runner).unwrap().current();
        values.sort_by(|a, b| b.total_cmp(a));
        let (dimension, mut overlap) = (values.len(), None);
        let mut inner = diagonal_operator(dimension, |i| values[i]);
        let operator = from_fn(inner.space(), |block: &[Host]| {
            overlap.get_or_insert(block[0][0].abs() * (dimension as f64).sqrt());
            inner.apply(block)
        });
        let options = IterationOptions { basis_size: Some(8), ..iteration(1e-4, seed) };
        let found = lanczos(operator, Which::Largest(1), &options).unwrap().values()[0];
        let tolerances = (values[0] - found) / (1e-4 * values[0].max(-values[dimension - 1]));
        if tolerances > 1.0 {
            assert!(overlap.unwrap() * tolerances <= 1.0);
            misses.push(tolerances);
        }
    }
    let far = misses.iter().filter(|&&tolerances| tolerances > 10.0).count();
    println!("of 10000 runs, {} are off by more than the tolerance, {far} by ten times it", misses.len());
    assert!(misses.len() < 100);
}
