//! Rows of a table for one sample. In the table's panels, a row's channels are one vector apart.

use super::convolution::Convolutions;
use super::token;
use crate::Ids;
use crate::kernels::tuned::buffer::Image;
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::writer::Writer;
use crate::kernels::{Sink, Tokens};

/// The floats of the table that hold a pixel's row. Past the last position there are none.
fn row<S: Isa>(
    plan: &Convolutions,
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    pixel: usize,
) -> impl Iterator<Item = usize> + use<S> {
    let panels = plan.packing.panels;
    let row = match ids {
        Ids::Positions => pixel,
        Ids::Channel(channel) => token(tokens, pixel, channel) as usize,
    };
    (panels.unit_start(row)..).step_by(S::LANES).take(if row < panels.units { panels.channels } else { 0 })
}

pub(super) fn look_up<S: Isa>(
    simd: S,
    plan: &Convolutions,
    table: &[Vector<S>],
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    sink: Sink<'_, Image<S>>,
) {
    let (shape, table): (_, &[f32]) = (plan.input, bytemuck::cast_slice(table));
    let writer = Writer::new(simd, sink, shape.size());
    vectorised!(simd, {
        for pixel in 0..shape.pixels() {
            let mut places = row(plan, ids, tokens, pixel);
            for block in 0..shape.channels {
                let mut values = [Lanes::zero(simd).1];
                for (value, place) in bytemuck::cast_slice_mut(&mut values).iter_mut().zip(&mut places) {
                    *value = table[place];
                }
                writer.put(pixel * shape.channels + block, [Lanes(simd, values[0])]);
            }
        }
    });
}

pub(super) fn add_gradient<S: Isa>(
    plan: &Convolutions,
    ids: Ids,
    tokens: &Tokens<'_, Image<S>>,
    c: &[Vector<S>],
    sum: &mut [Vector<S>],
) {
    let (shape, sum): (_, &mut [f32]) = (plan.input, bytemuck::cast_slice_mut(sum));
    for (pixel, c) in c[..shape.size()].chunks(shape.channels).enumerate() {
        let c: &[f32] = bytemuck::cast_slice(c);
        row(plan, ids, tokens, pixel).zip(c).for_each(|(place, c)| sum[place] += c);
    }
}
