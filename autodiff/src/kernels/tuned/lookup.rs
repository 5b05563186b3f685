//! Rows of a table, which lies in panels as the weights of its tied output layer. Each lane takes its own row.

use super::affine::AffinePlan;
use super::buffer::Image;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, vectorised};
use super::writer::Writer;
use crate::Ids;
use crate::kernels::{Sink, Tokens};

/// For each lane, the float at which its row starts. A row's channels are one vector apart.
fn row_starts<S: Isa>(
    plan: &AffinePlan,
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    pixel: usize,
) -> Option<[usize; MAX_LANES]> {
    let start = |row: usize| plan.packing.panels.unit_start(row);
    match ids {
        Ids::Positions => (pixel < plan.output.channels).then(|| [start(pixel); MAX_LANES]),
        Ids::Channel(channel) => {
            let ids: &[f32] =
                bytemuck::cast_slice(&tokens.buffer.values[pixel * tokens.shape.channels + channel..]);
            Some(std::array::from_fn(|lane| start(ids[lane % S::LANES] as usize)))
        }
    }
}

pub(super) fn look_up<S: Isa>(
    simd: S,
    plan: &AffinePlan,
    table: &[Vector<S>],
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    sink: Sink<'_, Image<S>>,
) {
    let (shape, table): (_, &[f32]) = (plan.input, bytemuck::cast_slice(table));
    let writer = Writer::new(simd, sink, shape.size());
    vectorised!(simd, {
        for pixel in 0..shape.pixels() {
            let starts = row_starts(plan, ids, tokens, pixel);
            for channel in 0..shape.channels {
                let mut values = [Lanes::zero(simd).1];
                if let Some(starts) = &starts {
                    for (value, start) in bytemuck::cast_slice_mut(&mut values).iter_mut().zip(starts) {
                        *value = table[start + channel * S::LANES];
                    }
                }
                writer.put(pixel * shape.channels + channel, [Lanes(simd, values[0])]);
            }
        }
    });
}

pub(super) fn add_gradient<S: Isa>(
    plan: &AffinePlan,
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    c: &[Vector<S>],
    sum: &mut [Vector<S>],
) {
    let (shape, sum): (_, &mut [f32]) = (plan.input, bytemuck::cast_slice_mut(sum));
    for (pixel, c) in c[..shape.size()].chunks(shape.channels).enumerate() {
        let Some(starts) = row_starts(plan, ids, tokens, pixel) else { break };
        for (lane, start) in starts[..S::LANES].iter().enumerate() {
            let c = bytemuck::cast_slice::<_, f32>(c)[lane..].iter().step_by(S::LANES);
            sum[*start..].iter_mut().step_by(S::LANES).zip(c).for_each(|(sum, c)| *sum += c);
        }
    }
}
