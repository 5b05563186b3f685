//! Arranges panels in a grid whose frames line up, however much room their labels take.

use plotters::style::RGBColor;

use super::canvas::{Anchor, Canvas, TextStyle, Xy};
use super::figure::{Content, Figure, Panel};
use super::legend::Legend;
use super::{axes, colour, font, heat_map, lines, scatter};

const COLUMN_GAP: f64 = 28.0;
const ROW_GAP: f64 = 20.0;
const HEADER_GAP: f64 = 9.0;
const PARAGRAPH_GAP: f64 = 4.0;

struct Cell {
    row: usize,
    column: usize,
    /// Title, legend and note.
    header: Canvas,
    body: Canvas,
}

pub fn draw(figure: &Figure) -> Canvas {
    let columns = figure.rows.iter().map(Vec::len).max().unwrap_or(0);
    let shared_legend = Legend::shared(figure.rows.iter().flatten().flatten());
    let mut cells = Vec::new();
    for (row, panels) in figure.rows.iter().enumerate() {
        let size = frame_size(columns, panels);
        for (column, panel) in panels.iter().enumerate() {
            let Some(panel) = panel else { continue };
            let header = draw_header(panel, size.0, shared_legend.is_none());
            cells.push(Cell { row, column, header, body: draw_body(panel, size) });
        }
    }
    let grid = arrange(cells, columns, figure.rows.len());

    let width = grid.bounds.right.max(frame_size(1, &[]).0);
    let mut canvas = Canvas::default();
    paragraph(&mut canvas, &figure.title, font::TITLE, colour::INK, width);
    paragraph(&mut canvas, &figure.caption, font::LABEL, colour::MUTED, width);
    shared_legend.unwrap_or_default().draw(&mut canvas, width, HEADER_GAP + PARAGRAPH_GAP);
    let top = (canvas.bounds.bottom + HEADER_GAP + PARAGRAPH_GAP).ceil();
    canvas.place(grid, (0.0, top));
    canvas
}

/// Frames shrink as columns are added, so that text stays readable when the figure is scaled to a page.
fn frame_size(columns: usize, row: &[Option<Panel>]) -> Xy {
    let (width, height) = match columns {
        0 | 1 => (520.0, 310.0),
        2 => (380.0, 240.0),
        3 => (310.0, 210.0),
        _ => (280.0, 200.0),
    };
    let has_heat_map = row.iter().flatten().any(|panel| matches!(panel.content, Content::HeatMap(_)));
    (width, if has_heat_map { height + 50.0 } else { height })
}

fn draw_header(panel: &Panel, width: f64, with_legend: bool) -> Canvas {
    let mut canvas = Canvas::default();
    paragraph(&mut canvas, &panel.title, font::PANEL_TITLE, colour::INK, width);
    if with_legend {
        Legend::of(panel).draw(&mut canvas, width, PARAGRAPH_GAP);
    }
    paragraph(&mut canvas, &panel.note, font::SMALL, colour::MUTED, width);
    canvas
}

fn draw_body(panel: &Panel, size: Xy) -> Canvas {
    let mut canvas = Canvas::default();
    match &panel.content {
        Content::Lines(content) => lines::draw(&mut canvas, panel, content, size),
        Content::HeatMap(content) => heat_map::draw(&mut canvas, content, size),
        Content::Scatter(content) => scatter::draw(&mut canvas, panel, content, size),
    }
    axes::frame(&mut canvas, panel, size);
    canvas
}

/// Writes wrapped text under everything on `canvas`.
fn paragraph(canvas: &mut Canvas, text: &str, size: f64, colour: RGBColor, width: f64) {
    let top = canvas.bounds.bottom + PARAGRAPH_GAP;
    canvas.lines(&font::wrap(text, size, width), (0.0, top), TextStyle::new(size, colour, Anchor::Start));
}

fn arrange(cells: Vec<Cell>, columns: usize, rows: usize) -> Canvas {
    let (mut across, mut down) = (vec![(0.0, 0.0); columns], vec![(0.0, 0.0); rows]);
    let widen =
        |room: &mut (f64, f64), before: f64, after: f64| *room = (room.0.max(before), room.1.max(after));
    for Cell { row, column, header, body } in &cells {
        widen(&mut across[*column], -body.bounds.left, body.bounds.right + COLUMN_GAP);
        widen(&mut down[*row], header.bounds.bottom + HEADER_GAP, body.bounds.bottom + ROW_GAP);
    }
    let (lefts, tops) = (frame_origins(&across), frame_origins(&down));
    let mut grid = Canvas::default();
    for Cell { row, column, header, body } in cells {
        grid.place(header, (lefts[column], tops[row] - down[row].0));
        grid.place(body, (lefts[column], tops[row]));
    }
    grid
}

/// Where each frame starts along one direction, given the room needed before and after that point.
fn frame_origins(rooms: &[(f64, f64)]) -> Vec<f64> {
    let place = |end: &mut f64, &(before, after): &(f64, f64)| {
        // Whole pixels keep the frames sharp.
        let origin = (*end + before).ceil();
        *end = origin + after;
        Some(origin)
    };
    rooms.iter().scan(0.0, place).collect()
}
