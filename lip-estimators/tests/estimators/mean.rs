//! The running mean and its interval.

use std::assert_matches;

use lip_estimators::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn merged_streams_match_the_two_pass_formulas(first in vec(0.0..1.0, 0..30), second in vec(0.0..1.0, 2..30)) {
        // The offset would cost a sum of squares twelve digits.
        let mut running: RunningMean = first.iter().map(|x| x + 1e6).collect();
        running.merge(&second.iter().map(|x| x + 1e6).collect());
        let all = Host::from_vec([first, second].concat());
        prop_assert_eq!(running.count(), all.len());
        assert_close(running.mean().unwrap(), all.mean() + 1e6, 1e-8);
        assert_close(running.std_error().unwrap(), (all.variance() / (all.len() - 1) as f64).sqrt(), 1e-8);
    }
}

#[test]
fn the_interval_uses_the_quantiles_of_student() {
    let tabulated = [(2, 12.706205), (3, 4.302653), (30, 2.045230), (10_001, 1.960201), (10_002, 1.960201)];
    for (count, quantile) in tabulated.into_iter().chain([(10_000_000, 1.959964)]) {
        let running: RunningMean = (0..count).map(|i| f64::from(i % 2)).collect();
        let Interval { lower, upper } = running.interval(0.95).unwrap();
        assert_close((upper - lower) / (2.0 * running.std_error().unwrap()), quantile, 1e-6);
    }
}

#[test]
fn too_few_or_bad_samples_have_no_interval() {
    assert_eq!(RunningMean::default().mean(), None);
    let one = RunningMean::from_iter([3.0]);
    assert_eq!((one.mean(), one.std_error()), (Some(3.0), None));
    assert_matches!(one.interval(0.95), Err(Error::InvalidArgument { value: 1.0, .. }));
    assert_matches!(RunningMean::from_iter([1.0, f64::NAN]).interval(0.95), Err(Error::NotFinite { .. }));
}
