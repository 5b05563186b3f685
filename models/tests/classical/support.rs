use lip_models::autodiff::random;
use lip_models::classical::Mat;
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;
use rand_distr::StandardNormal;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Standard normal entries. Each `name` gives another matrix.
pub fn normal(rows: usize, columns: usize, seed: u64, name: &str) -> Mat<f64> {
    let mut stream = random::stream(seed, name, 0);
    Mat::from_fn(rows, columns, |_, _| stream.sample(StandardNormal))
}

pub fn relative_distance(found: &Mat<f64>, expected: &Mat<f64>) -> f64 {
    (found - expected).norm_l2() / expected.norm_l2()
}

#[track_caller]
pub fn assert_near(found: &Mat<f64>, expected: &Mat<f64>, tolerance: f64) {
    let distance = relative_distance(found, expected);
    assert!(distance <= tolerance, "the relative distance is {distance:e}");
}
