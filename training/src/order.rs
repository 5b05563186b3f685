//! Seeded orders and subsets of samples.

use lip_autodiff::random::{self, Stream};
use rand::seq::SliceRandom;

use crate::{Error, Result};

/// The order in which an epoch takes `count` samples or batches.
pub fn epoch_order(count: usize, seed: u64, epoch: usize) -> Vec<usize> {
    permutation(count, random::stream(seed, "batch order", epoch as u64))
}

pub(crate) fn shuffled(count: usize, seed: u64, purpose: &str) -> Vec<usize> {
    permutation(count, random::stream(seed, purpose, 0))
}

/// `count` of the indices below `all`, in order. Smaller draws lie within larger ones.
pub(crate) fn subset(all: usize, count: usize) -> Result<Vec<usize>> {
    let range = format!("from 1 to {all}");
    Error::require((1..=all).contains(&count), "the training set's size", count as f64, &range)?;
    let mut kept = shuffled(all, 0, "training subset");
    kept.truncate(count);
    kept.sort_unstable();
    Ok(kept)
}

fn permutation(count: usize, mut stream: Stream) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    order.shuffle(&mut stream);
    order
}
