//! Between the flat vector's order and the kernels' panels.

use super::affine::AffinePlan;
use super::buffer::Vectors;
use super::for_pieces;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, square, transpose, vectorised};
use super::winograd::{POSITIONS, transform_panel};

/// One layer's weights, in every form that a pass needs.
pub(super) struct Weights<S: Isa> {
    pub forward: Packed<S>,
    pub backward: Packed<S>,
    /// The forward panels in the flat vector's order of taps and channels.
    staging: Vectors<S>,
}

pub(super) struct Packed<S: Isa> {
    /// See `Direction`.
    pub panels: Vectors<S>,
    /// `[panel][position][input channel]`, if Winograd's algorithm is used.
    pub transformed: Vectors<S>,
}

impl<S: Isa> Default for Weights<S> {
    fn default() -> Self {
        let empty = || Packed { panels: Vectors::default(), transformed: Vectors::default() };
        Self { forward: empty(), backward: empty(), staging: Vectors::default() }
    }
}

impl<S: Isa> Weights<S> {
    pub fn pack(&mut self, simd: S, plan: &AffinePlan, flat: &[f32], parallel: bool) {
        let AffinePlan { layer, sources, forward, backward, .. } = plan;
        let (fan_in, units) = (layer.fan_in(), forward.output.channels);
        let (weights, biases) = (&flat[layer.weight.clone()], &flat[layer.bias.clone()]);

        let staging = self.staging.sized(units.div_ceil(S::LANES) * fan_in);
        for_pieces(staging, fan_in, parallel, |panel, to| {
            units_to_lanes(simd, &weights[panel * S::LANES * fan_in..], to);
        });
        let panels = self.forward.panels.sized(forward.packed_len(S::LANES));
        for_pieces(panels, forward.panel_len(), parallel, |panel, to| {
            let from = &staging[panel * fan_in..][..fan_in];
            vectorised!(simd, {
                for (to, &source) in to.iter_mut().zip(sources) {
                    *to = from[source];
                }
                to[sources.len()] = simd.partial_load_f32s(biases.get(panel * S::LANES..).unwrap_or(&[]));
            });
        });
        let reversed = self.backward.panels.sized(backward.packed_len(S::LANES));
        for_pieces(reversed, backward.panel_len(), parallel, |panel, to| {
            let first = panel * S::LANES;
            let (channels, taps) = (forward.input.channels, forward.taps);
            vectorised!(simd, {
                for (block, from) in panels.chunks(forward.panel_len()).enumerate() {
                    for tap in 0..taps {
                        let turned = transpose(simd, square(simd, &from[tap * channels..][first..channels]));
                        let to = &mut to[(taps - 1 - tap) * units..][block * S::LANES..units];
                        store_square::<S>(&turned, to);
                    }
                }
            });
        });

        for (direction, packed) in [(forward, &mut self.forward), (backward, &mut self.backward)] {
            if direction.winograd.is_some() {
                let len = POSITIONS * direction.input.channels;
                let transformed =
                    packed.transformed.sized(direction.output.channels.div_ceil(S::LANES) * len);
                let panels = &packed.panels;
                for_pieces(transformed, len, parallel, |panel, to| {
                    transform_panel(simd, &panels[panel * direction.panel_len()..], to);
                });
            }
        }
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
            store_square::<S>(&transpose(simd, rows), to);
        }
    });
}

/// Moves a gradient in the layout of the forward panels to the layer's zeroed part of a flat vector.
pub(super) fn drain<S: Isa>(
    simd: S,
    plan: &AffinePlan,
    sum: &mut [Vector<S>],
    flat: &mut [f32],
    parallel: bool,
) {
    let (fan_in, panel_len) = (plan.layer.fan_in(), plan.forward.panel_len());
    let (weights, biases) = flat.split_at_mut(plan.layer.weight.len());
    for (biases, panel) in biases.chunks_mut(S::LANES).zip(sum.chunks(panel_len)) {
        biases.copy_from_slice(&Lanes(simd, panel[panel_len - 1]).values()[..biases.len()]);
    }
    let mut panels: Vec<_> = weights.chunks_mut(S::LANES * fan_in).zip(sum.chunks_mut(panel_len)).collect();
    for_pieces(&mut panels, 1, parallel, |_, piece| {
        let (weights, panel) = &mut piece[0];
        vectorised!(simd, {
            for (block, places) in plan.places.chunks(S::LANES).enumerate() {
                let mut rows = [Lanes::zero(simd).1; MAX_LANES];
                for (index, row) in rows[..S::LANES].iter_mut().enumerate() {
                    if let Some(&Some(place)) = places.get(index) {
                        *row = panel[place];
                    }
                }
                for (unit, &row) in transpose(simd, rows)[..S::LANES].iter().enumerate() {
                    if let Some(to) = weights.get_mut(unit * fan_in + block * S::LANES..(unit + 1) * fan_in) {
                        simd.partial_store_f32s(to, row);
                    }
                }
            }
            panel.fill(Lanes::zero(simd).1);
        });
    });
}
