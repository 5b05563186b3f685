//! Faulty operators and bad options give errors that say so, from every estimator.

use std::assert_matches;
use std::error::Error as _;
use std::io;

use lip_estimators::nalgebra::DMatrix;
use lip_estimators::*;

use crate::support::*;

fn errors_of(mut operator: impl SymmetricOperator<Vector = Host>) -> Vec<Error> {
    let (steps, probes, space) = (iteration(1e-8, 0), SamplingOptions::fixed(20), operator.space());
    let ramp = Host::from_fn(space.dimension, |i, _| i as f64);
    vec![
        lanczos(&mut operator, Which::Largest(3), &steps).unwrap_err(),
        spectrum_ends(&mut operator, &steps).unwrap_err(),
        smallest_nonzero(&mut operator, 1e-6, &steps).unwrap_err(),
        power_method(&mut operator, &steps).unwrap_err(),
        largest_in_lockstep(1, &space, Method::Lanczos, &steps, |block| operator.apply(block)).unwrap_err(),
        hutchinson(&mut operator, &probes).unwrap_err(),
        hutch_plus_plus(&mut operator, &probes).unwrap_err(),
        xtrace(&mut operator, &probes).unwrap_err(),
        exact_trace(&mut operator).unwrap_err(),
        diagonal(&mut operator, &probes).unwrap_err(),
        spectral_density(&mut operator, &DensityOptions { steps: 10, ..Default::default() }).unwrap_err(),
        conjugate_gradients(&mut operator, &ramp, &steps).unwrap_err(),
    ]
}

#[track_caller]
fn assert_all_say(errors: Vec<Error>, phrase: &str) {
    for error in errors {
        assert!(error.to_string().contains(phrase), "{error}");
    }
}

#[test]
fn nan_and_infinity_are_errors() {
    for bad in [f64::NAN, f64::INFINITY] {
        let mut matrix = DMatrix::identity(50, 50);
        matrix[(20, 20)] = bad;
        let mut errors = errors_of(&matrix);
        errors.push(golub_kahan(&matrix, &IterationOptions::default()).unwrap_err());
        let right_side = matrix.diagonal();
        errors.push(conjugate_gradients(&matrix, &right_side, &IterationOptions::default()).unwrap_err());
        assert_all_say(errors, "not a finite number");
    }
}

#[test]
fn the_error_of_an_operator_is_kept_as_the_source() {
    let fail = |_: &[Host]| Err(io::Error::from(io::ErrorKind::OutOfMemory).into());
    let mut errors = errors_of(from_fn(Space::host(50), fail));
    let rectangular = rectangular_from_fns(Space::host(5), Space::host(9), fail, fail);
    errors.push(golub_kahan(rectangular, &IterationOptions::default()).unwrap_err());
    for error in errors {
        assert_matches!(error, Error::Operator(_));
        assert_eq!(
            error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(),
            io::ErrorKind::OutOfMemory
        );
    }
}

#[test]
fn asymmetry_is_an_error_at_any_scale() {
    for scale in [1.0, 1e-8, 1e8] {
        assert_all_say(errors_of(&(uniform_matrix(50, 50, 0) * scale)), "not symmetric");
        let mut one_entry_off = rotated(50, |i| (i + 1) as f64 * scale).matrix;
        one_entry_off[(3, 40)] += 0.1 * scale;
        assert_all_say(errors_of(&one_entry_off), "not symmetric");
    }
}

#[test]
fn a_wrong_transpose_is_an_error() {
    let (matrix, other) = (uniform_matrix(9, 5, 0), uniform_matrix(9, 5, 1));
    let (forward, backward) =
        (|block: &[Host]| (&matrix).forward(block), |block: &[Host]| (&other).backward(block));
    let mut operator = rectangular_from_fns(Space::host(5), Space::host(9), forward, backward);
    let options = IterationOptions::default();
    assert_matches!(golub_kahan(&mut operator, &options), Err(Error::WrongTranspose { .. }));
    assert_matches!(power_singular_value(&mut operator, &options), Err(Error::WrongTranspose { .. }));
}

#[test]
fn wrong_sizes_are_errors() {
    assert_all_say(
        errors_of(&uniform_matrix(49, 50, 0)),
        "the dimension of a product is 49, but should be 50",
    );
    assert_all_say(
        errors_of(from_fn(Space::host(50), |_: &[Host]| Ok(vec![]))),
        "the number of products is 0",
    );
    assert_all_say(errors_of(&DMatrix::<f64>::zeros(0, 0)), "the dimension is 0");
    let (small, large) = (DMatrix::<f64>::identity(2, 2), DMatrix::identity(3, 3));
    let source = exact_trace(Sum(&small, &large)).unwrap_err().source().unwrap().to_string();
    assert_eq!(source, "the dimension of the second term is 3, but should be 2");
    let error = conjugate_gradients(&small, &Host::zeros(3), &IterationOptions::default()).unwrap_err();
    assert_matches!(error, Error::SizeMismatch { expected: 2, found: 3, .. });
    assert!((&small).apply(&[Host::zeros(3)]).is_err());
}

#[test]
fn bad_options_are_named_with_their_value() {
    let matrix = &DMatrix::<f64>::identity(50, 50);
    let (steps, probes) = (IterationOptions::default(), SamplingOptions::default());
    let density = |options| spectral_density(matrix, &options);
    let cases = [
        (power_method(matrix, &IterationOptions::with_tolerance(-1.0)).err(), "tolerance is -1"),
        (spectrum_ends(matrix, &IterationOptions::with_tolerance(f64::NAN)).err(), "tolerance is NaN"),
        (spectrum_ends(matrix, &IterationOptions { basis_size: Some(3), ..steps }).err(), "basis_size is 3"),
        (golub_kahan(matrix, &IterationOptions { max_products: 1, ..steps }).err(), "max_products is 1"),
        (lanczos(matrix, Which::Largest(0), &steps).err(), "the number of eigenvalues is 0"),
        (smallest_nonzero(matrix, 2.0, &steps).err(), "threshold is 2"),
        (hutchinson(matrix, &SamplingOptions::fixed(1)).err(), "max_products is 1"),
        (xtrace(matrix, &SamplingOptions::with_relative_error(0.0)).err(), "relative_error is 0"),
        (hutchinson(matrix, &SamplingOptions { confidence: 95.0, ..probes }).err(), "confidence is 95"),
        (diagonal(matrix, &SamplingOptions { block_size: 0, ..probes }).err(), "block_size is 0"),
        (density(DensityOptions { steps: 0, ..Default::default() }).err(), "steps is 0"),
        (density(DensityOptions::default()).unwrap().curve(10, 0.0).err(), "bandwidth is 0"),
    ];
    for (error, start) in cases {
        assert!(error.unwrap().to_string().starts_with(start), "{start}");
    }
}
