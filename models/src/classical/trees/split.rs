//! Finding the split of a node that lowers the squared error most.

use faer::MatRef;
use lip_autodiff::random::Stream;
use rand::RngExt;
use rayon::prelude::*;

use crate::Result;
use crate::classical::checks;

/// A training set with each feature ranked, which any number of trees share.
#[derive(Clone, Debug)]
pub struct TreeData {
    features: Vec<Feature>,
    pub(super) targets: Targets,
}

#[derive(Clone, Debug)]
struct Feature {
    /// The distinct values, rising.
    levels: Vec<f64>,
    /// Each sample's place among them.
    ranks: Vec<u32>,
}

/// Each sample's outputs in turn.
#[derive(Clone, Debug)]
pub(super) struct Targets {
    pub values: Vec<f64>,
    pub outputs: usize,
}

/// Samples go left if their feature is at most the threshold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    pub feature: usize,
    pub threshold: f64,
    /// The fall in the summed squared error.
    pub gain: f64,
}

/// The search of one tree, with its random stream and its buffers.
pub(super) struct Search<'a> {
    data: &'a TreeData,
    targets: &'a Targets,
    features_per_split: usize,
    stream: Stream,
    shuffled: Vec<usize>,
    /// A rank in the high half, and a sample in the low half.
    keys: Vec<u64>,
}

impl TreeData {
    /// Ranks the inputs. Both matrices have a row for each sample.
    pub fn new(inputs: MatRef<f64>, targets: MatRef<f64>) -> Result<Self> {
        checks::training_set(inputs, targets)?;
        checks::require(u32::try_from(inputs.nrows()).is_ok(), "the number of samples", "below 2³²")?;
        let rank = |column: usize| {
            let mut levels: Vec<f64> = inputs.col(column).iter().copied().collect();
            levels.sort_unstable_by(f64::total_cmp);
            levels.dedup();
            levels.shrink_to_fit();
            let ranks =
                inputs.col(column).iter().map(|value| levels.partition_point(|level| level < value) as u32);
            Feature { ranks: ranks.collect(), levels }
        };
        let values = targets.row_iter().flat_map(|row| row.iter().copied()).collect();
        Ok(Self {
            features: (0..inputs.ncols()).into_par_iter().map(rank).collect(),
            targets: Targets { values, outputs: targets.ncols() },
        })
    }

    pub(super) fn samples(&self) -> usize {
        self.targets.values.len() / self.targets.outputs
    }

    pub(super) fn dimension(&self) -> usize {
        self.features.len()
    }

    pub(super) fn input(&self, sample: usize, feature: usize) -> f64 {
        let Feature { levels, ranks } = &self.features[feature];
        levels[ranks[sample] as usize]
    }
}

impl Targets {
    fn of(&self, sample: u32) -> &[f64] {
        &self.values[sample as usize * self.outputs..][..self.outputs]
    }

    fn add_to(&self, sums: &mut [f64], sample: u32) {
        sums.iter_mut().zip(self.of(sample)).for_each(|(sum, value)| *sum += value);
    }

    pub fn mean(&self, samples: &[u32]) -> Vec<f64> {
        let mut sums = vec![0.0; self.outputs];
        samples.iter().for_each(|&sample| self.add_to(&mut sums, sample));
        sums.into_iter().map(|sum| sum / samples.len() as f64).collect()
    }
}

impl<'a> Search<'a> {
    pub fn new(data: &'a TreeData, targets: &'a Targets, features_per_split: usize, stream: Stream) -> Self {
        let shuffled = (0..data.dimension()).collect();
        Self { data, targets, features_per_split, stream, shuffled, keys: Vec::new() }
    }

    /// The best split on randomly drawn features. More are drawn while all have been constant, and a split
    /// without gain counts, so this is `None` only if the targets or the inputs are all equal.
    pub fn best(&mut self, samples: &[u32], mean: &[f64]) -> Option<Split> {
        if samples.iter().all(|&sample| self.targets.of(sample) == self.targets.of(samples[0])) {
            return None;
        }
        let mut best: Option<Split> = None;
        for drawn in 0..self.shuffled.len() {
            if drawn >= self.features_per_split && best.is_some() {
                break;
            }
            let pick = self.stream.random_range(drawn..self.shuffled.len());
            self.shuffled.swap(drawn, pick);
            let split = self.best_on(self.shuffled[drawn], samples, mean);
            best = split.filter(|split| best.is_none_or(|best| split.gain > best.gain)).or(best);
        }
        best
    }

    fn best_on(&mut self, feature: usize, samples: &[u32], mean: &[f64]) -> Option<Split> {
        let Feature { levels, ranks } = &self.data.features[feature];
        // The lowest level, which in images is most samples, always goes left: it needs no sorting or summing.
        self.keys.resize(samples.len(), 0);
        let mut raised = 0;
        for &sample in samples {
            let rank = ranks[sample as usize];
            self.keys[raised] = u64::from(rank) << 32 | u64::from(sample);
            raised += usize::from(rank > 0);
        }
        let keys = &mut self.keys[..raised];
        keys.sort_unstable();

        let count = samples.len() as f64;
        let (mut sums, mut best) = (vec![0.0; mean.len()], None::<Split>);
        for index in (usize::from(raised == samples.len())..raised).rev() {
            self.targets.add_to(&mut sums, keys[index] as u32);
            let (below, rank) =
                (index.checked_sub(1).map_or(0, |index| keys[index] >> 32), keys[index] >> 32);
            if below == rank {
                continue;
            }
            // With r of the m samples on the right, the gain is ‖Σ_right (y − ȳ)‖²·m/(r(m − r)).
            let right = (raised - index) as f64;
            let excess: f64 = sums.iter().zip(mean).map(|(sum, mean)| (sum - right * mean).powi(2)).sum();
            let gain = excess * count / (right * (count - right));
            if best.is_none_or(|best| gain >= best.gain) {
                let (low, high) = (levels[below as usize], levels[rank as usize]);
                // The midpoint of neighbouring floats may round up to the higher one.
                let threshold = Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low);
                best = Some(Split { feature, threshold, gain });
            }
        }
        best
    }
}
