//! One tree, grown best-first: its first L − 1 splits are the tree of L leaves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use faer::{Mat, MatRef};
use lip_autodiff::random::{self, Stream};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::split::{Search, Split, Targets, TreeData};
use crate::Result;
use crate::classical::checks;

/// The inputs that one thread takes through the trees at a time, so that they stay in its cache.
const TILE_ROWS: usize = 128;

/// How a tree is grown. By default it tries every feature and grows until it interpolates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeOptions {
    /// The most leaves.
    pub leaves: usize,
    /// How many randomly drawn features each split may choose from.
    pub features_per_split: usize,
    /// Fixes those draws, and so also the choice between equally good features.
    pub seed: u64,
}

impl Default for TreeOptions {
    fn default() -> Self {
        Self { leaves: usize::MAX, features_per_split: usize::MAX, seed: 0 }
    }
}

/// A regression tree. Each leaf predicts the mean of its samples' targets.
#[derive(Clone, Debug)]
pub struct Tree {
    /// In the order in which they were made, so a tree of L leaves is the first 2L − 1.
    nodes: Vec<Node>,
    dimension: usize,
}

#[derive(Clone, Debug)]
struct Node {
    mean: Vec<f64>,
    /// With the index of the left child, which the right one follows.
    split: Option<(Split, usize)>,
}

impl TreeOptions {
    pub(super) fn check(&self) -> Result<()> {
        checks::require(self.leaves > 0, "the number of leaves", "at least 1")?;
        checks::require(self.features_per_split > 0, "the number of features for a split", "at least 1")
    }

    /// The draws of one member of an ensemble. A lone tree is member 0.
    pub(super) fn stream(&self, member: u64) -> Stream {
        random::stream(self.seed, "split features", member)
    }
}

impl Tree {
    /// Always splits the leaf that lowers the squared error most, until the budget is spent or none can be split.
    pub fn grow(data: &TreeData, options: TreeOptions) -> Result<Self> {
        options.check()?;
        Ok(Self::grow_on(data, &data.targets, options, options.stream(0)))
    }

    /// The number of leaves.
    pub fn leaves(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    /// The tree that a budget of `leaves` would have given, and at least the root.
    pub fn pruned(&self, leaves: usize) -> Self {
        let count = 2 * leaves.clamp(1, self.leaves()) - 1;
        let keep = |node: &Node| Node {
            mean: node.mean.clone(),
            split: node.split.filter(|&(_, left)| left < count),
        };
        Self { nodes: self.nodes[..count].iter().map(keep).collect(), dimension: self.dimension }
    }

    /// The outputs, with a row for each input.
    pub fn predict(&self, inputs: MatRef<f64>) -> Result<Mat<f64>> {
        Ok(partial_sums(std::slice::from_ref(self), inputs, &[1], |_| 1.0)?.remove(0))
    }

    pub(super) fn grow_on(data: &TreeData, targets: &Targets, options: TreeOptions, stream: Stream) -> Self {
        let mut search = Search::new(data, targets, options.features_per_split, stream);
        let mut tree = Self { nodes: Vec::new(), dimension: data.dimension() };
        // For each node, its best split and its samples, until the split is made.
        let (mut plans, mut queue) = (Vec::new(), BinaryHeap::new());
        let mut new_leaves = vec![(0..data.samples() as u32).collect::<Vec<_>>()];
        loop {
            let is_full = (tree.nodes.len() + new_leaves.len()).div_ceil(2) >= options.leaves;
            for samples in new_leaves {
                let mean = targets.mean(&samples);
                let split = if is_full { None } else { search.best(&samples, &mean) };
                // Floats that are not negative are ordered as their bits are.
                queue.extend(split.map(|split| (split.gain.to_bits(), Reverse(tree.nodes.len()))));
                plans.push(split.map(|split| (split, samples)));
                tree.nodes.push(Node { mean, split: None });
            }
            let next = queue.pop().and_then(|(_, Reverse(node))| Some((node, plans[node].take()?)));
            let Some((node, (split, samples))) = next.filter(|_| !is_full) else { return tree };
            tree.nodes[node].split = Some((split, tree.nodes.len()));
            let goes_left = |&sample: &u32| data.input(sample as usize, split.feature) <= split.threshold;
            let (left, right) = samples.into_iter().partition(goes_left);
            new_leaves = vec![left, right];
        }
    }

    /// The prediction for the input that has these features.
    pub(super) fn leaf(&self, feature: impl Fn(usize) -> f64) -> &[f64] {
        let mut node = &self.nodes[0];
        while let Some((split, left)) = &node.split {
            node = &self.nodes[left + usize::from(feature(split.feature) > split.threshold)];
        }
        &node.mean
    }
}

/// For each of the rising `counts`, `scale(count)` times the summed outputs of the first `count` trees.
pub(super) fn partial_sums(
    trees: &[Tree],
    inputs: MatRef<f64>,
    counts: &[usize],
    scale: impl Fn(usize) -> f64,
) -> Result<Vec<Mat<f64>>> {
    let most = checks::rising(counts, "the tree counts")?;
    checks::require(most <= trees.len(), "a tree count", "at most the number that were grown")?;
    checks::inputs(inputs, trees[0].dimension)?;
    let outputs = trees[0].nodes[0].mean.len();
    let (mut sums, mut stages) = (vec![0.0; inputs.nrows() * outputs], Vec::new());
    let mut added = 0;
    for &count in counts {
        sums.par_chunks_mut(TILE_ROWS * outputs).enumerate().for_each(|(tile, sums)| {
            for tree in &trees[added..count] {
                for (sample, sums) in (tile * TILE_ROWS..).zip(sums.chunks_exact_mut(outputs)) {
                    let leaf = tree.leaf(|feature| inputs[(sample, feature)]);
                    sums.iter_mut().zip(leaf).for_each(|(sum, value)| *sum += value);
                }
            }
        });
        added = count;
        let scale = scale(count);
        stages.push(Mat::from_fn(inputs.nrows(), outputs, |sample, output| {
            scale * sums[sample * outputs + output]
        }));
    }
    Ok(stages)
}
