//! Turns a canvas into an SVG with plotters, and that SVG into a PNG with resvg.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::{
    Circle, Color, DrawingArea, FontTransform, IntoDrawingArea, PathElement, Polygon, Rectangle, SVGBackend,
    WHITE,
};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use resvg::{tiny_skia, usvg};

use super::canvas::{Anchor, Canvas, Kind, Shape};
use super::font;

/// Plotters takes whole coordinates, which make curves wobble unless they are finer than pixels.
const UNITS_PER_PIXEL: u32 = 10;
/// Plotters divides a font's size by this when it writes an SVG.
const PLOTTERS_FONT_FACTOR: f64 = 1.24;
const MARGIN: f64 = 16.0;
const PNG_ZOOM: u32 = 2;

/// A drawn figure.
#[derive(Clone, Debug)]
pub struct Picture {
    /// A self-contained SVG document whose text is still text.
    pub svg: String,
    /// The same picture as a PNG file, at twice the SVG's size.
    pub png: Vec<u8>,
}

impl Picture {
    pub(super) fn of(canvas: &Canvas) -> Result<Self> {
        let svg = svg(canvas).context("cannot draw the figure")?;
        let png = rasterise(&svg)?.encode_png().context("cannot encode the figure as a PNG")?;
        Ok(Self { svg, png })
    }
}

fn svg(canvas: &Canvas) -> Result<String> {
    let pixels = |extent: f64| (extent + 2.0 * MARGIN).ceil() as u32;
    let (width, height) = (pixels(canvas.bounds.right), pixels(canvas.bounds.bottom));
    let (view_width, view_height) = (width * UNITS_PER_PIXEL, height * UNITS_PER_PIXEL);
    let mut drawn = String::new();
    {
        let area = SVGBackend::with_string(&mut drawn, (view_width, view_height)).into_drawing_area();
        area.draw(&Rectangle::new([(0, 0), (view_width as i32, view_height as i32)], WHITE.filled()))?;
        canvas.shapes.iter().try_for_each(|shape| draw(&area, shape))?;
        area.present()?;
    }
    // Plotters can write neither a style sheet nor a size that differs from the view box.
    let (_, body) = drawn.split_once('\n').context("plotters wrote no root element")?;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {view_width} {view_height}">
<style>
polyline {{ stroke-linejoin: round }}
rect {{ shape-rendering: crispEdges }}
text {{ text-rendering: geometricPrecision }}
@font-face {{ font-family: "{}"; src: url("data:font/ttf;base64,{}") }}
</style>
{body}"#,
        font::FAMILY,
        BASE64_STANDARD.encode(font::BYTES),
    ))
}

fn draw(area: &DrawingArea<SVGBackend, Shift>, shape: &Shape) -> Result<()> {
    let units = |pixels: f64| (pixels * f64::from(UNITS_PER_PIXEL)).round() as i32;
    let points: Vec<_> = shape.points.iter().map(|&(x, y)| (units(x + MARGIN), units(y + MARGIN))).collect();
    match &shape.kind {
        Kind::Path(pen) => {
            let stroke = pen.colour.stroke_width(units(pen.width) as u32);
            match pen.dashes {
                Some((dash, gap)) => {
                    area.draw(&DashedPathElement::new(points, units(dash), units(gap), stroke))
                }
                None => area.draw(&PathElement::new(points, stroke)),
            }
        }
        Kind::Polygon(colour) => area.draw(&Polygon::new(points, colour)),
        Kind::Rectangle(colour) => area.draw(&Rectangle::new([points[0], points[1]], colour.filled())),
        Kind::Disc { radius, colour } => area.draw(&Circle::new(points[0], units(*radius), colour.filled())),
        Kind::Text(text, style) => {
            let along = match style.anchor {
                Anchor::Start => HPos::Left,
                Anchor::Middle => HPos::Center,
                Anchor::End => HPos::Right,
            };
            // Plotters centres text in `ex` units, on which viewers disagree, so hang it from its top instead.
            let ((x, y), rise) = (points[0], units(0.4 * style.size));
            let (top, turn) = if style.upwards {
                ((x - rise, y), FontTransform::Rotate270)
            } else {
                ((x, y - rise), FontTransform::None)
            };
            let face = font::face(f64::from(units(style.size)) * PLOTTERS_FONT_FACTOR).transform(turn);
            area.draw_text(text, &face.color(&style.colour).pos(Pos::new(along, VPos::Top)), top)
        }
    }?;
    Ok(())
}

fn rasterise(svg: &str) -> Result<tiny_skia::Pixmap> {
    let resolvers = usvg::Resolvers { font: &EmbeddedFont, ..Default::default() };
    let tree = usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)
        .context("cannot read the SVG back")?;
    let size = tree.size().to_int_size();
    let mut pixmap = tiny_skia::Pixmap::new(size.width() * PNG_ZOOM, size.height() * PNG_ZOOM)
        .context("the figure is too large for a PNG")?;
    resvg::render(
        &tree,
        tiny_skia::Transform::from_scale(PNG_ZOOM as f32, PNG_ZOOM as f32),
        &mut pixmap.as_mut(),
    );
    Ok(pixmap)
}

/// Hands resvg the font, because it does not read `@font-face`.
struct EmbeddedFont;

impl usvg::FontResolver for EmbeddedFont {
    fn select_font(&self, _: &usvg::Font) -> Option<usvg::FontKey> {
        Some(usvg::FontKey(0))
    }

    fn select_fallback(&self, _: char, _: &usvg::Font, _: &[usvg::FontKey]) -> Option<usvg::FontKey> {
        None
    }

    fn load(&self, _: usvg::FontKey) -> Option<usvg::FontData> {
        Some(usvg::FontData::new(font::BYTES, 0))
    }
}
