//! Heat map panels.

use plotters::style::WHITE;

use super::axes;
use super::canvas::{Canvas, Pen, Xy};
use super::colour::{self, ColourMap};
use super::figure::{Column, HeatMap};
use super::font;
use super::scale::Scale;

/// Longer labels of rows and columns are cut.
const LONGEST_LABEL: f64 = 190.0;
const LABEL_GAP: f64 = 10.0;

pub fn draw(canvas: &mut Canvas, map: &HeatMap, size: Xy) {
    if map.rows.is_empty() || map.columns.is_empty() {
        return axes::no_data(canvas, size);
    }
    let (width, height) = size;
    let (cell_width, cell_height) = (width / map.columns.len() as f64, height / map.rows.len() as f64);
    let mut bars = Vec::new();
    let [main_scale, second_scale] = [(ColourMap::Viridis, &map.scale), (ColourMap::Reds, &map.second_scale)]
        .map(|(colours, axis)| {
            let columns = map.columns.iter().filter(|column| colour_map(column) == colours);
            let values = columns.flat_map(|column| column.values.iter().take(map.rows.len()).copied());
            Scale::fit(axis, values, 0.0).inspect(|&scale| bars.push((&axis.label, scale, colours)))
        });

    for (index, column) in map.columns.iter().enumerate() {
        let scale = if column.on_second_scale { second_scale } else { main_scale };
        for row in 0..map.rows.len() {
            let fraction =
                scale.zip(column.values.get(row)).and_then(|(scale, &value)| scale.fraction(value));
            let (left, bottom) = (index as f64 * cell_width, height - row as f64 * cell_height);
            // Each cell reaches a pixel under the later ones, so that no viewer shows seams.
            let (right, top) = ((left + cell_width + 1.0).min(width), (bottom - cell_height - 1.0).max(0.0));
            canvas.rectangle((left, top), (right, bottom), colour_map(column).at(fraction));
        }
    }

    let middle_of = |row: usize| height - (row as f64 + 0.5) * cell_height;
    let marked = map.marked_row.as_ref().map(|marked| marked.row).filter(|&row| row < map.rows.len());
    if let Some(y) = marked.map(middle_of) {
        draw_row_mark(canvas, &[(0.0, y), (width, y)]);
    }
    for row in thin(map.rows.len(), 1.2 * font::SMALL / cell_height, marked) {
        axes::left_tick(canvas, middle_of(row), &font::shorten(&map.rows[row], font::SMALL, LONGEST_LABEL));
    }
    label_columns(canvas, &map.columns, cell_width, height);
    for (label, scale, colours) in bars {
        axes::colour_bar(canvas, label, &scale, colours, height);
    }
}

/// Alternating dark and white dashes show on any colour, and are thin enough to leave the row visible.
pub fn draw_row_mark(canvas: &mut Canvas, ends: &[Xy]) {
    canvas.path(ends, Pen::solid(WHITE, 1.6));
    canvas.path(ends, Pen { colour: colour::INK, width: 1.6, dashes: Some((5.5, 5.0)) });
}

fn colour_map(column: &Column) -> ColourMap {
    if column.on_second_scale { ColourMap::Reds } else { ColourMap::Viridis }
}

fn label_columns(canvas: &mut Canvas, columns: &[Column], cell_width: f64, bottom: f64) {
    let tagged =
        |column: &Column| colour_map(column).tag(&font::shorten(&column.label, font::SMALL, LONGEST_LABEL));
    let labels: Vec<_> = columns.iter().map(tagged).collect();
    let widest =
        labels.iter().map(|(label, _)| font::width(label, font::SMALL)).fold(0.0, f64::max) + LABEL_GAP;
    // A reader can fill in skipped numbers but not skipped names, so names turn instead.
    let upwards = widest > cell_width && columns.iter().any(|column| column.label.parse::<f64>().is_err());
    let room = if upwards { 1.1 * font::SMALL } else { widest };
    for index in thin(columns.len(), room / cell_width, None) {
        let (label, colour) = &labels[index];
        axes::bottom_tick(canvas, ((index as f64 + 0.5) * cell_width, bottom), label, *colour, upwards);
    }
}

/// Which of `count` cells to label if a label takes `room` cells: `wanted`, both ends, then evenly spaced ones.
fn thin(count: usize, room: f64, wanted: Option<usize>) -> Vec<usize> {
    let spacing = room.ceil() as usize;
    if spacing <= 1 {
        return (0..count).collect();
    }
    // Counting down from the last in a stride that divides the count gives round labels: 64, 56, 48.
    let stride = (spacing + 1..=2 * spacing).find(|&stride| count.is_multiple_of(stride)).unwrap_or(spacing);
    let mut kept: Vec<usize> = Vec::new();
    for index in wanted.into_iter().chain([count - 1, 0]).chain((0..count).rev().step_by(stride)) {
        if kept.iter().all(|other| other.abs_diff(index) >= spacing) {
            kept.push(index);
        }
    }
    kept
}
