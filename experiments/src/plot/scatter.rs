//! Scatter panels.

use super::axes::{self, Plane};
use super::canvas::{Canvas, Xy};
use super::colour::{self, ColourMap};
use super::figure::{Panel, Scatter};
use super::scale::Scale;

const RADIUS: f64 = 3.8;
/// A dark rim keeps the map's pale end visible on white, and overlapping points apart.
const RIM: f64 = 0.6;

pub fn draw(canvas: &mut Canvas, panel: &Panel, scatter: &Scatter, size: Xy) {
    let points = scatter.points.iter().filter(|point| panel.x.admits(point.x) && panel.y.admits(point.y));
    let (xs, ys) = points.clone().map(|point| (point.x, point.y)).unzip();
    let Some(plane) = Plane::draw(canvas, panel, size, xs, ys) else { return };
    let scale = Scale::fit(&scatter.scale, points.clone().map(|point| point.value), 0.0);
    for (centre, value) in points.filter_map(|point| Some((plane.point(point.x, point.y)?, point.value))) {
        canvas.disc(centre, RADIUS + RIM, colour::INK);
        canvas.disc(centre, RADIUS, ColourMap::Viridis.at(scale.and_then(|scale| scale.fraction(value))));
    }
    if let Some(scale) = scale {
        axes::colour_bar(canvas, &scatter.scale.label, &scale, ColourMap::Viridis, size.1);
    }
}
