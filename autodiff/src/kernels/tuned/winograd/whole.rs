//! A padded 3×3 convolution of a whole 2×2 image, in 9 products where direct convolution needs 16.
//!
//! Along each axis, y₀ = g₁(x₀ + x₁) + (g₂ − g₁)x₁ and y₁ = g₁(x₀ + x₁) + (g₀ − g₁)x₀. Networks on small images end
//! in such layers, and those are their widest.

use super::transforms::Transform;
use crate::kernels::Flow;
use crate::kernels::tuned::Scratch;
use crate::kernels::tuned::buffer::{Image, spread, staggered};
use crate::kernels::tuned::panels::Panels;
use crate::kernels::tuned::product::{AcrossLanes, Column, Product, Repeat, Run, spaced_columns};
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::weight_gradient::{Operands, transpose_pixels};
use crate::kernels::tuned::weights::Weights;
use crate::kernels::tuned::writer::Writer;
use crate::{Geometry, Shape};

const PIXELS: usize = 4;
const POSITIONS: usize = 9;
/// The position that all four results take whole.
const CENTRE: usize = 4;
/// What the transforms cost for each channel, in multiply-adds.
const WHOLE_COST: usize = 30;

/// The transformed weights lie as the plain ones do, with positions for taps.
pub(in crate::kernels::tuned) struct WholeImage {
    panels: Panels,
    runs: Vec<Run>,
    /// One for each sheet.
    columns: Vec<Column>,
    /// The gradient has a run for each sheet, and a column for each panel.
    gradient_runs: Vec<Run>,
    gradient_columns: Vec<Column>,
}

impl WholeImage {
    /// `None` for other images, and where direct convolution is faster.
    pub fn if_faster(
        panels: Panels,
        Geometry { input, output, .. }: Geometry,
        sheets: usize,
    ) -> Option<Self> {
        let Panels { channels, units, lanes, .. } = panels;
        let is_faster = (PIXELS * PIXELS - POSITIONS) * channels * units > WHOLE_COST * (channels + units);
        if !is_faster || input != Shape::new(channels, 2, 2) || output != Shape::new(units, 2, 2) {
            return None;
        }
        let (mut runs, (read, written), padded) =
            (Vec::new(), panels.read_and_written(), units.next_multiple_of(lanes));
        panels.extend_runs(&mut runs, 0, 0);
        let run = |sheet| Run { a: sheet * spread(channels) * lanes, b: sheet * spread(padded), len: lanes };
        Some(Self {
            panels,
            runs,
            columns: spaced_columns(sheets, spread(read), spread(written)),
            gradient_runs: (0..sheets).map(run).collect(),
            gradient_columns: spaced_columns(padded / lanes, lanes, channels),
        })
    }

    pub fn transform_panel<S: Isa>(&self, simd: S, panel: &[Vector<S>], to: &mut [Vector<S>]) {
        let channels = self.panels.channels;
        Differences::squares((panel, channels), channels, (Writer::plain(simd, to, false), channels));
    }

    pub fn convolve<S: Isa>(
        &self,
        weights: &Weights<S>,
        with_bias: bool,
        from: &Image<S>,
        writer: Writer<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        let (simd, sheets, (read, written)) = (writer.simd, from.sheets, self.panels.read_and_written());
        let (b, out) = (staggered(sheets * spread(read)), staggered(sheets * spread(written)));
        let (inputs, outputs) = (scratch.inputs.sized(POSITIONS * b), scratch.outputs.sized(POSITIONS * out));
        let is_forward = self.panels.flow == Flow::Forward;
        to_positions(simd, &from.values[..sheets * PIXELS * read], read, !is_forward, inputs);
        self.panels.multiply(
            (&weights.transformed, false),
            inputs,
            (&self.runs, &self.columns[..sheets]),
            Repeat { count: POSITIONS, a: self.panels.channels, b, out },
            Writer::plain(simd, outputs, false),
        );
        for (sheet, column) in self.columns[..sheets].iter().enumerate() {
            let outputs = &mut outputs[column.out..];
            if with_bias {
                vectorised!(simd, {
                    let biases: &[f32] = bytemuck::cast_slice(&weights.biases);
                    for (value, &bias) in outputs[CENTRE * out..][..written].iter_mut().zip(biases) {
                        *value = simd.add_f32s(*value, simd.splat_f32s(bias));
                    }
                });
            }
            let gather = if is_forward { Gather::<true>::squares } else { Gather::<false>::squares };
            gather((outputs, out), written, (writer.after(sheet * PIXELS * written), written));
        }
    }

    /// Adds to `sum`, by units.
    pub fn add_gradient<S: Isa>(
        &self,
        operands: Operands<'_, S>,
        sum: &mut [Vector<S>],
        scratch: &mut Scratch<S>,
    ) {
        let (Operands { simd, x, c, sheets }, Panels { channels, units, .. }) = (operands, self.panels);
        let (padded, columns) = (units.next_multiple_of(S::LANES), &self.gradient_columns);
        let [a, b, out] =
            [sheets * spread(channels), sheets * spread(padded), columns.len() * channels].map(staggered);
        let (inputs, outputs) = (scratch.inputs.sized(POSITIONS * a), scratch.outputs.sized(POSITIONS * b));
        let (transposed, sums) =
            (scratch.transposed.sized(sheets * PIXELS * padded), scratch.sums.sized(POSITIONS * out));
        transpose_pixels(simd, c.values, units, (transposed, padded));
        to_positions(simd, &x[..sheets * PIXELS * channels], channels, false, inputs);
        to_positions(simd, transposed, padded, true, outputs);
        Product {
            form: AcrossLanes,
            a: inputs,
            rows: channels,
            b: outputs,
            runs: &self.gradient_runs[..sheets],
            columns,
        }
        .write(Repeat { count: POSITIONS, a, b, out }, Writer::plain(simd, sums, false));
        for (column, panel) in columns.iter().zip(sum.chunks_mut(self.panels.len)) {
            DifferencesAdjoint::squares(
                (&sums[column.out..], out),
                channels,
                (Writer::plain(simd, panel, true), channels),
            );
        }
    }
}

/// From `[sheet][pixel][channel]` to the nine equal parts of `to`, each `[sheet][channel]`.
fn to_positions<S: Isa>(simd: S, images: &[Vector<S>], channels: usize, turned: bool, to: &mut [Vector<S>]) {
    let (step, writer) = (to.len() / POSITIONS, Writer::plain(simd, to, false));
    let transform = if turned { Spread::<true>::squares } else { Spread::<false>::squares };
    for (sheet, image) in images.chunks(PIXELS * channels).enumerate() {
        transform((image, channels), channels, (writer.after(sheet * spread(channels)), step));
    }
}

/// The input's transform or, turned, the adjoint of the output's.
struct Spread<const TURNED: bool>;

impl<const TURNED: bool> Transform<2, 3> for Spread<TURNED> {
    #[inline(always)]
    fn line<S: Isa>([x0, x1]: [Lanes<S>; 2]) -> [Lanes<S>; 3] {
        if TURNED { [x1, x0 + x1, x0] } else { [x0, x0 + x1, x1] }
    }
}

/// Its adjoint.
struct Gather<const TURNED: bool>;

impl<const TURNED: bool> Transform<3, 2> for Gather<TURNED> {
    #[inline(always)]
    fn line<S: Isa>([m0, m1, m2]: [Lanes<S>; 3]) -> [Lanes<S>; 2] {
        if TURNED { [m1 + m2, m0 + m1] } else { [m0 + m1, m1 + m2] }
    }
}

/// The kernel's transform.
struct Differences;

impl Transform<3, 3> for Differences {
    #[inline(always)]
    fn line<S: Isa>([g0, g1, g2]: [Lanes<S>; 3]) -> [Lanes<S>; 3] {
        [g0 - g1, g1, g2 - g1]
    }
}

struct DifferencesAdjoint;

impl Transform<3, 3> for DifferencesAdjoint {
    #[inline(always)]
    fn line<S: Isa>([u0, u1, u2]: [Lanes<S>; 3]) -> [Lanes<S>; 3] {
        [u0, u1 - u0 - u2, u2]
    }
}
