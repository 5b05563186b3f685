//! The sizes of things on the device, and the structs in which the kernels take them.

use crate::{Affine, Geometry, Graph, Shape, Window};

/// Channels come in quads: 16 bytes, which the tensor cores need.
pub(super) const QUAD: usize = 4;
/// The most floats in one buffer, so that kernels and cuDNN can index it with 32 bits.
pub(super) const MOST_VALUES: usize = 1 << 30;
/// More samples than this in a group no longer save time.
const MOST_ROWS: usize = 4096;
/// A pass takes at most one part in this many of the free memory, since a sweep runs several at once.
const MEMORY_PARTS: usize = 16;

pub(super) fn padded(shape: Shape) -> Shape {
    Shape { channels: shape.channels.next_multiple_of(QUAD), ..shape }
}

/// The quads in one sample.
pub(super) fn quads(shape: Shape) -> usize {
    padded(shape).size() / QUAD
}

pub(super) fn shape_words(shape: Shape) -> [u64; 4] {
    [shape.channels, shape.channels.div_ceil(QUAD), shape.height, shape.width].map(|size| size as u64)
}

pub(super) fn geometry_words(Geometry { input, output, window }: Geometry) -> Vec<u64> {
    let window = [window.height, window.width, window.stride, window.padding].map(|size| size as u64);
    [shape_words(input), shape_words(output), window].concat()
}

/// The floats in one sample of the largest activation. Every buffer has this size, so any can serve any stage.
/// A graph on tokens is the exception: its steps are not recorded, and its logits dwarf all else.
pub(super) fn buffer_size(graph: &Graph) -> usize {
    graph.stages().iter().map(|stage| padded(stage.shape).size()).max().unwrap_or(QUAD)
}

/// The samples that go through together. It is a power of two, so that it seldom changes with the free memory.
pub(super) fn group_size(graph: &Graph, free_bytes: usize) -> usize {
    // A value and a tangent for each stage, a pullback for each class, and some for cotangents and cuDNN.
    let size = buffer_size(graph);
    let values = match graph.takes_tokens() {
        true => 2 * graph.activation_count() + 16 * size,
        false => (2 * graph.stages().len() + graph.output_count().min(128) + 16) * size,
    };
    let fitting = free_bytes / MEMORY_PARTS / (values * size_of::<f32>());
    1 << fitting.min(MOST_VALUES / size).clamp(1, MOST_ROWS).ilog2()
}

/// A layer with weights, as it lies on the device.
pub(crate) struct Layer {
    pub(super) affine: Affine,
    /// With padded channels. A window that covers its input has become 1×1, on the flattened input.
    pub(super) geometry: Geometry,
}

impl Layer {
    pub(super) fn new(affine: &Affine) -> Self {
        let Geometry { input, output, window } = affine.geometry;
        let (input, output) = (padded(input), padded(output));
        let geometry = match (Window { stride: 1, ..window }) == Window::covering(input) {
            true => Geometry { input: Shape::new(input.size(), 1, 1), output, window: Window::tiling(1) },
            false => Geometry { input, output, window },
        };
        Self { affine: affine.clone(), geometry }
    }

    pub(super) fn units(&self) -> usize {
        self.geometry.output.channels
    }

    pub(super) fn weight_count(&self) -> usize {
        self.units() * self.geometry.window.taps() * self.geometry.input.channels
    }

    /// The weights, then room for biases whether or not the layer has any.
    pub(super) fn packed_count(&self) -> usize {
        self.weight_count() + self.units()
    }

    pub(super) fn has_bias(&self) -> bool {
        !self.affine.bias.is_empty()
    }

    /// The sizes in the kernels' `Repack`.
    pub(super) fn repack_words(&self) -> [u64; 6] {
        let Geometry { input, output, window } = self.affine.geometry;
        let has_bias = self.has_bias().into();
        [output.channels, input.channels, window.taps(), self.units(), padded(input).channels, has_bias]
            .map(|size| size as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Conv, GraphBuilder};

    #[test]
    fn groups_follow_the_free_memory_within_their_limits() {
        let graph = |channels| {
            let (mut builder, x) = GraphBuilder::new(Shape::new(3, 32, 32)).unwrap();
            let x = builder.conv("conv", x, Conv::new(channels, 1)).unwrap();
            let logits = builder.dense("fc", x, 10).unwrap();
            builder.finish(logits).unwrap()
        };
        assert_eq!(group_size(&graph(64), 0), 1);
        assert_eq!(group_size(&graph(64), 64 << 30), 8 * group_size(&graph(64), 8 << 30));
        assert_eq!(group_size(&graph(1), usize::MAX), MOST_ROWS);
        assert_eq!(group_size(&graph(1024), usize::MAX) * buffer_size(&graph(1024)), MOST_VALUES);
    }
}
