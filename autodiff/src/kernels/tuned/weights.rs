//! Between the flat vector's order and the kernels' panels.

use super::affine::AffinePlan;
use super::buffer::Vectors;
use super::for_each;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, vectorised};
use super::winograd::{panel_len, transform_panel};

/// One layer's weights, in every form that a pass needs.
pub(super) struct Weights<S: Isa> {
    pub panels: Vectors<S>,
    /// Panels with Winograd's positions for taps, if that algorithm is used.
    pub transformed: Vectors<S>,
    /// The biases once more, side by side.
    pub biases: Vectors<S>,
    /// The panels in the flat vector's order of taps and channels.
    staging: Vectors<S>,
}

impl<S: Isa> Default for Weights<S> {
    fn default() -> Self {
        let [panels, transformed, biases, staging] = Default::default();
        Self { panels, transformed, biases, staging }
    }
}

impl<S: Isa> Weights<S> {
    pub fn pack(&mut self, simd: S, plan: &AffinePlan, flat: &[f32], parallel: bool) {
        let AffinePlan { layer, sources, panels: layout, .. } = plan;
        let (weights, biases, fan_in) =
            (&flat[layer.weight.clone()], &flat[layer.bias.clone()], layer.fan_in());
        let count = layout.units.div_ceil(S::LANES);
        bytemuck::cast_slice_mut(self.biases.sized(count))[..biases.len()].copy_from_slice(biases);
        let winograd = plan.forward.winograd.is_some() || plan.backward.winograd.is_some();
        let transformed_len = panel_len(layout.channels);
        let mut transformed = self
            .transformed
            .sized(if winograd { count * transformed_len } else { 0 })
            .chunks_mut(transformed_len);
        let staged = self.staging.sized(count * fan_in).chunks_mut(fan_in);
        let panels = self.panels.sized(layout.total_len()).chunks_mut(layout.len);
        let mut pieces: Vec<_> =
            staged.zip(panels).map(|(staged, panel)| (staged, panel, transformed.next())).collect();
        for_each(&mut pieces, parallel, |index, (staged, panel, transformed)| {
            units_to_lanes(simd, &weights[index * S::LANES * fan_in..], staged);
            vectorised!(simd, {
                for (to, &source) in panel.iter_mut().zip(sources) {
                    *to = staged[source];
                }
                panel[sources.len()] = simd.partial_load_f32s(biases.get(index * S::LANES..).unwrap_or(&[]));
            });
            if let Some(transformed) = transformed {
                transform_panel(simd, layout.channels, panel, transformed);
            }
        });
    }
}

/// Stores as many rows of a square as `to` has room for.
#[inline(always)]
fn store_square<S: Isa>(square: &[Vector<S>; MAX_LANES], to: &mut [Vector<S>]) {
    for (index, &row) in square[..S::LANES].iter().enumerate() {
        if let Some(to) = to.get_mut(index) {
            *to = row;
        }
    }
}

/// Turns the next vector's worth of units, each a row of `to.len()` weights, so that units lie in the lanes.
fn units_to_lanes<S: Isa>(simd: S, weights: &[f32], to: &mut [Vector<S>]) {
    let fan_in = to.len();
    vectorised!(simd, {
        for (block, to) in to.chunks_mut(S::LANES).enumerate() {
            let mut rows = [Lanes::zero(simd).1; MAX_LANES];
            for (unit, row) in rows[..S::LANES].iter_mut().enumerate() {
                *row = simd.partial_load_f32s(weights.get(unit * fan_in + block * S::LANES..).unwrap_or(&[]));
            }
            store_square::<S>(&simd.transpose(rows), to);
        }
    });
}

/// Moves a gradient in the layout of the panels to the layer's zeroed part of a flat vector.
pub(super) fn drain<S: Isa>(
    simd: S,
    plan: &AffinePlan,
    sum: &mut [Vector<S>],
    flat: &mut [f32],
    parallel: bool,
) {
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
                        simd.partial_store_f32s(to, row);
                    }
                }
            }
            panel.fill(Lanes::zero(simd).1);
        });
    });
}
