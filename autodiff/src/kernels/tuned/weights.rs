//! From the flat vector's order to the kernels' panels.

use super::buffer::Vectors;
use super::packing::Packing;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, load, vectorised};
use super::threads::{for_each, on_threads};
use super::winograd::{WholeImage, panel_len, transform_panel};
use crate::tensors::with_f32;
use crate::{Result, Tensor};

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
