//! Options and results survive JSON.

use std::fmt::Debug;

use lip_estimators::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::*;

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(serde_json::from_str::<T>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
}

#[test]
fn options_and_results_round_trip() {
    let matrix = &rotated(80, |i| i as f64).matrix;
    let (steps, probes, nodes) =
        (IterationOptions::default(), SamplingOptions::fixed(9), DensityOptions::default());
    round_trip((steps, probes, nodes, Which::Smallest(2), Method::Power, RunningMean::default()));
    round_trip((lanczos(matrix, Which::Largest(2), &steps).unwrap(), spectrum_ends(matrix, &steps).unwrap()));
    round_trip((power_method(matrix, &steps).unwrap(), smallest_nonzero(matrix, 1e-6, &steps).unwrap()));
    round_trip((golub_kahan(matrix, &steps).unwrap(), xtrace(matrix, &probes).unwrap()));
    let density = spectral_density(matrix, &nodes).unwrap();
    round_trip((diagonal(matrix, &probes).unwrap(), density.curve(5, 1.0).unwrap(), density));
}

#[test]
fn missing_options_take_their_default_and_unknown_ones_are_refused() {
    let parse = serde_json::from_str::<IterationOptions>;
    assert_eq!(parse(r#"{"tolerance": 0.5}"#).unwrap(), IterationOptions::with_tolerance(0.5));
    assert!(parse(r#"{"tolerence": 0.5}"#).is_err());
}
