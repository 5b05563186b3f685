//! A gradient whose inputs and loss are kernels too, so that nothing passes through the host.

use super::tape::{Goal, Seed, Site, Tape};
use super::{Masks, Program, Workspace};
use crate::kernels::Kernels;
use crate::{Result, Shape};

impl<K: Kernels> Program<K> {
    pub fn output_shape(&self) -> Shape {
        let stages = self.plan.graph.stages();
        stages[stages.len() - 1].shape
    }

    /// Adds to the workspace's sum. `load` writes the batch, and `seed` turns its logits into their cotangent.
    pub fn add_gradient(
        &self,
        space: &mut Workspace<K>,
        batch: &[usize],
        load: impl FnOnce(&mut K::Buffer) -> Result<()>,
        seed: impl FnOnce(&K::Buffer, &mut K::Buffer) -> Result<()>,
    ) -> Result<()> {
        load(&mut space.values[0])?;
        let site = Site { program: self, plan: &self.plan };
        site.evaluate(space, Masks::Fast)?;
        let mut first = space.spare.pop().unwrap_or_default();
        seed(&space.values[space.values.len() - 1], &mut first)?;
        Tape::new(site, space, batch, None).pull_back(Seed { first, second: None }, Goal::Sum).map(drop)
    }
}
