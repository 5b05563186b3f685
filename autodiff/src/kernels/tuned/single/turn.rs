//! Between a few pixels with their channels in the lanes, and one vector for each channel with those pixels in the lanes.

use std::ops::Range;

use crate::kernels::tuned::buffer::Vectors;
use crate::kernels::tuned::simd::{Isa, Lanes, MAX_LANES, Vector, square, vectorised};
use crate::kernels::tuned::writer::Writer;

/// Fills `to`, which has a vector for each lane of a pixel. Lanes past the last of `pixels` are zero.
pub(super) fn pixels_to_lanes<S: Isa>(
    simd: S,
    image: &[Vector<S>],
    pixels: Range<usize>,
    to: &mut [Vector<S>],
) {
    let blocks = to.len() / S::LANES;
    let image = &image[pixels.start * blocks..pixels.end * blocks];
    vectorised!(simd, {
        for (block, to) in to.chunks_exact_mut(S::LANES).enumerate() {
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for (pixel, row) in rows[..S::LANES].iter_mut().enumerate() {
                if let Some(&values) = image.get(pixel * blocks + block) {
                    *row = values;
                }
            }
            to.copy_from_slice(&simd.transpose(rows)[..S::LANES]);
        }
    });
}

/// The same in `memory`, with exactly one vector for each channel.
pub(super) fn by_channel<'a, S: Isa>(
    simd: S,
    (image, channels): (&[Vector<S>], usize),
    pixels: &Range<usize>,
    memory: &'a mut Vectors<S>,
) -> &'a [Vector<S>] {
    let to = memory.sized(channels.next_multiple_of(S::LANES));
    pixels_to_lanes(simd, image, pixels.clone(), to);
    &to[..channels]
}

/// The way back.
pub(super) fn lanes_to_pixels<S: Isa>(channels: &[Vector<S>], pixels: Range<usize>, writer: Writer<'_, S>) {
    let (simd, blocks) = (writer.simd, channels.len().div_ceil(S::LANES));
    vectorised!(simd, {
        let out = writer;
        for (block, rows) in channels.chunks(S::LANES).enumerate() {
            for (pixel, &values) in pixels.clone().zip(&simd.transpose(square(simd, rows))) {
                out.put(pixel * blocks + block, [Lanes(simd, values)]);
            }
        }
    });
}
