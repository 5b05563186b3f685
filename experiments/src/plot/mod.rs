//! Draws figures: plain data in, an SVG and a PNG out.
//!
//! Fill a [`Figure`] with [`Panel`]s and call [`Figure::render`]. Ranges, ticks, legends and the picture's size
//! follow from the data. Legends and notes sit outside the frames, so they never cover any.

mod axes;
mod canvas;
mod colour;
mod export;
mod figure;
mod font;
mod heat_map;
mod layout;
mod legend;
mod lines;
mod scale;
mod scatter;
#[cfg(test)]
mod tests;
mod ticks;

pub use export::Picture;
pub use figure::{
    Axis, Column, Content, Figure, Guide, HeatMap, Lines, MarkedRow, Panel, Point, Scatter, ScatterPoint,
    Series, Style,
};

impl Figure {
    /// From one column of panels after another.
    pub fn in_columns(title: String, caption: String, columns: Vec<Vec<Panel>>) -> Self {
        let height = columns.iter().map(Vec::len).max().unwrap_or(0);
        let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
        Self {
            title,
            caption,
            rows: (0..height).map(|_| columns.iter_mut().map(Iterator::next).collect()).collect(),
        }
    }

    /// Draws the figure. Missing or non-finite values give gaps or an empty panel, not an error.
    pub fn render(&self) -> anyhow::Result<Picture> {
        Picture::of(&layout::draw(self))
    }
}
