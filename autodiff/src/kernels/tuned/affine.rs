//! Planning a layer with weights: which taps matter, and which algorithm runs each direction.

use super::direct::Direct;
use super::panels::Panels;
use super::weight_gradient::{Connections, GradientPlan};
use super::winograd::{Tiling, WholeImage};
use crate::kernels::Flow;
use crate::{Affine, Geometry, Link, Shape, Window};

pub(super) struct AffinePlan {
    pub layer: Affine,
    /// The images as the kernels see them.
    pub input: Shape,
    pub output: Shape,
    /// Each panel ends with a vector of biases.
    pub panels: Panels,
    /// For each tap and input channel of a panel, its place among one unit's weights in the flat vector.
    pub sources: Vec<usize>,
    /// The inverse of `sources`. Taps that only see padding have no place.
    pub places: Vec<Option<usize>>,
    pub forward: Direction,
    pub backward: Direction,
    pub gradient: GradientPlan,
}

pub(super) struct Direction {
    pub direct: Direct,
    /// Where they are faster. At most one is.
    pub winograd: Option<Tiling>,
    pub whole: Option<WholeImage>,
}

impl AffinePlan {
    pub fn new(layer: &Affine, lanes: usize, sheets: usize) -> Self {
        let Geometry { mut input, output, window } = layer.geometry;
        let mut links: Vec<Link> = layer.geometry.links().collect();
        // Taps that only ever see padding are not stored.
        let mut live: Vec<usize> = links.iter().map(|link| link.tap).collect();
        live.sort_unstable();
        live.dedup();
        links.iter_mut().for_each(|link| link.tap = live.partition_point(|&tap| tap < link.tap));
        let channels = 0..input.channels;
        let sources: Vec<usize> =
            live.iter().flat_map(|tap| channels.clone().map(move |c| c * window.taps() + tap)).collect();
        let mut places = vec![None; layer.fan_in()];
        sources.iter().enumerate().for_each(|(place, &source)| places[source] = Some(place));

        let mut taps = live.len();
        if output.pixels() == 1 && taps == input.pixels() {
            // A dense layer: `[pixel][channel]` is as well one pixel with many channels.
            (input, taps) = (Shape::new(input.size(), 1, 1), 1);
            links = vec![Link { output: 0, tap: 0, input: 0 }];
        }
        let reversed =
            links.iter().map(|link| Link { output: link.input, tap: link.tap, input: link.output });

        let (channels, units) = (input.channels, output.channels);
        let panels = Panels { flow: Flow::Forward, channels, units, lanes, len: sources.len() + 1 };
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
            direct: Direct::new(transposed, [output, input], reversed, sheets),
            winograd: tiling(transposed),
            whole: whole(transposed),
        };
        let gradient = GradientPlan::new(
            Connections { input, output, taps, links: &links, lanes, sheets },
            forward.winograd.as_ref(),
        );
        Self { layer: layer.clone(), input, output, panels, sources, places, forward, backward, gradient }
    }
}
