//! Attention's products for one sample. A head need not start at a whole vector, so each is made apart.

use super::turn::pixels_to_lanes;
use super::{Scratch, in_blocks};
use crate::kernels::tuned::product::{Product, Repeat, Run, ScalarsOfB, even_share, pieces, spaced_columns};
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::writer::Writer;
use crate::kernels::{Heads, Side};

pub(super) fn attend<S: Isa>(
    heads: Heads,
    unknown: Side,
    [first, second]: [&[Vector<S>]; 2],
    writer: Writer<'_, S>,
    scratch: &mut Scratch<S>,
) {
    let (simd, Heads { count, width, queries, keys }) = (writer.simd, heads);
    let result = in_blocks(heads.shape(unknown), S::LANES);
    // The floats of one pixel.
    let [channels, pairs] = [width, keys].map(|len| (count * len).next_multiple_of(S::LANES));
    let along_channels = |b_step| ScalarsOfB { row_step: 1, a_step: channels / S::LANES, b_step, bias: None };
    let (a, form, terms, pixel_step) = match unknown {
        Side::Pairs => {
            let turned = scratch.turned.sized(keys.div_ceil(S::LANES) * channels);
            for (keys, to) in pieces(keys, S::LANES).zip(turned.chunks_mut(channels)) {
                pixels_to_lanes(simd, second, keys, to);
            }
            (&*turned, ScalarsOfB { row_step: channels, a_step: 1, b_step: 1, bias: None }, width, channels)
        }
        Side::Queries => (second, along_channels(1), keys, pairs),
        Side::Keys => (second, along_channels(pairs), queries, 1),
    };
    let joined = scratch.joined.sized(result.size());
    joined.fill(Lanes::zero(simd).1);
    for head in 0..count {
        // `own` are the head's floats among the whole vectors that are made for a pixel.
        let (run, own) = if unknown == Side::Pairs {
            (Run { a: head * width * S::LANES, b: head * width, len: terms }, 0..keys)
        } else {
            let skipped = head * width % S::LANES;
            (Run { a: head * width - skipped, b: head * keys, len: terms }, skipped..skipped + width)
        };
        let made = own.end.div_ceil(S::LANES);
        let (staged, columns) = (
            scratch.staged.sized(result.pixels() * made),
            &spaced_columns(result.pixels(), pixel_step, made),
        );
        for rows in pieces(made, even_share(made, ScalarsOfB::MOST_ROWS)) {
            let a = &a[rows.start * form.row_step..];
            Product { form, a, rows: rows.len(), b: first, runs: &[run], columns }
                .write(Repeat::ONCE, Writer::plain(simd, staged, false).after(rows.start));
        }
        for (to, from) in joined.chunks_mut(result.channels).zip(staged.chunks(made)) {
            let from: &[f32] = &bytemuck::cast_slice(from)[own.clone()];
            bytemuck::cast_slice_mut(to)[head * own.len()..][..own.len()].copy_from_slice(from);
        }
    }
    vectorised!(simd, {
        let out = writer;
        for (at, &values) in joined.iter().enumerate() {
            out.put(at, [Lanes(simd, values)]);
        }
    });
}
