//! A gradient whose inputs and loss are kernels too, so that nothing passes through the host.

use super::tape::{Goal, Seed, Tape};
use super::{Masks, Program, Workspace};
use crate::kernels::Kernels;
use crate::{Result, Shape};

impl<K: Kernels> Program<K> {
    pub fn output_shape(&self) -> Shape {
        self.graph.stages()[self.graph.stages().len() - 1].shape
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
        let mut tape = Tape::forward(self, space, batch, None, Masks::Fast)?;
        let mut first = tape.space.spare.pop().unwrap_or_default();
        seed(&tape.space.values[tape.last()], &mut first)?;
        tape.pull_back(Seed { first, second: None }, Goal::Sum).map(drop)
    }
}
