//! The weight gradient Σ over pixels of c ⊗ x, summed over the samples or as each sample's squared norm.

use std::ops::Range;

use super::Scratch;
use super::affine::AffinePlan;
use super::direct_gradient::{DirectByLanes, DirectByUnits};
use super::gram::{carry, dot};
use super::halved::Source;
use super::simd::{Isa, Lanes, MAX_LANES, Vector, row_sums, square, vectorised};
use super::winograd::{POSITIONS, Pullback, TRANSFORM_COST, TiledGradient, Tiling};
use crate::{Link, Shape};

/// What eight multiply-adds cost by lanes.
const LANE_COST: usize = 11;

/// What it costs to take one sum from Winograd's positions to the taps.
const TAPS_COST: usize = 150;
/// What it costs to transpose, for each vector.
const TRANSPOSE_COST: usize = 4;
/// By units, fewer input channels than this are no faster.
const FEWEST_ROWS: usize = 6;

/// The two ways to multiply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    /// Each sample's gradient grows in its own lane, which suits norms and narrow layers.
    ByLanes,
    /// c is transposed so that output channels lie in the lanes and the samples are just more terms of the sum.
    /// That saves adding up lanes for every weight of a wide layer.
    ByUnits,
}

pub(super) struct GradientPlan {
    by_lanes: Algorithm,
    /// Where it is faster for a sum.
    by_units: Option<Algorithm>,
    /// Where it is faster to take a sum on the tiles of the pullback.
    with_pullback: Option<TiledGradient>,
}

enum Algorithm {
    DirectByLanes(DirectByLanes),
    DirectByUnits(DirectByUnits),
    Winograd(TiledGradient),
}

/// What a gradient is planned for.
#[derive(Clone, Copy)]
pub(super) struct Connections<'a> {
    pub input: Shape,
    pub output: Shape,
    pub taps: usize,
    pub links: &'a [Link],
    pub lanes: usize,
    pub sheets: usize,
}

impl GradientPlan {
    pub fn new(connections: Connections<'_>, [forward, backward]: [Option<&Tiling>; 2]) -> Self {
        let Connections { input, output, taps, links, lanes, sheets } = connections;
        let (channels, units) = (input.channels, output.channels);
        let tiles = |tiling: &Tiling| sheets * tiling.tile_count();
        let terms =
            |tiling: Option<&Tiling>| tiling.map_or(sheets * links.len(), |tiling| POSITIONS * tiles(tiling));
        // In multiply-adds. Each weight's lanes must be added up.
        let lane_cost = |tiling: Option<&Tiling>| {
            let finish = tiling.map_or(0, |_| TAPS_COST * units) + 8 * taps * units.next_multiple_of(lanes);
            channels * (terms(tiling) * units * LANE_COST / 8 + finish)
        };
        // One image is padded to whole panels and transposed, and the padding is transformed too.
        let unit_cost = |tiling: Option<&Tiling>, rows: usize, transposed: Shape| {
            let padded = transposed.channels.next_multiple_of(lanes);
            let padding = tiling.map_or(0, |_| 3 * (padded - transposed.channels));
            terms(tiling) * (rows.max(FEWEST_ROWS) * padded + padding)
                + TRANSPOSE_COST * sheets * transposed.pixels() * padded
        };
        let plan = |method| match (forward, method) {
            (Some(tiling), _) => Algorithm::Winograd(tiling.plan_gradient(method)),
            (None, Method::ByLanes) => Algorithm::DirectByLanes(DirectByLanes::new(connections)),
            (None, Method::ByUnits) => Algorithm::DirectByUnits(DirectByUnits::new(connections)),
        };
        let (by_lanes, by_units) = (lane_cost(forward), unit_cost(forward, channels, output));
        let with_pullback = forward.zip(backward).and_then(|(forward, backward)| {
            let apart = by_lanes.min(by_units) + TRANSFORM_COST * tiles(forward) * units;
            let turning_back = 2 * TRANSPOSE_COST * taps * channels * units / lanes;
            let costs = [
                (Method::ByLanes, lane_cost(Some(backward))),
                (Method::ByUnits, unit_cost(Some(backward), units, input) + turning_back),
            ];
            let plans = costs.into_iter().map(|(method, cost)| (backward.plan_gradient(method), cost));
            let faster = plans.filter(|(plan, cost)| *cost < apart && backward.has_bands_of(plan));
            Some(faster.min_by_key(|&(_, cost)| cost)?.0)
        });
        Self {
            by_lanes: plan(Method::ByLanes),
            by_units: (by_units < by_lanes).then(|| plan(Method::ByUnits)),
            with_pullback,
        }
    }

    pub fn suits_a_pullback(&self) -> bool {
        self.with_pullback.is_some()
    }
}

/// A layer's input, and the cotangent of its output.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a, S: Isa> {
    pub simd: S,
    pub x: &'a [Vector<S>],
    pub c: Source<'a, S>,
    pub sheets: usize,
}

/// Where gradients go.
pub(super) enum Target<'a, S: Isa> {
    /// Added up over the samples, in the layout of the panels.
    Sum { sum: &'a mut [Vector<S>], panel_len: usize },
    /// Squared, and added up in each lane.
    Squares(&'a mut [f64; MAX_LANES]),
}

impl<S: Isa> Target<'_, S> {
    /// Takes each sample's gradients for one panel's `units`, from its place `first` on. They come as
    /// `[place][unit]`, with room for `height` units.
    pub fn take(
        &mut self,
        simd: S,
        units: Range<usize>,
        first: usize,
        gradients: &[Vector<S>],
        height: usize,
    ) {
        let count = units.len();
        vectorised!(simd, {
            match self {
                Self::Sum { sum, panel_len } => {
                    let sum = &mut sum[units.start / S::LANES * *panel_len + first..];
                    for (sum, gradients) in sum.iter_mut().zip(gradients.chunks(height)) {
                        *sum = (Lanes(simd, *sum) + row_sums(simd, square(simd, &gradients[..count]))).1;
                    }
                }
                Self::Squares(totals) if count == height => carry(totals, dot(simd, gradients, gradients)),
                Self::Squares(totals) => {
                    let mut sum = Lanes::zero(simd);
                    for gradients in gradients.chunks(height) {
                        sum = sum + dot(simd, &gradients[..count], &gradients[..count]);
                    }
                    carry(totals, sum);
                }
            }
        });
    }
}

impl<S: Isa> Operands<'_, S> {
    /// Adds a group's gradient to `sum`, which has the layout of the panels. Only a plan that
    /// [suits a pullback](GradientPlan::suits_a_pullback) may be given one.
    pub fn add(
        self,
        plan: &AffinePlan,
        with_bias: bool,
        sum: &mut [Vector<S>],
        pullback: Option<Pullback<'_, S>>,
        scratch: &mut Scratch<S>,
    ) {
        let (GradientPlan { by_lanes, by_units, with_pullback }, panel_len) =
            (&plan.gradient, plan.packing.panels.len);
        match (plan.backward.winograd.as_ref().zip(with_pullback.as_ref()), &plan.forward.whole) {
            (Some((tiling, tiled)), _) if pullback.is_some() => {
                tiling.gradient(tiled, self, &mut Target::Sum { sum, panel_len }, pullback, scratch)
            }
            (_, Some(whole)) => whole.add_gradient(self, sum, scratch),
            (_, None) => self.weights(
                plan,
                by_units.as_ref().unwrap_or(by_lanes),
                &mut Target::Sum { sum, panel_len },
                scratch,
            ),
        }
        if with_bias && !plan.packing.layer.bias.is_empty() {
            self.biases(plan, &mut Target::Sum { sum, panel_len }, scratch);
        }
    }

    /// Each lane's squared norm in the weights and in the biases, for one sheet.
    pub fn norms(self, plan: &AffinePlan, scratch: &mut Scratch<S>) -> [[f64; 2]; MAX_LANES] {
        let (simd, mut weights, mut biases) = (self.simd, [0.0; MAX_LANES], [0.0; MAX_LANES]);
        self.biases(plan, &mut Target::Squares(&mut biases), scratch);
        if plan.input.pixels() == 1 && plan.output.pixels() == 1 {
            // ‖c ⊗ x‖² = ‖c‖²·‖x‖².
            let x = &self.x[..plan.packing.bias_place()];
            vectorised!(simd, { carry(&mut weights, dot(simd, x, x)) });
            weights.iter_mut().zip(&biases).for_each(|(weights, biases)| *weights *= biases);
        } else {
            self.weights(plan, &plan.gradient.by_lanes, &mut Target::Squares(&mut weights), scratch);
        }
        std::array::from_fn(|lane| [weights[lane], biases[lane]])
    }

    fn weights(
        self,
        plan: &AffinePlan,
        algorithm: &Algorithm,
        target: &mut Target<'_, S>,
        scratch: &mut Scratch<S>,
    ) {
        match (algorithm, &plan.forward.winograd, target) {
            (Algorithm::DirectByLanes(direct), _, target) => direct.multiply(self, target, scratch),
            (Algorithm::DirectByUnits(direct), _, Target::Sum { sum, .. }) => direct.add(self, sum, scratch),
            (Algorithm::Winograd(tiled), Some(tiling), target) => {
                tiling.gradient(tiled, self, target, None, scratch)
            }
            _ => unreachable!("the plan has no such algorithm"),
        }
    }

    fn biases(self, plan: &AffinePlan, target: &mut Target<'_, S>, scratch: &mut Scratch<S>) {
        /// Narrow pixels are added up in rows of about this many vectors.
        const ROW: usize = 32;
        let (simd, units) = (self.simd, plan.output.channels);
        let len = units * ROW.div_ceil(units);
        let sums = scratch.sums.sized(len);
        vectorised!(simd, { sums.fill(Lanes::zero(simd).1) });
        let pixels = (plan.output, 0..self.sheets * plan.output.pixels());
        self.c.stretches(simd, pixels, (&mut scratch.whole.values, 4 * len / units), |_, c| {
            add_rows(simd, c, sums)
        });
        vectorised!(simd, {
            for at in (units..len).rev() {
                sums[at - units] = simd.add_f32s(sums[at - units], sums[at]);
            }
        });
        let sums = &sums[..units];
        for (sums, first) in sums.chunks(S::LANES).zip((0..).step_by(S::LANES)) {
            target.take(simd, first..first + sums.len(), plan.packing.bias_place(), sums, sums.len());
        }
    }
}

/// Adds each row of `values` to `sums`, which is as long as one.
fn add_rows<S: Isa>(simd: S, values: &[Vector<S>], sums: &mut [Vector<S>]) {
    vectorised!(simd, {
        let (len, sums) = (sums.len(), sums);
        let blocks = values.chunks_exact(4 * len);
        for row in blocks.remainder().chunks(len) {
            for (sum, &value) in sums.iter_mut().zip(row) {
                *sum = simd.add_f32s(*sum, value);
            }
        }
        for block in blocks {
            let [a, b, c, d] = [&block[..len], &block[len..], &block[2 * len..], &block[3 * len..]];
            for (sum, ((a, b), (c, d))) in sums.iter_mut().zip(a.iter().zip(b).zip(c.iter().zip(d))) {
                *sum = simd.add_f32s(*sum, simd.add_f32s(simd.add_f32s(*a, *b), simd.add_f32s(*c, *d)));
            }
        }
    });
}

/// Fills `to` from pixels of `[unit]` with samples in the lanes, as `[panel][sample]` with units in the lanes.
/// Its pixels are `step` apart.
pub(super) fn transpose_pixels<S: Isa>(
    simd: S,
    from: &[Vector<S>],
    units: usize,
    (to, step): (&mut [Vector<S>], usize),
) {
    vectorised!(simd, {
        for (from, to) in from.chunks(units).zip(to.chunks_mut(step)) {
            let (whole, mut to) = (from.chunks_exact(S::LANES), to.chunks_exact_mut(S::LANES));
            let rest = whole.remainder();
            for (from, to) in whole.zip(&mut to) {
                to.copy_from_slice(&simd.transpose(square(simd, from))[..S::LANES]);
            }
            if let (false, Some(to)) = (rest.is_empty(), to.next()) {
                to.copy_from_slice(&simd.transpose(square(simd, rest))[..S::LANES]);
            }
        }
    });
}
