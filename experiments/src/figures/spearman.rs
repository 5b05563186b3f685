//! Spearman's rank correlation.

use statrs::statistics::{Data, OrderStatistics, RankTieBreaker, Statistics};

/// `None` for fewer than three pairs, or if a side is constant.
pub fn spearman(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (x, y): (Vec<f64>, Vec<f64>) = pairs.filter(|(x, y)| !x.is_nan() && !y.is_nan()).unzip();
    if x.len() < 3 {
        return None;
    }
    let [x, y] = [x, y].map(|values| Data::new(values).ranks(RankTieBreaker::Average));
    Some((&x).covariance(&y) / ((&x).std_dev() * (&y).std_dev())).filter(|rho| rho.is_finite())
}

#[cfg(test)]
mod tests {
    #[test]
    fn spearman_averages_tied_ranks() {
        // Ranks 1, 2.5, 2.5, 4 against 1, 3, 2, 4 give 4.5 / √(4.5·5).
        let rho = super::spearman([(1.0, 10.0), (2.0, 300.0), (2.0, 20.0), (9.0, 4000.0)].into_iter());
        assert!((rho.unwrap() - 0.9f64.sqrt()).abs() < 1e-12);
        assert_eq!(super::spearman([(1.0, 1.0), (1.0, 2.0), (1.0, 3.0)].into_iter()), None);
    }
}
