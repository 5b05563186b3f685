//! A list of shapes that knows its extent, so that parts can be drawn first and arranged afterwards.

use plotters::style::{Color, RGBAColor, RGBColor};

use super::font;

/// A position or size in pixels; y grows downwards.
pub type Xy = (f64, f64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Pen {
    pub colour: RGBColor,
    pub width: f64,
    /// The lengths of a dash and of the gap after it.
    pub dashes: Option<(f64, f64)>,
}

impl Pen {
    pub const fn solid(colour: RGBColor, width: f64) -> Self {
        Self { colour, width, dashes: None }
    }
}

/// Which part of a line of text, in reading order, lies at its position.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Copy)]
pub struct TextStyle {
    pub size: f64,
    pub colour: RGBColor,
    pub anchor: Anchor,
    /// Whether the text reads from bottom to top.
    pub upwards: bool,
}

impl TextStyle {
    pub fn new(size: f64, colour: RGBColor, anchor: Anchor) -> Self {
        Self { size, colour, anchor, upwards: false }
    }

    pub fn upwards(self) -> Self {
        Self { upwards: true, ..self }
    }

    /// The box around `text`, whose centre line passes through `(x, y)`.
    pub fn bounds(&self, text: &str, (x, y): Xy) -> Bounds {
        let length = font::width(text, self.size);
        let before = match self.anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => length / 2.0,
            Anchor::End => length,
        };
        let (after, half) = (length - before, self.size / 2.0);
        if self.upwards {
            Bounds { left: x - half, top: y - after, right: x + half, bottom: y + before }
        } else {
            Bounds { left: x - before, top: y - half, right: x + after, bottom: y + half }
        }
    }
}

pub enum Kind {
    Path(Pen),
    Polygon(RGBAColor),
    /// Between two opposite corners.
    Rectangle(RGBColor),
    Disc {
        radius: f64,
        colour: RGBColor,
    },
    Text(String, TextStyle),
}

pub struct Shape {
    pub kind: Kind,
    pub points: Vec<Xy>,
}

#[derive(Default)]
pub struct Canvas {
    pub shapes: Vec<Shape>,
    /// Covers the origin and every shape.
    pub bounds: Bounds,
}

impl Canvas {
    pub fn path(&mut self, points: &[Xy], pen: Pen) {
        self.push(Kind::Path(pen), points);
    }

    pub fn outline(&mut self, (left, top): Xy, (right, bottom): Xy, pen: Pen) {
        self.path(&[(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], pen);
    }

    pub fn shade(&mut self, points: &[Xy], colour: RGBColor) {
        self.push(Kind::Polygon(colour.mix(0.2)), points);
    }

    pub fn rectangle(&mut self, top_left: Xy, bottom_right: Xy, colour: RGBColor) {
        self.push(Kind::Rectangle(colour), &[top_left, bottom_right]);
    }

    pub fn disc(&mut self, centre: Xy, radius: f64, colour: RGBColor) {
        self.push(Kind::Disc { radius, colour }, &[centre]);
    }

    pub fn text(&mut self, text: &str, at: Xy, style: TextStyle) {
        self.push(Kind::Text(font::printable(text), style), &[at]);
    }

    /// Writes `lines` one after the other, starting at the block's edge `(x, y)`.
    pub fn lines(&mut self, lines: &[String], (x, y): Xy, style: TextStyle) {
        for (index, line) in lines.iter().enumerate() {
            let offset = (index as f64 + 0.5) * font::LEADING * style.size;
            self.text(line, if style.upwards { (x + offset, y) } else { (x, y + offset) }, style);
        }
    }

    /// Adds `part` with its origin at `(x, y)`.
    pub fn place(&mut self, part: Canvas, (x, y): Xy) {
        for shape in part.shapes {
            let points: Vec<Xy> = shape.points.iter().map(|point| (point.0 + x, point.1 + y)).collect();
            self.push(shape.kind, &points);
        }
    }

    fn push(&mut self, kind: Kind, points: &[Xy]) {
        if let Kind::Text(text, style) = &kind {
            let Bounds { left, top, right, bottom } = style.bounds(text, points[0]);
            self.cover(&[(left, top), (right, bottom)]);
        }
        self.cover(points);
        self.shapes.push(Shape { kind, points: points.to_vec() });
    }

    fn cover(&mut self, points: &[Xy]) {
        for &(x, y) in points {
            let Bounds { left, top, right, bottom } = self.bounds;
            self.bounds =
                Bounds { left: left.min(x), top: top.min(y), right: right.max(x), bottom: bottom.max(y) };
        }
    }
}
