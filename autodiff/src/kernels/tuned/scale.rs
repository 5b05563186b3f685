//! γ·x̂ + β in each channel. The panels hold a vector of γ and a vector of β in turn.

use super::buffer::Image;
use super::gram::{carry, dot};
use super::simd::{Isa, Lanes, MAX_LANES, Vector, row_sums, square, vectorised};
use super::weights::Weights;
use super::writer::Writer;
use super::{Scratch, Tuned};
use crate::kernels::{Scaling, Sink};

/// One channel's factor and bias. Without weights they are 1 and 0.
#[inline(always)]
fn coefficients<S: Isa>(weights: Option<&Weights<S>>, channel: usize, with_bias: bool) -> [f32; 2] {
    let Some(weights) = weights else { return [1.0, 0.0] };
    let panel: &[f32] = bytemuck::cast_slice(&weights.panels[channel / S::LANES * 2..]);
    [panel[channel % S::LANES], if with_bias { panel[S::LANES + channel % S::LANES] } else { 0.0 }]
}

pub(super) fn apply<S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Tuned<S>>,
    weights: &Weights<S>,
    x: &[Vector<S>],
    sink: Sink<'_, Image<S>>,
    scratch: &mut Scratch<S>,
) {
    let shape = scaling.plan.packing.layer.geometry.output;
    let joined: &mut [f32] = bytemuck::cast_slice_mut(scratch.sums.sized(shape.channels));
    let joined = &mut joined.as_chunks_mut::<2>().0[..shape.channels];
    for (channel, joined) in joined.iter_mut().enumerate() {
        let [gamma, beta] = coefficients(Some(weights), channel, scaling.is_value);
        let [factor, bias] = coefficients(scaling.frozen, channel, scaling.is_value);
        *joined = [gamma * factor, gamma * bias + beta];
    }
    let writer = Writer::new(simd, sink, shape.size());
    vectorised!(simd, {
        for (pixel, x) in x[..shape.size()].chunks(shape.channels).enumerate() {
            for (channel, (&x, &[factor, bias])) in x.iter().zip(&*joined).enumerate() {
                writer.put(
                    pixel * shape.channels + channel,
                    [Lanes::splat(simd, bias).plus_times(factor, Lanes(simd, x))],
                );
            }
        }
    });
}

/// Each sample's gradients of γ and of β, by channel.
fn gradients<'a, S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Tuned<S>>,
    [x, c]: [&Image<S>; 2],
    scratch: &'a mut Scratch<S>,
) -> [&'a [Vector<S>]; 2] {
    let shape = scaling.plan.packing.layer.geometry.output;
    let (gammas, betas) = (scratch.inputs.sized(shape.channels), scratch.sums.sized(shape.channels));
    vectorised!(simd, {
        gammas.fill(Lanes::zero(simd).1);
        betas.fill(Lanes::zero(simd).1);
        for (x, c) in x.values[..shape.size()].chunks(shape.channels).zip(c.values.chunks(shape.channels)) {
            for ((gamma, beta), (&x, &c)) in gammas.iter_mut().zip(betas.iter_mut()).zip(x.iter().zip(c)) {
                *gamma = Lanes(simd, *gamma).plus_product(Lanes(simd, x), Lanes(simd, c)).1;
                *beta = (Lanes(simd, *beta) + Lanes(simd, c)).1;
            }
        }
        for (channel, (gamma, &beta)) in gammas.iter_mut().zip(&*betas).enumerate() {
            let [factor, bias] = coefficients(scaling.frozen, channel, scaling.is_value);
            *gamma = (Lanes(simd, *gamma) * factor).plus_times(bias, Lanes(simd, beta)).1;
        }
    });
    [gammas, betas]
}

pub(super) fn add_gradient<S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Tuned<S>>,
    x_and_c: [&Image<S>; 2],
    sum: &mut [Vector<S>],
    scratch: &mut Scratch<S>,
) {
    let gradients = gradients(simd, scaling, x_and_c, scratch);
    vectorised!(simd, {
        for (place, gradients) in gradients[..if scaling.is_value { 2 } else { 1 }].iter().enumerate() {
            for (panel, gradients) in sum.chunks_mut(2).zip(gradients.chunks(S::LANES)) {
                panel[place] = (Lanes(simd, panel[place]) + row_sums(simd, square(simd, gradients))).1;
            }
        }
    });
}

pub(super) fn gradient_norms<S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Tuned<S>>,
    x_and_c: [&Image<S>; 2],
    scratch: &mut Scratch<S>,
) -> [[f64; 2]; MAX_LANES] {
    let [gammas, betas] = gradients(simd, scaling, x_and_c, scratch).map(|gradients| {
        let mut squares = [0.0; MAX_LANES];
        vectorised!(simd, { carry(&mut squares, dot(simd, gradients, gradients)) });
        squares
    });
    std::array::from_fn(|lane| [gammas[lane], betas[lane]])
}
