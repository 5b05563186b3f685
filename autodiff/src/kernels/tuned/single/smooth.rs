//! The smooth functions of one sample, on the kernels for many. Where a function joins a pixel's channels, a
//! vector's worth of pixels take the place of the samples.

use std::ops::Range;

use super::turn::{by_channel, lanes_to_pixels};
use super::{in_blocks, token};
use crate::kernels::tuned::buffer::{Image, Vectors};
use crate::kernels::tuned::product::pieces;
use crate::kernels::tuned::simd::Isa;
use crate::kernels::tuned::smooth::Operands;
use crate::kernels::tuned::writer::Writer;
use crate::kernels::{Gate, Sink, Step, Tokens, tuned};
use crate::tokens::PADDING;
use crate::{Mask, Shape, Smooth};

pub(super) struct Scratch<S: Isa> {
    kernel: tuned::Scratch<S>,
    /// x, y, t and c.
    operands: [Vectors<S>; 4],
    tokens: Image<S>,
    result: Image<S>,
}

impl<S: Isa> Default for Scratch<S> {
    fn default() -> Self {
        let (kernel, operands, tokens, result) = Default::default();
        Self { kernel, operands, tokens, result }
    }
}

pub(super) fn apply<S: Isa>(
    function: Smooth,
    operands: Operands<'_, S>,
    sink: Sink<'_, Image<S>>,
    scratch: &mut Scratch<S>,
) {
    let Operands { simd, x, shape, step, ref tokens } = operands;
    let (inputs, outputs) = match function {
        // These take 0 to 0, so the lanes past the last channel stay zero.
        Smooth::Gelu | Smooth::Tanh | Smooth::Silu => {
            let shape = in_blocks(shape, S::LANES);
            let blocks = Operands { x: &x[..shape.size()], shape, ..operands };
            return blocks.apply(function, sink, &mut scratch.kernel);
        }
        Smooth::Normalise { .. } | Smooth::Softmax { .. } => (shape.channels, shape.channels),
        Smooth::TokenScores { .. } => (shape.channels, Smooth::TOKEN_SCORES),
    };
    let written = if matches!(step, Step::Value | Step::Tangent { .. }) { outputs } else { inputs };
    let writer = Writer::new(simd, sink, written.div_ceil(S::LANES) * shape.pixels());
    for pixels in pieces(shape.pixels(), S::LANES) {
        let [for_x, for_y, for_t, for_c] = &mut scratch.operands;
        let input = |image, memory| by_channel(simd, (image, inputs), &pixels, memory);
        let output = |image, memory| by_channel(simd, (image, outputs), &pixels, memory);
        let step = match step {
            Step::Value => Step::Value,
            Step::Tangent { y, t } => Step::Tangent { y: output(y, for_y), t: input(t, for_t) },
            Step::Pullback { y, c } => Step::Pullback { y: output(y, for_y), c: output(c, for_c) },
            Step::Curvature { y, t, c } => {
                Step::Curvature { y: output(y, for_y), t: input(t, for_t), c: output(c, for_c) }
            }
        };
        let (function, tokens) = on_lanes(function, inputs, tokens, &pixels, &mut scratch.tokens);
        let sink = Sink { to: &mut scratch.result, add: false, gate: Gate::Open };
        let turned = Operands { simd, x: input(x, for_x), shape: Shape::new(inputs, 1, 1), step, tokens };
        turned.apply(function, sink, &mut scratch.kernel);
        lanes_to_pixels(&scratch.result.values[..written], pixels, writer);
    }
}

/// The function and the one sequence of tokens that give each of `pixels` its result as a sample of one pixel.
fn on_lanes<'a, S: Isa>(
    function: Smooth,
    channels: usize,
    tokens: &Tokens<'_, Image<S>>,
    pixels: &Range<usize>,
    memory: &'a mut Image<S>,
) -> (Smooth, Tokens<'a, Image<S>>) {
    let mut write = |len: usize, token_at: &dyn Fn(usize, usize) -> f32| {
        let floats: &mut [f32] = bytemuck::cast_slice_mut(memory.stacked(len, 1));
        for (position, lanes) in floats.chunks_mut(S::LANES).enumerate() {
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = token_at(position, (pixels.start + lane).min(pixels.end - 1));
            }
        }
        len
    };
    let (function, len) = match function {
        Smooth::TokenScores { labels } => {
            (Smooth::TokenScores { labels: 0 }, write(1, &|_, pixel| token(tokens, pixel, labels)))
        }
        // Each query sees padding in place of the keys that are hidden from it.
        Smooth::Softmax { heads, scale, mask } if mask != Mask::default() => {
            let seen = |key, query| match mask {
                Mask { causal: true, .. } if key > query => PADDING as f32,
                Mask { padding: Some(sequence), .. } => token(tokens, key, sequence),
                Mask { padding: None, .. } => PADDING as f32 + 1.0,
            };
            let mask = Mask { causal: false, padding: Some(0) };
            (Smooth::Softmax { heads, scale, mask }, write(channels / heads, &seen))
        }
        _ => (function, 0),
    };
    (function, Tokens { buffer: memory, shape: Shape::new(1, 1, len) })
}
