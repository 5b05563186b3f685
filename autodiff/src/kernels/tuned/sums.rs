//! Adding up the groups' gradients, and taking them from the kernels' panels to the flat vector's order.

use super::buffer::Vectors;
use super::packing::{Packing, workers};
use super::simd::{Isa, Lanes, MAX_LANES, Vector, store, vectorised};
use super::weights::Packed;
use crate::engine::schedule::share;
use crate::tensors::with_f32_mut;
use crate::{DType, Device, Result, Tensor};

/// The vectors that are worth waking a thread for.
const SHARE: usize = 1 << 14;

/// A sum of one layer's gradients.
pub(super) struct Sum<S: Isa> {
    /// In the layout of the panels, or empty.
    values: Vectors<S>,
    /// In a pass's total that has had a part, the factor that the values lack.
    factor: Option<f32>,
}

impl<S: Isa> Default for Sum<S> {
    fn default() -> Self {
        Self { values: Vectors::default(), factor: None }
    }
}

impl<S: Isa> Sum<S> {
    /// Where a group adds its gradient.
    pub fn panels(&mut self, packing: &Packing) -> &mut [Vector<S>] {
        self.values.sized(packing.panels.total_len())
    }

    /// self += scale·part, leaving `part` zero. The first part is only handed over.
    pub fn take(&mut self, simd: S, part: &mut Self, scale: f32, threads: usize) {
        if part.values.is_empty() {
            return;
        }
        let Some(factor) = self.factor.replace(1.0) else {
            std::mem::swap(&mut self.values, &mut part.values);
            self.factor = Some(scale);
            return;
        };
        let shares = self.values.chunks_mut(SHARE).zip(part.values.chunks_mut(SHARE));
        share(&mut vec![(); threads], shares, |(), _, (sum, part)| {
            vectorised!(simd, {
                let (factor, scale) = (factor, scale);
                for (sum, part) in sum.iter_mut().zip(part) {
                    *sum = (Lanes(simd, *sum) * factor).plus_times(scale, Lanes(simd, *part)).1;
                    *part = Lanes::zero(simd).1;
                }
            });
        });
    }
}

/// Every layer's sum as one flat vector, in `spare` if there is one, leaving the sums zero.
pub(super) fn drain_flat<S: Isa>(
    simd: S,
    plans: &[impl Packed],
    sums: &mut [Sum<S>],
    spare: Option<&Tensor>,
    threads: usize,
) -> Result<Tensor> {
    let len = plans.last().map_or(0, |plan| plan.packing().layer.bias.end);
    let flat = spare.cloned().map_or_else(|| Tensor::zeros(len, DType::F32, &Device::Cpu), Ok)?;
    with_f32_mut(&flat, |mut rest| {
        let mut panels = Vec::new();
        for (packing, sum) in plans.iter().map(Packed::packing).zip(sums) {
            let own;
            (own, rest) = rest.split_at_mut(packing.layer.range().len());
            let Some(factor) = sum.factor.take() else {
                own.fill(0.0);
                continue;
            };
            let (weights, biases) = own.split_at_mut(packing.layer.weight.len());
            for (biases, panel) in biases.chunks_mut(S::LANES).zip(sum.values.chunks(packing.panels.len)) {
                store(simd, biases, (Lanes(simd, panel[packing.bias_place()]) * factor).1);
            }
            let weights = weights.chunks_mut(S::LANES * packing.layer.fan_in());
            let pairs = sum.values.chunks_mut(packing.panels.len).zip(weights);
            panels.extend(pairs.map(|(panel, weights)| (packing, factor, panel, weights)));
        }
        share(&mut workers(len, threads), panels.into_iter(), |(), _, (packing, factor, panel, weights)| {
            lanes_to_units(simd, panel, factor, &packing.places, weights);
        });
    })?;
    Ok(flat)
}

/// Writes factor·panel as one row for each unit, with a weight for each of `places`, and leaves the panel zero.
fn lanes_to_units<S: Isa>(
    simd: S,
    panel: &mut [Vector<S>],
    factor: f32,
    places: &[Option<usize>],
    weights: &mut [f32],
) {
    let fan_in = places.len();
    vectorised!(simd, {
        for (block, places) in places.chunks(S::LANES).enumerate() {
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for (index, row) in rows[..S::LANES].iter_mut().enumerate() {
                if let Some(&Some(place)) = places.get(index) {
                    *row = (Lanes(simd, panel[place]) * factor).1;
                }
            }
            for (unit, &row) in simd.transpose(rows)[..S::LANES].iter().enumerate() {
                if let Some(to) = weights.get_mut(unit * fan_in + block * S::LANES..(unit + 1) * fan_in) {
                    store(simd, to, row);
                }
            }
        }
        panel.fill(Lanes::zero(simd).1);
    });
}
