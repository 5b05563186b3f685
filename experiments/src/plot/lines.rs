//! Line panels: curves, their bands, and guides.

use plotters::style::WHITE;

use super::axes::Plane;
use super::canvas::{Canvas, Pen, Xy};
use super::colour;
use super::figure::{Lines, Panel, Point, Series, Style};

pub const MARKER_RADIUS: f64 = 3.2;
const VERTEX_RADIUS: f64 = 2.4;
/// Up to this many points, a solid curve shows where it was measured.
const FEW_POINTS: usize = 16;
const THIN_WIDTH: f64 = 1.2;

/// `None` if the points are not joined.
pub fn series_pen(style: Style, colour: Option<usize>) -> Option<Pen> {
    let dashes = match style {
        Style::Solid => None,
        Style::Dashed => Some((6.5, 3.5)),
        Style::Dotted => Some((1.8, 2.6)),
        Style::Markers => return None,
    };
    Some(Pen { colour: colour::of_series(colour), width: 1.8, dashes })
}

pub fn marker_pen(colour: Option<usize>) -> Pen {
    Pen { colour: colour::of_series(colour), width: THIN_WIDTH, dashes: Some((3.5, 2.5)) }
}

pub fn reference_pen(colour: Option<usize>) -> Pen {
    Pen { dashes: Some((11.0, 4.0)), ..marker_pen(colour) }
}

pub fn draw(canvas: &mut Canvas, panel: &Panel, lines: &Lines, size: Xy) {
    let points = lines.series.iter().flat_map(|series| &series.points);
    // A gap still counts along x, so that a diverged end of a sweep shows as missing.
    let xs = points.clone().map(|point| point.x).chain(lines.markers.iter().map(|guide| guide.at));
    let ys = points
        .filter(|point| panel.x.admits(point.x) && panel.y.admits(point.y))
        .flat_map(|point| point.band.into_iter().flat_map(|(low, high)| [low, high]).chain([point.y]))
        .chain(lines.references.iter().map(|guide| guide.at));
    let Some(plane) = Plane::draw(canvas, panel, size, xs.collect(), ys.collect()) else { return };

    lines.series.iter().for_each(|series| draw_band(canvas, &plane, series));
    for (index, guide) in lines.markers.iter().enumerate() {
        // Markers at one value stand side by side, or the last would hide the others.
        let twins =
            |among: usize| lines.markers[..among].iter().filter(|other| other.at == guide.at).count() as f64;
        let nudge = (twins(index) - (twins(lines.markers.len()) - 1.0) / 2.0) * 1.5 * THIN_WIDTH;
        if let Some(x) = plane.x(guide.at) {
            canvas.path(&[(x + nudge, size.1), (x + nudge, 0.0)], marker_pen(guide.colour));
        }
    }
    for guide in &lines.references {
        if let Some(y) = plane.y(guide.at) {
            canvas.path(&[(0.0, y), (size.0, y)], reference_pen(guide.colour));
        }
    }
    lines.series.iter().for_each(|series| draw_curve(canvas, &plane, series));
}

/// The unbroken stretches of a series, each point as `place` maps it.
fn stretches<T: Copy>(series: &Series, place: impl Fn(&Point) -> Option<T>) -> Vec<Vec<T>> {
    let placed: Vec<_> = series.points.iter().map(place).collect();
    placed
        .chunk_by(|a, b| series.style != Style::Markers && a.is_some() && b.is_some())
        .filter_map(|stretch| stretch.iter().copied().collect())
        .collect()
}

fn draw_band(canvas: &mut Canvas, plane: &Plane, series: &Series) {
    let colour = colour::of_series(series.colour);
    let edges = |point: &Point| {
        let (low, high) = point.band.filter(|_| plane.y(point.y).is_some())?;
        plane.point(point.x, low).zip(plane.point(point.x, high))
    };
    for stretch in stretches(series, edges) {
        if let [(low, high)] = stretch[..] {
            canvas.path(&[low, high], Pen::solid(colour, THIN_WIDTH));
        } else {
            let (lows, highs) = (stretch.iter().map(|edge| edge.0), stretch.iter().map(|edge| edge.1));
            canvas.shade(&lows.chain(highs.rev()).collect::<Vec<_>>(), colour);
        }
    }
}

fn draw_curve(canvas: &mut Canvas, plane: &Plane, series: &Series) {
    let colour = colour::of_series(series.colour);
    for mut stretch in stretches(series, |point| plane.point(point.x, point.y)) {
        stretch.dedup();
        match series_pen(series.style, series.colour) {
            Some(pen) if stretch.len() > 1 => {
                canvas.path(&stretch, pen);
                if series.style == Style::Solid && series.points.len() <= FEW_POINTS {
                    stretch.iter().for_each(|&vertex| canvas.disc(vertex, VERTEX_RADIUS, colour));
                }
            }
            pen => {
                canvas.disc(stretch[0], MARKER_RADIUS, colour);
                // A lone point cannot show its dashes, so it is hollow instead.
                if pen.is_some_and(|pen| pen.dashes.is_some()) {
                    canvas.disc(stretch[0], MARKER_RADIUS - THIN_WIDTH, WHITE);
                }
            }
        }
    }
}
