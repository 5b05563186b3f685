//! Adding up the groups' gradients, and taking them from the kernels' panels to the flat vector's order.

use super::buffer::Vectors;
use super::packing::Packing;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, store, vectorised};
use super::threads::{for_each, on_threads};
use super::weights::Packed;
use crate::engine::schedule::share;
use crate::{Device, Result, Tensor};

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

/// Every layer's sum as one flat vector, leaving the sums zero.
pub(super) fn drain_flat<S: Isa>(
    simd: S,
    plans: &[impl Packed],
    sums: &mut [Sum<S>],
    threads: usize,
) -> Result<Tensor> {
    let len = plans.last().map_or(0, |plan| plan.packing().layer.bias.end);
    let mut flat = vec![0.0; len];
    let mut rest = &mut flat[..];
    let slices = plans.iter().filter_map(|plan| rest.split_off_mut(..plan.packing().layer.range().len()));
    let mut layers: Vec<_> = slices.zip(sums).collect();
    on_threads(len, threads, |parallel| {
        for_each(&mut layers, parallel, |layer, (flat, sum)| {
            drain(simd, plans[layer].packing(), sum, flat, parallel);
        });
    });
    Ok(Tensor::from_vec(flat, len, &Device::Cpu)?)
}

/// Moves a gradient in the layout of the panels to the layer's zeroed part of a flat vector.
fn drain<S: Isa>(simd: S, plan: &Packing, sum: &mut Sum<S>, flat: &mut [f32], parallel: bool) {
    let Some(factor) = sum.factor.take() else { return };
    let sum = &mut sum.values;
    let (fan_in, panel_len) = (plan.layer.fan_in(), plan.panels.len);
    let (weights, biases) = flat.split_at_mut(plan.layer.weight.len());
    for (biases, panel) in biases.chunks_mut(S::LANES).zip(sum.chunks(panel_len)) {
        biases.copy_from_slice(&(Lanes(simd, panel[panel_len - 1]) * factor).values()[..biases.len()]);
    }
    let mut panels: Vec<_> = weights.chunks_mut(S::LANES * fan_in).zip(sum.chunks_mut(panel_len)).collect();
    for_each(&mut panels, parallel, |_, (weights, panel)| {
        vectorised!(simd, {
            for (block, places) in plan.places.chunks(S::LANES).enumerate() {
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
    });
}
