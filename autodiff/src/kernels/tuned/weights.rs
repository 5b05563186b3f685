//! Between the flat vector's order and the kernels' panels.

use super::buffer::Vectors;
use super::packing::Packing;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, load, store, vectorised};
use super::threads::{for_each, on_threads};
use super::winograd::{WholeImage, panel_len, transform_panel};
use crate::tensors::with_f32;
use crate::{Device, Result, Tensor};

/// A layer's plan, as far as its weights are concerned.
pub(super) trait Packed: Sync {
    fn packing(&self) -> &Packing;

    /// The second form in which its algorithms want them.
    fn transformed(&self) -> Option<Transformed<'_>> {
        None
    }
}

#[derive(Clone, Copy)]
pub(super) enum Transformed<'a> {
    Tiles,
    Whole(&'a WholeImage),
}

/// One layer's weights, in every form that a pass needs.
pub(super) struct Weights<S: Isa> {
    pub panels: Vectors<S>,
    /// Panels with Winograd's positions for taps, if that algorithm is used.
    pub transformed: Vectors<S>,
    /// The biases once more, side by side.
    pub biases: Vectors<S>,
}

impl<S: Isa> Default for Weights<S> {
    fn default() -> Self {
        let [panels, transformed, biases] = Default::default();
        Self { panels, transformed, biases }
    }
}

/// Prepares every layer's weights from a flat vector.
pub(super) fn pack<S: Isa>(
    simd: S,
    plans: &[impl Packed],
    flat: &Tensor,
    to: &mut [Weights<S>],
    threads: usize,
) -> Result<()> {
    with_f32(flat, |flat| {
        on_threads(flat.len(), threads, |parallel| {
            for_each(to, parallel, |layer, to| to.pack(simd, &plans[layer], flat, parallel));
        });
    })
}

impl<S: Isa> Weights<S> {
    fn pack(&mut self, simd: S, plan: &impl Packed, flat: &[f32], parallel: bool) {
        let (Packing { layer, places, panels: layout, .. }, form) = (plan.packing(), plan.transformed());
        let (weights, biases, fan_in) =
            (&flat[layer.weight.clone()], &flat[layer.bias.clone()], layer.fan_in());
        let count = layout.units.div_ceil(S::LANES);
        bytemuck::cast_slice_mut(self.biases.sized(count))[..biases.len()].copy_from_slice(biases);
        let each =
            if matches!(form, Some(Transformed::Tiles)) { panel_len(layout.channels) } else { layout.len };
        let mut transformed = self.transformed.sized(form.map_or(0, |_| count * each)).chunks_mut(each);
        let panels = self.panels.sized(layout.total_len()).chunks_mut(layout.len);
        let mut pieces: Vec<_> = panels.map(|panel| (panel, transformed.next())).collect();
        for_each(&mut pieces, parallel, |index, (panel, transformed)| {
            units_to_lanes(simd, &weights[index * S::LANES * fan_in..], places, panel);
            panel[layout.len - 1] = self.biases[index];
            match (transformed, form) {
                (Some(to), Some(Transformed::Whole(whole))) => whole.transform_panel(simd, panel, to),
                (Some(to), _) => transform_panel(simd, layout.channels, panel, to),
                (None, _) => {}
            }
        });
    }
}

/// Turns the next vector's worth of units, each a row with a weight for each of `places`, so that units lie in
/// the lanes.
fn units_to_lanes<S: Isa>(simd: S, weights: &[f32], places: &[Option<usize>], panel: &mut [Vector<S>]) {
    let fan_in = places.len();
    vectorised!(simd, {
        for (block, places) in places.chunks(S::LANES).enumerate() {
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for (unit, row) in rows[..S::LANES].iter_mut().enumerate() {
                *row = load(simd, weights, unit * fan_in + block * S::LANES);
            }
            for (index, &row) in simd.transpose(rows)[..S::LANES].iter().enumerate() {
                if let Some(&Some(place)) = places.get(index) {
                    panel[place] = row;
                }
            }
        }
    });
}

/// sum += scale·part, leaving `part` zero.
pub(super) fn drain_into<S: Isa>(simd: S, sum: &mut Vectors<S>, part: &mut [Vector<S>], scale: f64) {
    let sum = sum.sized(part.len());
    vectorised!(simd, {
        for (sum, part) in sum.iter_mut().zip(part.iter_mut()) {
            *sum = Lanes(simd, *sum).plus_times(scale as f32, Lanes(simd, *part)).1;
            *part = Lanes::zero(simd).1;
        }
    });
}

/// Every layer's sum as one flat vector, leaving the sums zero.
pub(super) fn drain_flat<S: Isa>(
    simd: S,
    plans: &[impl Packed],
    sums: &mut [Vectors<S>],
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
fn drain<S: Isa>(simd: S, plan: &Packing, sum: &mut [Vector<S>], flat: &mut [f32], parallel: bool) {
    let (fan_in, panel_len) = (plan.layer.fan_in(), plan.panels.len);
    let (weights, biases) = flat.split_at_mut(plan.layer.weight.len());
    for (biases, panel) in biases.chunks_mut(S::LANES).zip(sum.chunks(panel_len)) {
        biases.copy_from_slice(&Lanes(simd, panel[panel_len - 1]).values()[..biases.len()]);
    }
    let mut panels: Vec<_> = weights.chunks_mut(S::LANES * fan_in).zip(sum.chunks_mut(panel_len)).collect();
    for_each(&mut panels, parallel, |_, (weights, panel)| {
        vectorised!(simd, {
            for (block, places) in plan.places.chunks(S::LANES).enumerate() {
                let mut rows = [Lanes::zero(simd).1; MAX_LANES];
                for (index, row) in rows[..S::LANES].iter_mut().enumerate() {
                    if let Some(&Some(place)) = places.get(index) {
                        *row = panel[place];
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
