//! Averages and sums of trees. A smaller ensemble is the first trees of a larger one.

use faer::{Mat, MatRef};
use lip_autodiff::random::Stream;
use rand::SeedableRng;
use rayon::prelude::*;

use super::tree::partial_sums;
use super::{Tree, TreeData, TreeOptions};
use crate::Result;
use crate::classical::checks;

/// A random forest without the bootstrap: its trees differ only in the features that their splits may use.
#[derive(Clone, Debug)]
pub struct Forest {
    trees: Vec<Tree>,
}

/// L2 boosting: from zero, each round adds a share of a tree that is fitted to the residuals.
#[derive(Clone, Debug)]
pub struct Boosting {
    trees: Vec<Tree>,
    shrinkage: f64,
}

impl Forest {
    /// Grows `count` trees side by side.
    pub fn grow(data: &TreeData, options: TreeOptions, count: usize) -> Result<Self> {
        options.check()?;
        check_size(count, "the number of trees")?;
        let grow = |member| Tree::grow_on(data, &data.targets, options, options.stream(member));
        Ok(Self { trees: (0..count as u64).into_par_iter().map(grow).collect() })
    }

    /// The trees. There is at least one.
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// For each of the rising `counts`, the mean output of that many trees.
    pub fn predict(&self, inputs: MatRef<f64>, counts: &[usize]) -> Result<Vec<Mat<f64>>> {
        partial_sums(&self.trees, inputs, counts, |count| 1.0 / count as f64)
    }
}

impl Boosting {
    /// Boosts for `rounds` rounds. Runs with one seed and different `member`s are independent, and can be averaged.
    pub fn fit(
        data: &TreeData,
        options: TreeOptions,
        shrinkage: f64,
        rounds: usize,
        member: u64,
    ) -> Result<Self> {
        options.check()?;
        check_size(rounds, "the number of rounds")?;
        checks::require(shrinkage > 0.0 && shrinkage <= 1.0, "the shrinkage", "above 0 and at most 1")?;
        let (mut residuals, mut seeds) = (data.targets.clone(), options.stream(member));
        let round = |_| {
            let tree = Tree::grow_on(data, &residuals, options, Stream::from_rng(&mut seeds));
            for (sample, residual) in residuals.values.chunks_exact_mut(residuals.outputs).enumerate() {
                let leaf = tree.leaf(|feature| data.input(sample, feature));
                residual.iter_mut().zip(leaf).for_each(|(residual, value)| *residual -= shrinkage * value);
            }
            tree
        };
        Ok(Self { trees: (0..rounds).map(round).collect(), shrinkage })
    }

    /// The outputs after each of the rising numbers of `rounds`.
    pub fn predict(&self, inputs: MatRef<f64>, rounds: &[usize]) -> Result<Vec<Mat<f64>>> {
        partial_sums(&self.trees, inputs, rounds, |_| self.shrinkage)
    }
}

/// The upper limit is far above any real use, and keeps the list of trees from being too large to allocate.
fn check_size(trees: usize, what: &'static str) -> Result<()> {
    checks::require((1..=1_000_000).contains(&trees), what, "from 1 to 1,000,000")
}
