//! Winograd's F(4×4, 3×3): 36 products for a tile of 16 outputs, where direct convolution needs 144.
//!
//! A block of tiles is transformed to `[position][tile][channel]`, multiplied by the transformed weights
//! at each position, and transformed back.

#![allow(unsafe_code, reason = "the transforms index without bounds checks, after one check per tile")]

mod transforms;

use std::ops::{Range, RangeInclusive};

use self::transforms::{Input, Kernel, Output, OutputAdjoint};
pub(super) use self::transforms::{KernelAdjoint, Transform};
use super::Scratch;
use super::panels::Panels;
use super::product::{Column, Repeat, Run, even_share, spaced_columns};
use super::simd::{Isa, Lanes, Vector, vectorised};
use super::weights::Weights;
use super::writer::Writer;
use crate::kernels::Flow;
use crate::{Geometry, Shape};

pub(super) const POSITIONS: usize = 36;

/// What the transforms cost for each channel of each tile, in multiply-adds.
const TRANSFORM_COST: usize = 250;
/// A block's transformed inputs and outputs should stay within this many vectors, to fit the second cache,
/// but it needs a few tiles to use each weight more than once.
const BLOCK_VECTORS: usize = 10_000;
const BLOCK_TILES: RangeInclusive<usize> = 6..=12;
/// AVX2's second caches are small. Weights that fit there are cheap to read again, so a convolution by them takes
/// only the tiles that fill the registers.
const CACHED_WEIGHT_BYTES: usize = 1 << 18;
const SMALL_BLOCK_TILES: usize = 3;

/// The pixels of a tile's 6×6 inputs and of its 4×4 outputs. `None` is outside the image.
type Tile = ([Option<usize>; 36], [Option<usize>; 16]);

/// A 3×3 convolution of stride 1, cut into tiles.
pub(super) struct Tiling {
    /// Of the transformed weights.
    panels: Panels,
    tiles: Vec<Tile>,
    runs: Vec<Run>,
    /// One for each tile of a block.
    columns: Vec<Column>,
}

impl Tiling {
    /// `None` where direct convolution, with its `links` pairs of pixel and tap, is faster.
    pub fn if_faster(panels: Panels, geometry: Geometry, links: usize) -> Option<Self> {
        let panels = Panels { len: POSITIONS * panels.channels, ..panels };
        let (input, output, padding) = match panels.flow {
            Flow::Forward => (geometry.input, geometry.output, geometry.window.padding),
            Flow::Back => (geometry.output, geometry.input, 2 - geometry.window.padding),
        };
        let across = output.width.div_ceil(4);
        let count = output.height.div_ceil(4) * across;
        let pairs = input.channels * output.channels;
        if count * (POSITIONS * pairs + TRANSFORM_COST * (input.channels + output.channels)) >= links * pairs
        {
            return None;
        }
        let pixel = |shape: Shape, tile: usize, index: usize, side: usize, padding: usize| {
            // The adjoint convolves with the kernel turned half round. Turning its tiles does the same.
            let index = if panels.flow == Flow::Forward { index } else { side * side - 1 - index };
            let row = (tile / across * 4 + index / side).checked_sub(padding)?;
            let column = (tile % across * 4 + index % side).checked_sub(padding)?;
            (row < shape.height && column < shape.width).then_some(row * shape.width + column)
        };
        let tiles = (0..count).map(|tile| {
            let inputs = std::array::from_fn(|index| pixel(input, tile, index, 6, padding));
            (inputs, std::array::from_fn(|index| pixel(output, tile, index, 4, 0)))
        });
        let fitting = BLOCK_VECTORS / (POSITIONS * (input.channels + output.channels));
        let block = even_share(count, fitting.clamp(*BLOCK_TILES.start(), *BLOCK_TILES.end()));
        let mut runs = Vec::new();
        panels.extend_runs(&mut runs, 0, 0);
        Some(Self {
            panels,
            tiles: tiles.collect(),
            runs,
            columns: spaced_columns(block, input.channels, output.channels),
        })
    }

    pub fn tile_count(&self) -> usize {
        self.tiles.len()
    }

    /// The tiles that are transformed together.
    pub fn block(&self) -> usize {
        self.columns.len()
    }

    pub fn convolve<S: Isa>(
        &self,
        weights: &Weights<S>,
        with_bias: bool,
        from: &[Vector<S>],
        writer: &mut Writer<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (simd, (channels, units)) = (writer.simd, self.panels.read_and_written());
        let is_cached =
            S::REGISTER_COUNT < 32 && size_of_val(&weights.transformed[..]) <= CACHED_WEIGHT_BYTES;
        let block = if is_cached { self.block().min(SMALL_BLOCK_TILES) } else { self.block() };
        let (b, out) = (position_stride(block, channels), position_stride(block, units));
        let inputs = scratch.inputs.sized(POSITIONS * b);
        let outputs = scratch.outputs.sized(POSITIONS * out);
        let zeros = scratch.zeros.sized(channels);
        for tiles in blocks(self.tiles.len(), block) {
            self.transform_inputs(simd, from, tiles.clone(), zeros, inputs);
            self.panels.multiply(
                (&weights.transformed, false),
                inputs,
                (&self.runs, &self.columns[..tiles.len()]),
                Repeat { count: POSITIONS, a: self.panels.channels, b, out },
                &mut Writer::plain(simd, outputs, false),
            );
            self.write_outputs(outputs, with_bias.then_some(&*weights.panels), tiles, writer);
        }
    }

    /// Bᵀ·d·B for each of `tiles`, to the 36 equal parts of `to`. `zeros` stands in for pixels of padding.
    pub fn transform_inputs<S: Isa>(
        &self,
        simd: S,
        image: &[Vector<S>],
        tiles: Range<usize>,
        zeros: &[Vector<S>],
        to: &mut [Vector<S>],
    ) {
        let (channels, _) = self.panels.read_and_written();
        for (slot, (pixels, _)) in self.tiles[tiles].iter().enumerate() {
            let pixel = |index: usize| pixels[index].map_or(zeros, |pixel| &image[pixel * channels..]);
            transform_tile::<S, Input, 6>(simd, pixel, channels, slot, to);
        }
    }

    /// The output pixels of a tile.
    pub fn output_pixels(&self, tile: usize) -> &[Option<usize>; 16] {
        &self.tiles[tile].1
    }

    fn write_outputs<S: Isa>(
        &self,
        from: &[Vector<S>],
        panels: Option<&[Vector<S>]>,
        tiles: Range<usize>,
        writer: &mut Writer<'_, S>,
    ) {
        let (simd, units, stride) = (writer.simd, self.panels.read_and_written().1, from.len() / POSITIONS);
        let panel = (9 * self.panels.channels + 1) * S::LANES;
        let panels = panels.map(bytemuck::cast_slice::<_, f32>);
        assert!(tiles.len() * units <= stride);
        vectorised!(simd, {
            let (mut writer, units, stride, from) = (writer.reborrow(), units, stride, from);
            for (slot, (_, pixels)) in self.tiles[tiles].iter().enumerate() {
                for unit in 0..units {
                    let bias = panels.map_or(0.0, |panels| {
                        panels[(unit / S::LANES + 1) * panel - S::LANES + unit % S::LANES]
                    });
                    let bias = Lanes::splat(simd, bias);
                    Output::square(
                        simd,
                        #[inline(always)]
                        |row, column| {
                            // SAFETY: the position is below 36, and the offset within it below `stride`, as asserted.
                            Lanes(simd, unsafe {
                                *from.get_unchecked((row * 6 + column) * stride + slot * units + unit)
                            })
                        },
                        #[inline(always)]
                        |row, column, value| {
                            if let Some(pixel) = pixels[row * 4 + column] {
                                writer.put(pixel * units + unit, [value + bias]);
                            }
                        },
                    );
                }
            }
        });
    }
}

/// A·c·Aᵀ for the 4×4 cotangents of one tile, whose pixels `pixel` gives.
pub(super) fn transform_cotangents<'a, S: Isa>(
    simd: S,
    pixel: impl Fn(usize) -> &'a [Vector<S>],
    channels: usize,
    slot: usize,
    to: &mut [Vector<S>],
) {
    transform_tile::<S, OutputAdjoint, 4>(simd, pixel, channels, slot, to);
}

/// Transforms each channel of one tile, to `[position][slot][channel]`.
#[inline(always)]
fn transform_tile<'a, S: Isa, T: Transform<SIDE, 6>, const SIDE: usize>(
    simd: S,
    pixel: impl Fn(usize) -> &'a [Vector<S>],
    channels: usize,
    slot: usize,
    to: &mut [Vector<S>],
) {
    let stride = to.len() / POSITIONS;
    assert!((slot + 1) * channels <= stride);
    let mut pixels = [[std::ptr::null(); SIDE]; SIDE];
    for (index, start) in pixels.as_flattened_mut().iter_mut().enumerate() {
        *start = pixel(index)[..channels].as_ptr();
    }
    vectorised!(simd, {
        // Copies stay in registers, where captured values would be read again after every store.
        let (to, stride) = (to[slot * channels..].as_mut_ptr(), stride);
        for channel in 0..channels {
            T::square(
                simd,
                #[inline(always)]
                // SAFETY: each pointer is the start of a slice of `channels` vectors.
                |row, column| Lanes(simd, unsafe { *pixels[row][column].add(channel) }),
                #[inline(always)]
                // SAFETY: the position is below 36, and the offset within it below `stride`, as asserted.
                |row, column, value| unsafe { *to.add((row * 6 + column) * stride + channel) = value.1 },
            );
        }
    });
}

/// G·g·Gᵀ for one panel of weights, from `[tap][channel]` to `[position][channel]`.
pub(super) fn transform_panel<S: Isa>(simd: S, panel: &[Vector<S>], to: &mut [Vector<S>]) {
    let channels = to.len() / POSITIONS;
    let pixel = |tap: usize| &panel[tap * channels..];
    transform_tile::<S, Kernel, 3>(simd, pixel, channels, 0, to);
}

/// Vectors from one position to the next. It is odd, so that the 36 positions fall in different cache sets.
pub(super) fn position_stride(tiles: usize, channels: usize) -> usize {
    (tiles * channels) | 1
}

/// `0..total` in pieces of `size`.
pub(super) fn blocks(total: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..total).step_by(size).map(move |start| start..total.min(start + size))
}
