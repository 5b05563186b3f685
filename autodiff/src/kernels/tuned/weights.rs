//! Between the flat vector's order and the kernels' panels.

use super::affine::AffinePlan;
use super::buffer::Vectors;
use super::for_each;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, load, store, vectorised};
use super::winograd::{panel_len, transform_panel};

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

impl<S: Isa> Weights<S> {
    pub fn pack(&mut self, simd: S, plan: &AffinePlan, flat: &[f32], parallel: bool) {
        let AffinePlan { layer, places, panels: layout, .. } = plan;
        let (weights, biases, fan_in) =
            (&flat[layer.weight.clone()], &flat[layer.bias.clone()], layer.fan_in());
        let count = layout.units.div_ceil(S::LANES);
        bytemuck::cast_slice_mut(self.biases.sized(count))[..biases.len()].copy_from_slice(biases);
        let winograd = plan.forward.winograd.is_some() || plan.backward.winograd.is_some();
        let whole = plan.forward.whole.as_ref();
        let transformed_len = if winograd { panel_len(layout.channels) } else { layout.len };
        let mut transformed = self
            .transformed
            .sized(if winograd || whole.is_some() { count * transformed_len } else { 0 })
            .chunks_mut(transformed_len);
        let panels = self.panels.sized(layout.total_len()).chunks_mut(layout.len);
        let mut pieces: Vec<_> = panels.map(|panel| (panel, transformed.next())).collect();
        for_each(&mut pieces, parallel, |index, (panel, transformed)| {
            units_to_lanes(simd, &weights[index * S::LANES * fan_in..], places, panel);
            panel[layout.len - 1] = self.biases[index];
            match (transformed, whole) {
                (Some(to), Some(whole)) => whole.transform_panel(simd, panel, to),
                (Some(to), None) => transform_panel(simd, layout.channels, panel, to),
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
                        store(simd, to, row);
                    }
                }
            }
            panel.fill(Lanes::zero(simd).1);
        });
    });
}
