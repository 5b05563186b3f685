//! The weight gradient Σ over pixels of c ⊗ x, summed over the samples or as each sample's squared norm.
//!
//! There are two ways to multiply. *By lanes*, each sample's gradient grows in its own lane, which suits
//! norms and narrow layers. *By units*, c is transposed so that output channels lie in the lanes and the
//! samples are just more terms of the sum, which saves adding up lanes for every weight of a wide layer.

use std::ops::Range;

use super::Scratch;
use super::affine::AffinePlan;
use super::gram::{carry, dot};
use super::product::{ALL_LANES, Column, Product, Repeat, Run, even_share, extend_runs, spaced_columns};
use super::simd::{Isa, Lanes, MAX_LANES, Vector, row_sums, square, transpose, vectorised};
use super::winograd::{
    KernelAdjoint, POSITIONS, Tiling, Transform, blocks, position_stride, transform_cotangents,
};
use super::writer::Writer;
use crate::{Link, Shape};

/// The sizes of a chunk, such that its sums at all of Winograd's positions fit the second cache:
/// input channels by lanes, and input channels and panels by units.
const CHUNK_COLUMNS: usize = 12;
const CHUNK_ROWS: usize = 32;
const CHUNK_PANELS: usize = 3;
/// Output pixels that stay in cache while the direct product by units takes each tap in turn.
const BLOCK_PIXELS: usize = 16;

pub(super) struct GradientPlan {
    by_units: bool,
    /// By tap, the pairs of pixels that it joins.
    lane_runs: Vec<Vec<Run>>,
    /// The same for the product by units, by block of output pixels and then by tap.
    unit_runs: Vec<Vec<Run>>,
    /// Pixels of x from one step of a run by lanes to the next.
    stride: usize,
    /// By lanes, a column for each input channel of a chunk. By units, one for each panel of a chunk.
    lane_columns: Vec<Column>,
    unit_columns: Vec<Column>,
    /// Input channels in a chunk, by units.
    unit_rows: usize,
}

impl GradientPlan {
    pub fn new(
        input: Shape,
        output: Shape,
        taps: usize,
        links: &[Link],
        tiling: Option<&Tiling>,
        lanes: usize,
    ) -> Self {
        let (channels, units) = (input.channels, output.channels);
        let panels = units.div_ceil(lanes);
        let first_tap = || links.iter().filter(|link| link.tap == 0);
        let stride = first_tap().zip(first_tap().skip(1)).map(|(a, b)| b.input - a.input).min().unwrap_or(1);
        let mut lane_runs = vec![Vec::new(); taps];
        let mut unit_runs = vec![Vec::new(); output.pixels().div_ceil(BLOCK_PIXELS) * taps];
        for &Link { output, tap, input } in links {
            let run = Run { a: output * units * lanes, b: input * channels, len: 1 };
            extend_runs(&mut lane_runs[tap], run, units * lanes, stride * channels);
            unit_runs[output / BLOCK_PIXELS * taps + tap].push(Run {
                a: input * channels * lanes,
                b: output * panels * lanes,
                len: lanes,
            });
        }
        // In multiply-adds for each tap and input channel. By lanes, both operands are whole vectors, which slows
        // the product, and its lanes must be added up. By units, c is padded to whole panels and transposed.
        let terms = tiling.map_or(links.len() / taps.max(1), |tiling| POSITIONS * tiling.block() / taps);
        let lane_cost = terms * units * 7 / 5 + 8 * units + 3 * panels * lanes;
        let unit_cost = terms * panels * lanes * (channels + 2) / channels;
        let by_units = unit_cost < lane_cost;
        let unit_rows = even_share(channels, CHUNK_ROWS).next_multiple_of(8);
        let unit_out = if tiling.is_some() { unit_rows } else { taps * channels + 1 };
        Self {
            by_units,
            lane_runs,
            unit_runs,
            stride,
            lane_columns: spaced_columns(even_share(channels, CHUNK_COLUMNS), 1, units.min(lanes)),
            unit_columns: spaced_columns(
                if tiling.is_some() { even_share(panels, CHUNK_PANELS) } else { panels },
                lanes,
                unit_out,
            ),
            unit_rows,
        }
    }
}

/// Adds a group's gradient to `sum`, which has the layout of the panels.
pub(super) fn add<S: Isa>(
    simd: S,
    plan: &AffinePlan,
    x: &[Vector<S>],
    c: &[Vector<S>],
    with_bias: bool,
    sum: &mut [Vector<S>],
    scratch: &mut Scratch<S>,
) {
    let operands = Operands { simd, plan, x, c };
    let mut add_lanes = |panel: usize, first: usize, units: usize, gradients: &[Vector<S>]| {
        let sum = &mut sum[panel * plan.panels.len + first..];
        vectorised!(simd, {
            for (sum, gradients) in sum.iter_mut().zip(gradients.chunks(units)) {
                *sum = (Lanes(simd, *sum) + row_sums(simd, square(simd, gradients))).1;
            }
        });
    };
    if with_bias {
        operands.biases(scratch, &mut add_lanes);
    }
    match (&plan.forward.winograd, plan.gradient.by_units) {
        (_, false) => operands.by_lanes(Tiling::block, scratch, &mut add_lanes),
        (None, true) => operands.direct_by_units(sum, scratch),
        (Some(tiling), true) => operands.winograd_by_units(tiling, sum, scratch),
    }
}

/// Each lane's squared norm in the weights and in the biases.
pub(super) fn norms<S: Isa>(
    simd: S,
    plan: &AffinePlan,
    x: &[Vector<S>],
    c: &[Vector<S>],
    scratch: &mut Scratch<S>,
) -> [[f64; 2]; MAX_LANES] {
    let operands = Operands { simd, plan, x, c };
    let (mut weights, mut biases) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
    let add_squares = |totals: &mut _, values: &[Vector<S>]| {
        vectorised!(simd, { carry(totals, dot(simd, values, values)) })
    };
    operands.biases(scratch, &mut |_, _, _, gradients| add_squares(&mut biases, gradients));
    if plan.input.pixels() == 1 && plan.output.pixels() == 1 {
        // ‖c ⊗ x‖² = ‖c‖²·‖x‖².
        add_squares(&mut weights, &x[..plan.sources.len()]);
        weights.iter_mut().zip(&biases).for_each(|(weights, biases)| *weights *= biases);
    } else {
        // A norm needs a weight's whole sum over the pixels, so all tiles form one block.
        operands.by_lanes(Tiling::tile_count, scratch, &mut |_, _, _, gradients| {
            add_squares(&mut weights, gradients)
        });
    }
    std::array::from_fn(|lane| [weights[lane], biases[lane]])
}

/// Receives each sample's gradients for consecutive places in a panel: the panel, the first place, the
/// number of units in the panel, and `[place][unit]` vectors.
type Emit<'a, S> = dyn FnMut(usize, usize, usize, &[Vector<S>]) + 'a;

/// The weights whose gradients are multiplied out together, by lanes.
struct Chunk {
    units: Range<usize>,
    channels: Range<usize>,
}

struct Operands<'a, S: Isa> {
    simd: S,
    plan: &'a AffinePlan,
    x: &'a [Vector<S>],
    c: &'a [Vector<S>],
}

impl<S: Isa> Operands<'_, S> {
    /// Input and output channels.
    fn channels(&self) -> (usize, usize) {
        (self.plan.input.channels, self.plan.output.channels)
    }

    fn biases(&self, scratch: &mut Scratch<S>, emit: &mut Emit<'_, S>) {
        let (simd, (_, units)) = (self.simd, self.channels());
        let sums = scratch.sums.sized(units);
        let c = &self.c[..self.plan.output.size()];
        vectorised!(simd, {
            sums.fill(Lanes::zero(simd).1);
            for pixels in c.chunks(8 * units) {
                for (unit, sum) in sums.iter_mut().enumerate() {
                    let (mut part, mut at) = (Lanes::zero(simd), unit);
                    while let Some(&value) = pixels.get(at) {
                        (part, at) = (part + Lanes(simd, value), at + units);
                    }
                    *sum = (Lanes(simd, *sum) + part).1;
                }
            }
        });
        for (panel, sums) in sums.chunks(S::LANES).enumerate() {
            emit(panel, self.plan.sources.len(), sums.len(), sums);
        }
    }

    /// Emits every weight's gradient once for each `block` of Winograd tiles, or just once without tiles.
    fn by_lanes(&self, block: fn(&Tiling) -> usize, scratch: &mut Scratch<S>, emit: &mut Emit<'_, S>) {
        let (simd, plan, (channels, units)) = (self.simd, &self.plan.gradient, self.channels());
        let height = units.min(S::LANES);
        let len = position_stride(plan.lane_columns.len(), height);
        let chunks = || {
            blocks(units, S::LANES).flat_map(|units| {
                blocks(channels, plan.lane_columns.len())
                    .map(move |channels| Chunk { units: units.clone(), channels })
            })
        };
        let multiply = |(c, x): (&[Vector<S>], &[Vector<S>]),
                        chunk: &Chunk,
                        b_step,
                        runs: &[Run],
                        repeat,
                        to: &mut [Vector<S>]| {
            // The columns are spaced for a full panel, so the last panel's spare rows must read as zero.
            if chunk.units.len() < height {
                to.fill(Lanes::zero(simd).1);
            }
            Product::<S, ALL_LANES> {
                a: &c[chunk.units.start..],
                rows: chunk.units.len(),
                a_step: units * S::LANES,
                a_panel: S::LANES * S::LANES,
                bias: None,
                b: &x[chunk.channels.start..],
                b_step,
                runs,
                columns: &plan.lane_columns[..chunk.channels.len()],
            }
            .write(repeat, 0, &mut Writer::plain(simd, to, false));
        };
        let mut emit_tap = |chunk: &Chunk, tap: usize, gradients: &[Vector<S>]| {
            let gradients = &gradients[..chunk.channels.len() * height];
            emit(chunk.units.start / S::LANES, tap * channels + chunk.channels.start, height, gradients);
        };
        let Some(tiling) = &self.plan.forward.winograd else {
            let sums = scratch.sums.sized(len);
            for chunk in chunks() {
                for (tap, runs) in plan.lane_runs.iter().enumerate() {
                    multiply((self.c, self.x), &chunk, plan.stride * channels, runs, Repeat::ONCE, sums);
                    emit_tap(&chunk, tap, sums);
                }
            }
            return;
        };
        for tiles in blocks(tiling.tile_count(), block(tiling)) {
            let (b, a) = self.transform(tiling, tiles.clone(), false, scratch);
            let (runs, repeat) =
                ([Run { a: 0, b: 0, len: tiles.len() }], Repeat { count: POSITIONS, a, b, out: len });
            let (sums, taps) = (scratch.sums.sized(POSITIONS * len), scratch.transposed.sized(9 * len));
            for chunk in chunks() {
                multiply((&scratch.outputs, &scratch.inputs), &chunk, channels, &runs, repeat, sums);
                to_taps(
                    simd,
                    sums,
                    0..chunk.channels.len() * height,
                    len,
                    &mut Writer::plain(simd, taps, false),
                );
                taps.chunks(len).enumerate().for_each(|(tap, gradients)| emit_tap(&chunk, tap, gradients));
            }
        }
    }

    fn direct_by_units(&self, sum: &mut [Vector<S>], scratch: &mut Scratch<S>) {
        let (plan, (channels, units)) = (&self.plan.gradient, self.channels());
        let padded = units.next_multiple_of(S::LANES);
        let transposed = scratch.transposed.sized(self.plan.output.pixels() * padded);
        for (from, to) in self.c.chunks(units).zip(transposed.chunks_mut(padded)) {
            transpose_pixel(self.simd, from, to);
        }
        let mut writer = Writer::plain(self.simd, sum, true);
        for (tap, runs) in (0..self.plan.taps).cycle().zip(&plan.unit_runs) {
            Product::across_lanes(self.x, channels, transposed, runs, &plan.unit_columns).write(
                Repeat::ONCE,
                tap * channels,
                &mut writer,
            );
        }
    }

    fn winograd_by_units(&self, tiling: &Tiling, sum: &mut [Vector<S>], scratch: &mut Scratch<S>) {
        let (simd, plan, (channels, units)) = (self.simd, &self.plan.gradient, self.channels());
        let padded = units.next_multiple_of(S::LANES);
        let out = position_stride(plan.unit_columns.len(), plan.unit_rows);
        let run = |tile| Run { a: tile * channels * S::LANES, b: tile * padded, len: S::LANES };
        let runs: Vec<Run> = (0..tiling.block()).map(run).collect();
        for tiles in blocks(tiling.tile_count(), tiling.block()) {
            let (a, b) = self.transform(tiling, tiles.clone(), true, scratch);
            let sums = scratch.sums.sized(POSITIONS * out);
            for panels in blocks(padded / S::LANES, plan.unit_columns.len()) {
                for rows in blocks(channels, plan.unit_rows) {
                    let (x, c) = (&scratch.inputs[rows.start..], &scratch.outputs[panels.start * S::LANES..]);
                    Product::across_lanes(
                        x,
                        rows.len(),
                        c,
                        &runs[..tiles.len()],
                        &plan.unit_columns[..panels.len()],
                    )
                    .write(
                        Repeat { count: POSITIONS, a, b, out },
                        0,
                        &mut Writer::plain(simd, sums, false),
                    );
                    for (column, panel) in plan.unit_columns.iter().zip(panels.clone()) {
                        let to = &mut sum[panel * self.plan.panels.len + rows.start..];
                        to_taps(
                            simd,
                            sums,
                            column.out..column.out + rows.len(),
                            channels,
                            &mut Writer::plain(simd, to, true),
                        );
                    }
                }
            }
        }
    }

    /// Transforms `tiles` of x to the scratch's inputs and of c to its outputs. Returns their position strides.
    fn transform(
        &self,
        tiling: &Tiling,
        tiles: Range<usize>,
        by_units: bool,
        scratch: &mut Scratch<S>,
    ) -> (usize, usize) {
        let (simd, (channels, units)) = (self.simd, self.channels());
        let width = if by_units { units.next_multiple_of(S::LANES) } else { units };
        let strides = (position_stride(tiles.len(), channels), position_stride(tiles.len(), width));
        let zeros = &*scratch.zeros.sized(channels.max(width));
        tiling.transform_inputs(
            simd,
            self.x,
            tiles.clone(),
            zeros,
            scratch.inputs.sized(POSITIONS * strides.0),
        );
        let to = scratch.outputs.sized(POSITIONS * strides.1);
        for (slot, tile) in tiles.enumerate() {
            let pixels = tiling.output_pixels(tile);
            let pixel = |index: usize| pixels[index].map_or(zeros, |pixel| &self.c[pixel * units..]);
            if by_units {
                let transposed = scratch.transposed.sized(16 * (width + 1));
                for (index, to) in transposed.chunks_mut(width + 1).enumerate() {
                    transpose_pixel(simd, &pixel(index)[..units], to);
                }
                transform_cotangents(simd, |index| &transposed[index * (width + 1)..], width, slot, to);
            } else {
                transform_cotangents(simd, pixel, width, slot, to);
            }
        }
        strides
    }
}

/// From `[unit]` with samples in the lanes to `[panel][sample]` with units in the lanes.
fn transpose_pixel<S: Isa>(simd: S, from: &[Vector<S>], to: &mut [Vector<S>]) {
    vectorised!(simd, {
        for (from, to) in from.chunks(S::LANES).zip(to.chunks_exact_mut(S::LANES)) {
            to.copy_from_slice(&transpose(simd, square(simd, from))[..S::LANES]);
        }
    });
}

/// Gᵀ·u·G for the `places` of each position of `sums`, written as `[tap][place]` with taps `stride` apart.
fn to_taps<S: Isa>(
    simd: S,
    sums: &[Vector<S>],
    places: Range<usize>,
    stride: usize,
    writer: &mut Writer<'_, S>,
) {
    let position = sums.len() / POSITIONS;
    vectorised!(simd, {
        let mut writer = writer.reborrow();
        for (index, place) in places.enumerate() {
            KernelAdjoint::square(
                simd,
                #[inline(always)]
                |row, column| Lanes(simd, sums[(row * 6 + column) * position + place]),
                #[inline(always)]
                |row, column, value| writer.put((row * 3 + column) * stride + index, [value]),
            );
        }
    });
}
