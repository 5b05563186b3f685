//! Attention's products. Every sample has its own matrices, so both operands are whole vectors.

use super::Scratch;
use super::product::{ByLane, Product, Repeat, Run, spaced_columns};
use super::simd::{Isa, Vector};
use super::writer::Writer;
use crate::kernels::{Heads, Side};

pub(super) fn attend<S: Isa>(
    heads: Heads,
    unknown: Side,
    [first, second]: [&[Vector<S>]; 2],
    writer: Writer<'_, S>,
    scratch: &mut Scratch<S>,
) {
    let Heads { count, width, queries, keys } = heads;
    let (channels, pairs) = (count * width, count * keys);
    // A result's consecutive channels are the rows, which must be consecutive in `a` as well.
    let (a, rows, a_step, terms, b_step, columns, repeat) = match unknown {
        Side::Pairs => {
            let transposed = scratch.transposed.sized(channels * keys);
            for (key, vectors) in second.chunks(channels).take(keys).enumerate() {
                vectors
                    .iter()
                    .enumerate()
                    .for_each(|(channel, &vector)| transposed[channel * keys + key] = vector);
            }
            let repeat = Repeat { count, a: width * keys, b: width, out: keys };
            (&*transposed, keys, keys, width, 1, spaced_columns(queries, channels, pairs), repeat)
        }
        Side::Queries | Side::Keys => {
            let repeat = Repeat { count, a: width, b: keys, out: width };
            match unknown {
                Side::Queries => {
                    (second, width, channels, keys, 1, spaced_columns(queries, pairs, channels), repeat)
                }
                _ => (second, width, channels, queries, pairs, spaced_columns(keys, 1, channels), repeat),
            }
        }
    };
    let (form, runs) = (ByLane { a_step, b_step }, &[Run { a: 0, b: 0, len: terms }]);
    Product { form, a, rows, b: first, runs, columns: &columns }.write(repeat, writer);
}
