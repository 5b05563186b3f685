//! What surrounds a panel's data: frame, ticks, axis labels and colour bars.
//!
//! A panel's canvas has its origin at the frame's top left corner.

use plotters::style::RGBColor;

use super::canvas::{Anchor, Canvas, Pen, TextStyle, Xy};
use super::colour::{self, ColourMap};
use super::figure::Panel;
use super::font;
use super::scale::Scale;
use super::ticks::{self, Direction};

const FRAME_PEN: Pen = Pen::solid(colour::MUTED, 1.0);
const GRID_PEN: Pen = Pen::solid(colour::GRID, 1.0);
const TICK_LENGTH: f64 = 4.5;
const MINOR_TICK_LENGTH: f64 = 2.5;
const TICK_LABEL_OFFSET: f64 = 7.5;
const AXIS_LABEL_GAP: f64 = 6.0;
const DATA_PADDING: f64 = 0.045;
const BAR_GAP: f64 = 12.0;
const BAR_WIDTH: f64 = 12.0;
const BAR_STEPS: usize = 128;

/// Two numeric axes on a frame.
pub struct Plane {
    x: Scale,
    y: Scale,
    size: Xy,
}

impl Plane {
    /// Fits the panel's axes to the values and draws their grid and ticks, or says that there is nothing to show.
    pub fn draw(canvas: &mut Canvas, panel: &Panel, size: Xy, xs: Vec<f64>, ys: Vec<f64>) -> Option<Self> {
        let scales = Scale::fit(&panel.x, xs, DATA_PADDING).zip(Scale::fit(&panel.y, ys, DATA_PADDING));
        let Some((x, y)) = scales else {
            no_data(canvas, size);
            return None;
        };
        let (width, height) = size;
        for tick in ticks::choose(&x, width, Direction::Horizontal) {
            let at = tick.fraction * width;
            canvas.path(&[(at, 0.0), (at, height)], GRID_PEN);
            bottom_tick(canvas, (at, height), &tick.label, colour::INK, false);
        }
        for tick in ticks::choose(&y, height, Direction::Vertical) {
            let at = (1.0 - tick.fraction) * height;
            canvas.path(&[(0.0, at), (width, at)], GRID_PEN);
            left_tick(canvas, at, &tick.label);
        }
        for at in ticks::minor(&x).into_iter().map(|fraction| fraction * width) {
            canvas.path(&[(at, height), (at, height + MINOR_TICK_LENGTH)], FRAME_PEN);
        }
        for at in ticks::minor(&y).into_iter().map(|fraction| (1.0 - fraction) * height) {
            canvas.path(&[(0.0, at), (-MINOR_TICK_LENGTH, at)], FRAME_PEN);
        }
        Some(Self { x, y, size })
    }

    pub fn x(&self, value: f64) -> Option<f64> {
        Some(self.x.fraction(value)? * self.size.0)
    }

    pub fn y(&self, value: f64) -> Option<f64> {
        Some((1.0 - self.y.fraction(value)?) * self.size.1)
    }

    pub fn point(&self, x: f64, y: f64) -> Option<Xy> {
        self.x(x).zip(self.y(y))
    }
}

pub fn no_data(canvas: &mut Canvas, (width, height): Xy) {
    canvas.text(
        "no data",
        (width / 2.0, height / 2.0),
        TextStyle::new(font::LABEL, colour::MUTED, Anchor::Middle),
    );
}

pub fn bottom_tick(canvas: &mut Canvas, (x, y): Xy, label: &str, colour: RGBColor, upwards: bool) {
    canvas.path(&[(x, y), (x, y + TICK_LENGTH)], FRAME_PEN);
    let top = y + TICK_LABEL_OFFSET;
    if upwards {
        canvas.text(label, (x, top), TextStyle::new(font::SMALL, colour, Anchor::End).upwards());
    } else {
        canvas.text(label, (x, top + font::SMALL / 2.0), TextStyle::new(font::SMALL, colour, Anchor::Middle));
    }
}

pub fn left_tick(canvas: &mut Canvas, y: f64, label: &str) {
    canvas.path(&[(0.0, y), (-TICK_LENGTH, y)], FRAME_PEN);
    canvas.text(label, (-TICK_LABEL_OFFSET, y), TextStyle::new(font::SMALL, colour::INK, Anchor::End));
}

/// Draws the frame over the data, and the axis labels beyond the ticks.
pub fn frame(canvas: &mut Canvas, panel: &Panel, (width, height): Xy) {
    canvas.outline((0.0, 0.0), (width, height), FRAME_PEN);
    let style = TextStyle::new(font::LABEL, colour::INK, Anchor::Middle);
    let below = canvas.bounds.bottom + AXIS_LABEL_GAP;
    canvas.lines(&font::wrap(&panel.x.label, style.size, width), (width / 2.0, below), style);
    let lines = font::wrap(&panel.y.label, style.size, height);
    let left = canvas.bounds.left - AXIS_LABEL_GAP - lines.len() as f64 * font::LEADING * style.size;
    canvas.lines(&lines, (left, height / 2.0), style.upwards());
}

/// Adds a colour bar to the right of everything drawn so far.
pub fn colour_bar(canvas: &mut Canvas, label: &str, scale: &Scale, map: ColourMap, height: f64) {
    let left = canvas.bounds.right + BAR_GAP;
    let right = left + BAR_WIDTH;
    for step in 0..BAR_STEPS {
        // Each step reaches the bottom and the next covers it, which leaves no seams.
        let top = height * step as f64 / BAR_STEPS as f64;
        let fraction = 1.0 - step as f64 / (BAR_STEPS - 1) as f64;
        canvas.rectangle((left, top), (right, height), map.at(Some(fraction)));
    }
    canvas.outline((left, 0.0), (right, height), FRAME_PEN);
    let (label, colour) = map.tag(label);
    for tick in ticks::choose(scale, height, Direction::Vertical) {
        let y = (1.0 - tick.fraction) * height;
        canvas.path(&[(right, y), (right + TICK_LENGTH, y)], FRAME_PEN);
        canvas.text(
            &tick.label,
            (right + TICK_LABEL_OFFSET, y),
            TextStyle::new(font::SMALL, colour, Anchor::Start),
        );
    }
    for y in ticks::minor(scale).into_iter().map(|fraction| (1.0 - fraction) * height) {
        canvas.path(&[(right, y), (right + MINOR_TICK_LENGTH, y)], FRAME_PEN);
    }
    let style = TextStyle::new(font::LABEL, colour, Anchor::Middle).upwards();
    let beside = canvas.bounds.right + AXIS_LABEL_GAP / 2.0;
    canvas.lines(&font::wrap(&label, style.size, height), (beside, height / 2.0), style);
}
