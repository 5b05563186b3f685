//! Legends: what they list, when panels can share one, and how they look.

use super::canvas::{Anchor, Canvas, TextStyle, Xy};
use super::figure::{Content, Panel, Style};
use super::{colour, font, heat_map, lines};

const LINE_SAMPLE_WIDTH: f64 = 26.5;
const NARROW_SAMPLE_WIDTH: f64 = 7.0;
const SAMPLE_GAP: f64 = 6.0;
const ENTRY_GAP: f64 = 18.0;
const ROW_GAP: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
enum Sample {
    Series(Style),
    Marker,
    Reference,
    MarkedRow,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    label: &'a str,
    sample: Sample,
    colour: Option<usize>,
}

#[derive(Default)]
pub struct Legend<'a> {
    entries: Vec<Entry<'a>>,
}

impl<'a> Legend<'a> {
    pub fn of(panel: &'a Panel) -> Self {
        let mut legend = Self::default();
        let mut add = |label, sample, colour| legend.add(Entry { label, sample, colour });
        match &panel.content {
            Content::Lines(lines) => {
                lines
                    .series
                    .iter()
                    .for_each(|series| add(&series.label, Sample::Series(series.style), series.colour));
                lines.markers.iter().for_each(|guide| add(&guide.label, Sample::Marker, guide.colour));
                lines.references.iter().for_each(|guide| add(&guide.label, Sample::Reference, guide.colour));
            }
            Content::HeatMap(map) => {
                map.marked_row.iter().for_each(|row| add(&row.label, Sample::MarkedRow, None))
            }
            Content::Scatter(_) => {}
        }
        legend
    }

    /// One legend for all `panels`, unless they disagree on what a label looks like or on what a look means.
    pub fn shared(panels: impl Iterator<Item = &'a Panel>) -> Option<Self> {
        let mut shared = Self::default();
        for legend in panels.map(Self::of) {
            if legend
                .entries
                .iter()
                .any(|entry| shared.entries.iter().any(|earlier| entry.contradicts(earlier)))
            {
                return None;
            }
            legend.entries.into_iter().for_each(|entry| shared.add(entry));
        }
        // Colours first, then what explains styles and guides, whichever panel brought them.
        shared.entries.sort_by_key(|entry| {
            (!matches!(entry.sample, Sample::Series(_)), entry.colour.is_none(), entry.colour)
        });
        Some(shared)
    }

    /// Draws the entries under everything on `canvas`, flowing into as many rows of `width` as they need.
    pub fn draw(&self, canvas: &mut Canvas, width: f64, gap_above: f64) {
        let style = TextStyle::new(font::SMALL, colour::INK, Anchor::Start);
        let (mut left, mut top) = (0.0, canvas.bounds.bottom + gap_above);
        for entry in &self.entries {
            let indent = entry.sample_width() + SAMPLE_GAP;
            let lines = font::wrap(entry.label, style.size, width - indent);
            let length = indent + lines.iter().map(|line| font::width(line, style.size)).fold(0.0, f64::max);
            if left > 0.0 && left + length > width {
                (left, top) = (0.0, canvas.bounds.bottom + ROW_GAP);
            }
            entry.draw_sample(canvas, (left, top + font::LEADING * style.size / 2.0));
            canvas.lines(&lines, (left + indent, top), style);
            left += length + ENTRY_GAP;
        }
    }

    fn add(&mut self, entry: Entry<'a>) {
        match self.entries.iter_mut().find(|earlier| earlier.label == entry.label) {
            Some(earlier) if earlier.colour != entry.colour => earlier.colour = None,
            None if !entry.label.is_empty() => self.entries.push(entry),
            _ => {}
        }
    }
}

impl Entry<'_> {
    fn contradicts(&self, other: &Self) -> bool {
        let (same_sample, same_colour) = (self.sample == other.sample, self.colour == other.colour);
        if self.label == other.label {
            // A guide only borrows its series' colour, so its own may vary.
            !same_sample || (!same_colour && matches!(self.sample, Sample::Series(_)))
        } else {
            same_sample && same_colour
        }
    }

    fn sample_width(&self) -> f64 {
        match self.sample {
            Sample::Series(Style::Markers) | Sample::Marker => NARROW_SAMPLE_WIDTH,
            _ => LINE_SAMPLE_WIDTH,
        }
    }

    fn draw_sample(&self, canvas: &mut Canvas, (left, y): Xy) {
        let (middle, across) =
            (left + self.sample_width() / 2.0, [(left, y), (left + self.sample_width(), y)]);
        match self.sample {
            Sample::Series(style) => match lines::series_pen(style, self.colour) {
                Some(pen) => canvas.path(&across, pen),
                None => canvas.disc((middle, y), lines::MARKER_RADIUS, colour::of_series(self.colour)),
            },
            Sample::Marker => {
                canvas.path(&[(middle, y - 7.7), (middle, y + 7.7)], lines::marker_pen(self.colour))
            }
            Sample::Reference => canvas.path(&across, lines::reference_pen(self.colour)),
            Sample::MarkedRow => heat_map::draw_row_mark(canvas, &across),
        }
    }
}
