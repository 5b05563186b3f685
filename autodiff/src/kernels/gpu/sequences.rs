//! Launching the kernels of Transformers: lookups, shifts, attention's products and the smooth functions.

use super::layout::{Layer, QUAD, padded, quads, shape_words};
use super::queue::{Memory, Queue};
use super::{Buffer, GpuKernels, Gradient, Scratch};
use crate::kernels::{Heads, Shift, Side, Sink, Step, Tokens};
use crate::{Ids, Result, Shape, Smooth};

/// The floats in the kernels' `Sums`.
const SUMS: usize = 7;

fn words<const N: usize>(sizes: [usize; N]) -> [u64; N] {
    sizes.map(|size| size as u64)
}

/// The kernels' `Tokens`. The builder checks the channel, and each pass checks that its numbers are in range.
fn token_words(tokens: &Tokens<'_, Buffer>, channel: Option<usize>) -> Result<[u64; 3]> {
    let Tokens { buffer, shape } = *tokens;
    let first = buffer.holding(buffer.rows, shape)?;
    let first = channel.map_or(0, |channel| first + (channel * size_of::<f32>()) as u64);
    Ok([first, shape.pixels() as u64, padded(shape).channels as u64])
}

/// The kernels' `Table`.
fn table_words(layer: &Layer, ids: Ids, tokens: &Tokens<'_, Buffer>) -> Result<Vec<u64>> {
    let (geometry, channel) =
        (layer.affine.geometry, if let Ids::Channel(channel) = ids { Some(channel) } else { None });
    let sizes = words([geometry.output.channels, tokens.buffer.rows]);
    Ok([&token_words(tokens, channel)?[..], &shape_words(geometry.input), &sizes].concat())
}

pub(super) fn look_up(
    kernels: &GpuKernels,
    layer: &Layer,
    table: &Memory,
    ids: Ids,
    tokens: &Tokens<'_, Buffer>,
    sink: Sink<'_, Buffer>,
) -> Result<()> {
    let (rows, shape) = (tokens.buffer.rows, layer.affine.geometry.input);
    let (sink, rest) = (kernels.sink_words(sink, rows, shape)?, table_words(layer, ids, tokens)?);
    // SAFETY: a `LookUp` into `rows` samples, which reads only the table's rows.
    unsafe {
        kernels.queue.launch(
            "look_up",
            rows * quads(shape),
            &[&sink, &[table.first(layer.weight_count())?], &rest],
        )
    }
}

pub(super) fn add_look_up_gradient(
    queue: &Queue,
    layer: &Layer,
    ids: Ids,
    tokens: &Tokens<'_, Buffer>,
    c: &Buffer,
    sum: &mut Gradient,
) -> Result<()> {
    let (add, count) = (std::mem::replace(&mut sum.written, true), layer.weight_count());
    let to = queue.reserve(&mut sum.memory, layer.packed_count())?.first(count)?;
    let own = [to, c.holding(tokens.buffer.rows, layer.affine.geometry.input)?, add.into()];
    // SAFETY: a `LookUpGradient` over the packed table, with a cotangent for each token.
    unsafe { queue.launch("look_up_gradient", count / QUAD, &[&own, &table_words(layer, ids, tokens)?]) }
}

pub(super) fn shift(kernels: &GpuKernels, shift: Shift, from: &Buffer, sink: Sink<'_, Buffer>) -> Result<()> {
    let (rows, Shift { by, factor, to, .. }) = (from.rows, shift);
    let (sink, source) = (kernels.sink_words(sink, rows, to)?, from.holding(rows, shift.from)?);
    let sizes = words([shift.from.pixels(), to.pixels(), to.channels.div_ceil(QUAD)]);
    // SAFETY: a `Shift` between `rows` samples of two shapes with the same channels.
    unsafe {
        kernels.queue.launch(
            "shift",
            rows * quads(to),
            &[&sink, &[source], &sizes, &[by as u64, factor.to_bits()]],
        )
    }
}

pub(super) fn attend(
    kernels: &GpuKernels,
    heads: Heads,
    unknown: Side,
    [first, second]: [&Buffer; 2],
    sink: Sink<'_, Buffer>,
) -> Result<()> {
    let (rows, shape) = (first.rows, heads.shape(unknown));
    // The kernels' `Factor`. Its terms are either its pixels, or the channels within a head.
    let factor = |buffer: &Buffer, side, sums_pixels: bool| {
        let (own, padded) = (heads.shape(side), padded(heads.shape(side)));
        let [index, term] = if sums_pixels { [1, padded.channels] } else { [padded.channels, 1] };
        let strides = words([padded.size(), own.channels / heads.count, index, term]);
        buffer.holding(rows, own).map(|address| [&[address][..], &strides].concat())
    };
    let (first, second, terms) = match unknown {
        Side::Pairs => {
            (factor(first, Side::Queries, false)?, factor(second, Side::Keys, false)?, heads.width)
        }
        Side::Queries => (factor(first, Side::Pairs, false)?, factor(second, Side::Keys, true)?, heads.keys),
        Side::Keys => {
            (factor(first, Side::Pairs, true)?, factor(second, Side::Queries, true)?, heads.queries)
        }
    };
    let (sink, sizes) =
        (kernels.sink_words(sink, rows, shape)?, words([shape.channels / heads.count, terms]));
    // SAFETY: an `Attend`, whose three buffers hold `rows` samples of their sides' shapes.
    unsafe {
        kernels.queue.launch(
            "attend",
            rows * quads(shape),
            &[&sink, &first, &second, &shape_words(shape), &sizes],
        )
    }
}

pub(super) fn smooth(
    kernels: &GpuKernels,
    function: Smooth,
    (x, shape): (&Buffer, Shape),
    step: Step<&Buffer>,
    tokens: &Tokens<'_, Buffer>,
    sink: Sink<'_, Buffer>,
    scratch: &mut Scratch,
) -> Result<()> {
    // The kernels' `Function`, the rows of a pixel that need sums, and what else the function is told.
    let (number, heads, causal, channel, constant) = match function {
        Smooth::Gelu => (0, 0, false, None, 0.0),
        Smooth::Tanh => (1, 0, false, None, 0.0),
        Smooth::Silu => (2, 0, false, None, 0.0),
        Smooth::Normalise { epsilon } => (3, 1, false, None, epsilon),
        Smooth::Softmax { heads, scale, mask } => (4, heads, mask.causal, mask.padding, scale),
        Smooth::TokenScores { labels } => (5, 1, false, Some(labels), 0.0),
    };
    let (rows, is_scores) = (x.rows, matches!(function, Smooth::TokenScores { .. }));
    let output = if is_scores { Shape { channels: Smooth::TOKEN_SCORES, ..shape } } else { shape };
    let ([y, t, c], result) = match step {
        Step::Value => ([None; 3], output),
        Step::Tangent { y, t } => ([Some(y), Some(t), None], output),
        Step::Pullback { y, c } => ([Some(y), None, Some(c)], shape),
        Step::Curvature { y, t, c } => ([Some(y), Some(t), Some(c)], shape),
    };
    let address = |buffer: Option<&Buffer>, shape| buffer.map_or(Ok(0), |buffer| buffer.holding(rows, shape));
    let sum_count = rows * shape.pixels() * heads;
    let sums = kernels.queue.reserve(&mut scratch.sums, SUMS * sum_count)?.first(SUMS * sum_count)?;
    let operands =
        [x.holding(rows, shape)?, address(y, output)?, address(t, shape)?, address(c, output)?, sums];
    let (sink, tokens) = (kernels.sink_words(sink, rows, result)?, token_words(tokens, channel)?);
    let options = [number, heads.max(1) as u64, causal.into(), constant.to_bits()];
    let fields: &[&[u64]] = &[&sink, &operands, &tokens, &shape_words(shape), &options];
    // SAFETY: a `Smooth` twice, with `rows` samples in each buffer and a `Sums` for each row.
    unsafe {
        kernels.queue.launch("smooth_sums", sum_count, fields)?;
        kernels.queue.launch("smooth", rows * quads(result), fields)
    }
}
