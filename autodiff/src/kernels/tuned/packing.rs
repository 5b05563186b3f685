//! Where a layer's weights lie in its panels, and which pixels they join.

use super::panels::Panels;
use crate::kernels::Flow;
use crate::{Affine, Link};

/// Below this many weights, waking another thread costs more than it saves.
const PARALLEL_WEIGHTS: usize = 1 << 15;

/// The workers that [share](crate::engine::schedule::share) the panels of so many weights.
pub(super) fn workers(weights: usize, threads: usize) -> Vec<()> {
    vec![(); if weights < PARALLEL_WEIGHTS { 1 } else { threads }]
}

pub(super) struct Packing {
    pub layer: Affine,
    /// Each panel ends with a vector of biases.
    pub panels: Panels,
    /// Those of the window that ever see the image. The others are not stored.
    pub taps: usize,
    /// For each of one unit's weights in the flat vector, its place in a panel.
    pub places: Vec<Option<usize>>,
}

impl Packing {
    /// Returns the layer's links too, with their taps numbered as in a panel.
    pub fn new(layer: &Affine, lanes: usize) -> (Self, Vec<Link>) {
        let (geometry, mut links) = (layer.geometry, Vec::from_iter(layer.geometry.links()));
        let mut live: Vec<usize> = links.iter().map(|link| link.tap).collect();
        live.sort_unstable();
        live.dedup();
        links.iter_mut().for_each(|link| link.tap = live.partition_point(|&tap| tap < link.tap));
        let (channels, units, taps) = (geometry.input.channels, geometry.output.channels, live.len());
        let mut places = vec![None; layer.fan_in()];
        for place in 0..taps * channels {
            places[place % channels * geometry.window.taps() + live[place / channels]] = Some(place);
        }
        let panels = Panels { flow: Flow::Forward, channels, units, lanes, len: taps * channels + 1 };
        (Self { layer: layer.clone(), panels, taps, places }, links)
    }

    /// The place of the biases in a panel, which is also the number of weights before them.
    pub fn bias_place(&self) -> usize {
        self.panels.len - 1
    }
}

/// The links of the adjoint.
pub(super) fn reversed(links: &[Link]) -> impl Iterator<Item = Link> {
    links.iter().map(|link| Link { output: link.input, tap: link.tap, input: link.output })
}
