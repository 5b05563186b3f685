//! γ·x̂ + β in each channel. Each block of channels has a panel of two vectors, γ and β.

use super::Single;
use crate::kernels::tuned::buffer::{Image, Vectors};
use crate::kernels::tuned::simd::{Isa, Lanes, Vector, vectorised};
use crate::kernels::tuned::weights::Weights;
use crate::kernels::tuned::writer::Writer;
use crate::kernels::{Scaling, Sink};

/// One block's factors and biases. Without weights they are 1 and 0.
#[inline(always)]
fn coefficients<S: Isa>(
    simd: S,
    weights: Option<&Weights<S>>,
    block: usize,
    with_bias: bool,
) -> [Lanes<S>; 2] {
    let zero = Lanes::zero(simd);
    let Some(Weights { panels, .. }) = weights else { return [Lanes::splat(simd, 1.0), zero] };
    [Lanes(simd, panels[2 * block]), if with_bias { Lanes(simd, panels[2 * block + 1]) } else { zero }]
}

pub(super) fn apply<S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Single<S>>,
    weights: &Weights<S>,
    x: &Image<S>,
    sink: Sink<'_, Image<S>>,
    spare: &mut Vectors<S>,
) {
    let shape = scaling.plan.output;
    let (writer, joined) = (Writer::new(simd, sink, shape.size()), spare.sized(2 * shape.channels));
    vectorised!(simd, {
        let joined = joined.as_chunks_mut::<2>().0;
        for (block, joined) in joined.iter_mut().enumerate() {
            let [gamma, beta] = coefficients(simd, Some(weights), block, scaling.is_value);
            let [factor, bias] = coefficients(simd, scaling.frozen, block, scaling.is_value);
            *joined = [(gamma * factor).1, (gamma * bias + beta).1];
        }
        for (pixel, x) in x.values[..shape.size()].chunks(shape.channels).enumerate() {
            for (block, (&x, &[factor, bias])) in x.iter().zip(&*joined).enumerate() {
                let y = Lanes(simd, bias).plus_product(Lanes(simd, factor), Lanes(simd, x));
                writer.put(pixel * shape.channels + block, [y]);
            }
        }
    });
}

pub(super) fn add_gradient<S: Isa>(
    simd: S,
    scaling: &Scaling<'_, Single<S>>,
    [x, c]: [&Image<S>; 2],
    sum: &mut [Vector<S>],
) {
    let (shape, writer) = (scaling.plan.output, Writer::plain(simd, sum, true));
    vectorised!(simd, {
        for block in 0..shape.channels {
            let [mut products, mut total] = [Lanes::zero(simd); 2];
            for at in (block..shape.size()).step_by(shape.channels) {
                let c = Lanes(simd, c.values[at]);
                (products, total) = (products.plus_product(Lanes(simd, x.values[at]), c), total + c);
            }
            let [factor, bias] = coefficients(simd, scaling.frozen, block, scaling.is_value);
            let beta = if scaling.is_value { total } else { Lanes::zero(simd) };
            writer.put(2 * block, [(products * factor).plus_product(bias, total), beta]);
        }
    });
}
