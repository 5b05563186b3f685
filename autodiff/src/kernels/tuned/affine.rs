//! Planning a layer with weights: which taps matter, and which algorithm runs each direction.

use super::direct::Direction;
use super::weight_gradient::GradientPlan;
use super::winograd::Tiling;
use crate::{Affine, Geometry, Link, Shape, Window};

pub(super) struct AffinePlan {
    pub layer: Affine,
    /// For each tap and input channel of a forward panel, its place among one unit's weights in the flat vector.
    pub sources: Vec<usize>,
    /// The inverse of `sources`. Taps that only see padding have no place.
    pub places: Vec<Option<usize>>,
    pub forward: Direction,
    /// The adjoint, as a convolution of its own with the taps reversed.
    pub backward: Direction,
    pub gradient: GradientPlan,
}

impl AffinePlan {
    pub fn new(layer: &Affine, lanes: usize) -> Self {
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
        let reversed = links.iter().map(|link| Link {
            output: link.input,
            tap: taps - 1 - link.tap,
            input: link.output,
        });

        let three_by_three =
            matches!(window, Window { height: 3, width: 3, stride: 1, padding: 0..=2 }) && taps == 9;
        let tiling = |from, to, padding: usize| Tiling::if_faster(from, to, padding, links.len());
        let forward = three_by_three.then(|| tiling(input, output, window.padding)).flatten();
        let backward = three_by_three.then(|| tiling(output, input, 2 - window.padding)).flatten();
        Self {
            layer: layer.clone(),
            sources,
            places,
            gradient: GradientPlan::new(input, output, taps, &links, forward.as_ref(), lanes),
            backward: Direction::new(output, input, taps, reversed, backward, lanes),
            forward: Direction::new(input, output, taps, links.into_iter(), forward, lanes),
        }
    }
}
