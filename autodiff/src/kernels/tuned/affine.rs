//! Planning a layer with weights: which algorithm runs each direction.

use super::direct::Direct;
use super::packing::{Packing, reversed};
use super::panels::Panels;
use super::pool::PoolPlan;
use super::weight_gradient::{Connections, GradientPlan};
use super::weights::{Packed, Transformed};
use super::winograd::{Tiling, WholeImage};
use crate::kernels::Flow;
use crate::{Affine, Geometry, Link, Shape, Window};

pub(super) struct AffinePlan {
    pub packing: Packing,
    /// The images as the kernels see them.
    pub input: Shape,
    pub output: Shape,
    pub forward: Direction,
    pub backward: Direction,
    pub gradient: GradientPlan,
    /// If its output is stored [halved](super::halved): the average, for a direct pass.
    pub halving: Option<PoolPlan>,
}

pub(super) struct Direction {
    pub direct: Direct,
    /// Where they are faster. At most one is.
    pub winograd: Option<Tiling>,
    pub whole: Option<WholeImage>,
}

impl Packed for AffinePlan {
    fn packing(&self) -> &Packing {
        &self.packing
    }

    fn transformed(&self) -> Option<Transformed<'_>> {
        match self.forward.winograd.is_some() || self.backward.winograd.is_some() {
            true => Some(Transformed::Tiles),
            false => self.forward.whole.as_ref().map(Transformed::Whole),
        }
    }
}

impl AffinePlan {
    pub fn new(layer: &Affine, lanes: usize, sheets: usize, may_halve: bool) -> Self {
        let Geometry { mut input, output, window } = layer.geometry;
        let (packing, mut links) = Packing::new(layer, lanes);
        let mut taps = packing.taps;
        if output.pixels() == 1 && taps == input.pixels() {
            // A dense layer: `[pixel][channel]` is as well one pixel with many channels.
            (input, taps) = (Shape::new(input.size(), 1, 1), 1);
            links = vec![Link { output: 0, tap: 0, input: 0 }];
        }
        let panels = Panels { channels: input.channels, ..packing.panels };
        let transposed = Panels { flow: Flow::Back, ..panels };
        let three_by_three =
            matches!(window, Window { height: 3, width: 3, stride: 1, padding: 0..=2 }) && taps == 9;
        let tiling = |panels| {
            three_by_three.then(|| Tiling::if_faster(panels, layer.geometry, links.len(), sheets)).flatten()
        };
        let whole =
            |panels| three_by_three.then(|| WholeImage::if_faster(panels, layer.geometry, sheets)).flatten();
        let forward = Direction {
            direct: Direct::new(panels, [input, output], links.iter().copied(), sheets),
            winograd: tiling(panels),
            whole: whole(panels),
        };
        let backward = Direction {
            direct: Direct::new(transposed, [output, input], reversed(&links), sheets),
            winograd: tiling(transposed),
            whole: whole(transposed),
        };
        let gradient = GradientPlan::new(
            Connections { input, output, taps, links: &links, lanes, sheets },
            [forward.winograd.as_ref(), backward.winograd.as_ref()],
        );
        let halving = (may_halve && forward.winograd.is_some() && backward.winograd.is_some()).then(|| {
            let halved = Shape::new(output.channels, output.height / 2, output.width / 2);
            PoolPlan::new(Geometry { input: output, output: halved, window: Window::tiling(2) }, sheets)
        });
        Self { packing, input, output, forward, backward, gradient, halving }
    }
}
