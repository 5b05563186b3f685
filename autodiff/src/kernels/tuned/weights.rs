//! From the flat vector's order to the kernels' panels.

use super::buffer::Vectors;
use super::packing::{Packing, workers};
use super::simd::{Isa, Lanes, MAX_LANES, Vector, load, vectorised};
use super::winograd::{WholeImage, panel_len, transform_panel};
use crate::engine::schedule::share;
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
        let pieces: Vec<_> = plans.iter().zip(to).flat_map(|(plan, to)| to.pieces(plan, flat)).collect();
        share(&mut workers(flat.len(), threads), pieces.into_iter(), |(), _, piece| piece.pack(simd));
    })
}

/// One vector's worth of a layer's units, and where their weights go.
struct Piece<'a, S: Isa> {
    packing: &'a Packing,
    /// The layer's, from the first of those units on.
    weights: &'a [f32],
    biases: Vector<S>,
    panel: &'a mut [Vector<S>],
    transformed: Option<(Transformed<'a>, &'a mut [Vector<S>])>,
}

impl<S: Isa> Weights<S> {
    /// Takes the layer's biases, and makes room for its weights.
    fn pieces<'a>(
        &'a mut self,
        plan: &'a impl Packed,
        flat: &'a [f32],
    ) -> impl Iterator<Item = Piece<'a, S>> {
        let (packing @ Packing { layer, panels: layout, .. }, form) = (plan.packing(), plan.transformed());
        let count = layout.units.div_ceil(S::LANES);
        let biases = self.biases.sized(count);
        bytemuck::cast_slice_mut(biases)[..layer.bias.len()].copy_from_slice(&flat[layer.bias.clone()]);
        let each =
            if matches!(form, Some(Transformed::Tiles)) { panel_len(layout.channels) } else { layout.len };
        let mut transformed = self.transformed.sized(form.map_or(0, |_| count * each)).chunks_mut(each);
        let panels = self.panels.sized(layout.total_len()).chunks_mut(layout.len);
        panels.zip(&*biases).enumerate().map(move |(index, (panel, &biases))| Piece {
            packing,
            weights: &flat[layer.weight.clone()][index * S::LANES * layer.fan_in()..],
            biases,
            panel,
            transformed: form.zip(transformed.next()),
        })
    }
}

impl<S: Isa> Piece<'_, S> {
    fn pack(self, simd: S) {
        let Self { packing, weights, biases, panel, transformed } = self;
        units_to_lanes(simd, weights, &packing.places, panel);
        panel[packing.bias_place()] = biases;
        match transformed {
            Some((Transformed::Whole(whole), to)) => whole.transform_panel(simd, panel, to),
            Some((Transformed::Tiles, to)) => transform_panel(simd, packing.panels.channels, panel, to),
            None => {}
        }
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
