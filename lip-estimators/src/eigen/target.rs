//! Which Ritz values a Lanczos run is after.

use serde::{Deserialize, Serialize};

use crate::dense::ascending_by;
use crate::error::{Result, require_at_least, require_fraction};

/// Which eigenvalues to find, and how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    /// The algebraically largest.
    Largest(usize),
    /// The algebraically smallest.
    Smallest(usize),
    /// Those of largest absolute value.
    LargestMagnitude(usize),
}

impl Which {
    fn count(self) -> usize {
        let (Self::Largest(count) | Self::Smallest(count) | Self::LargestMagnitude(count)) = self;
        count
    }
}

/// The smallest non-zero eigenvalue must be this many times the next one down.
const GAP: f64 = 10.0;

#[derive(Clone, Copy)]
pub(super) enum Target {
    Extreme(Which),
    /// The largest, then the smallest.
    BothEnds,
    /// The smallest above `threshold` times the spectral radius.
    AboveGap {
        threshold: f64,
    },
}

/// What a target makes of the current Ritz values.
pub(super) struct Selection {
    /// Every index, the one most worth keeping first.
    pub ranking: Vec<usize>,
    /// The indices of the answer.
    pub answer: Vec<usize>,
    /// What the tolerance is relative to.
    pub scale: f64,
}

impl Target {
    pub fn validate(self) -> Result<()> {
        match self {
            Self::Extreme(which) => require_at_least("the number of eigenvalues", which.count(), 1),
            Self::BothEnds => Ok(()),
            Self::AboveGap { threshold } => require_fraction("threshold", threshold),
        }
    }

    /// The number of starting vectors: the highest multiplicity that matters.
    pub fn block(self) -> usize {
        match self {
            Self::Extreme(which) => which.count(),
            Self::BothEnds | Self::AboveGap { .. } => 1,
        }
    }

    /// The fewest Ritz vectors that a restart must keep.
    pub fn kept(self) -> usize {
        match self {
            Self::Extreme(which) => which.count(),
            Self::BothEnds | Self::AboveGap { .. } => 2,
        }
    }

    /// Chooses among ascending Ritz `values`, where those below `rounding` may be zeros.
    pub fn select(self, values: &[f64], radius: f64, rounding: f64) -> Selection {
        let last = values.len() - 1;
        match self {
            Self::Extreme(which) => {
                let ranking = ascending_by(values, |value| match which {
                    Which::Largest(_) => -value,
                    Which::Smallest(_) => value,
                    Which::LargestMagnitude(_) => -value.abs(),
                });
                let answer = ranking.iter().copied().take(which.count()).collect();
                Selection { ranking, answer, scale: radius }
            }
            Self::BothEnds => {
                let ranking = (0..=last).map(|i| if i % 2 == 0 { last - i / 2 } else { i / 2 }).collect();
                Selection { ranking, answer: vec![last, 0], scale: radius }
            }
            Self::AboveGap { threshold } => {
                let cut = rounding.max(threshold * radius);
                let first = values.partition_point(|&value| value <= cut);
                let mut ranking: Vec<usize> = (0..=last).collect();
                ranking.sort_by_key(|&index| index.abs_diff(first));
                let set_apart =
                    first <= last && values[..first].iter().all(|below| below * GAP < values[first]);
                let answer = Vec::from_iter(set_apart.then_some(first));
                Selection { ranking, answer, scale: values[first.min(last)] }
            }
        }
    }

    /// The places where an unseen eigenvalue would put the answer off by more than `slack`.
    /// One further out, or between two such places, shows itself sooner.
    pub fn frontiers(self, values: &[f64], answer: usize, radius: f64, slack: f64) -> Vec<f64> {
        let (lowest, highest, found) = (values[0], values[values.len() - 1], values[answer]);
        match self {
            Self::Extreme(Which::Largest(_)) => vec![highest + slack],
            Self::Extreme(Which::Smallest(_)) => vec![lowest - slack],
            Self::Extreme(Which::LargestMagnitude(_)) => vec![found.abs() + slack, -found.abs() - slack],
            Self::BothEnds => vec![highest + slack, lowest - slack],
            Self::AboveGap { threshold } => {
                let below = if answer > 0 { values[answer - 1] } else { f64::NEG_INFINITY };
                let cut = (threshold * radius).max(below + slack);
                vec![found - slack, cut.min(found / GAP)]
            }
        }
    }
}
