use resvg::usvg::roxmltree::Document;

use super::canvas::{Canvas, Kind};
use super::scale::Scale;
use super::ticks::Direction;
use super::*;

fn tick_labels(axis: Axis, values: &[f64]) -> String {
    let scale = Scale::fit(&axis, values.iter().copied(), 0.045).unwrap();
    let labels: Vec<_> =
        ticks::choose(&scale, 310.0, Direction::Horizontal).into_iter().map(|t| t.label).collect();
    labels.join(" ")
}

fn figure_of(contents: Vec<Content>, axis: &Axis) -> Figure {
    let panel = |content| Some(Panel { x: axis.clone(), y: axis.clone(), content, ..Panel::default() });
    Figure { rows: vec![contents.into_iter().map(panel).collect()], ..Figure::default() }
}

fn curve(label: &str, colour: usize, points: Vec<Point>) -> Content {
    let series = Series { label: label.into(), colour: Some(colour), points, ..Series::default() };
    Content::Lines(Lines { series: vec![series], ..Lines::default() })
}

fn count(canvas: &Canvas, wanted: impl Fn(&Kind) -> bool) -> usize {
    canvas.shapes.iter().filter(|shape| wanted(&shape.kind)).count()
}

fn mentions(figure: &Figure, label: &str) -> usize {
    count(&layout::draw(figure), |kind| matches!(kind, Kind::Text(text, _) if text == label))
}

fn assert_tidy(figure: &Figure) {
    let canvas = layout::draw(figure);
    assert!(canvas.bounds.left >= -0.01 && canvas.bounds.top >= -0.01, "clipped: {:?}", canvas.bounds);
    let mut texts = Vec::<(&str, canvas::Bounds)>::new();
    for shape in &canvas.shapes {
        assert!(shape.points.iter().all(|&(x, y)| x < 2500.0 && y < 2500.0), "stray: {:?}", shape.points);
        let Kind::Text(text, style) = &shape.kind else { continue };
        let a = style.bounds(text, shape.points[0]);
        for (other, b) in &texts {
            let apart = a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top;
            assert!(apart, "{text:?} overlaps {other:?}");
        }
        texts.push((text, a));
    }
}

#[test]
fn ticks_are_round() {
    assert_eq!(tick_labels(Axis::linear(""), &[0.1, 0.65]), "0.1 0.2 0.3 0.4 0.5 0.6");
    assert_eq!(tick_labels(Axis::linear(""), &[-0.5, 1.0]), "−0.5 0.0 0.5 1.0");
    assert_eq!(tick_labels(Axis::log(""), &[1.0, 64.0]), "1 2 4 8 16 32 64");
    assert_eq!(tick_labels(Axis::log(""), &[0.9, 110.0]), "1 2 5 10 20 50 100");
    assert_eq!(tick_labels(Axis::log(""), &[1e-6, 1e4]), "10⁻⁶ 10⁻⁴ 10⁻² 10⁰ 10² 10⁴");
    assert_eq!(tick_labels(Axis::log(""), &[0.31, 0.39]), "0.32 0.34 0.36 0.38");
}

#[test]
fn whole_data_get_whole_ticks() {
    assert_eq!(tick_labels(Axis::linear(""), &[1.0, 2.0]), "1 2");
    assert_eq!(tick_labels(Axis::log(""), &[1.0, 3.0]), "1 2 3");
    assert_eq!(tick_labels(Axis::linear(""), &[1.0]), "1");
}

#[test]
fn gaps_break_line_and_band_and_leave_isolated_points_visible() {
    let ys = [1.0, 2.0, f64::NAN, 3.0, 0.0, 4.0, 5.0];
    let points = (1..).zip(ys).map(|(x, y)| Point { x: f64::from(x), y, band: Some((0.5, 6.0)) }).collect();
    let canvas = layout::draw(&figure_of(vec![curve("", 0, points)], &Axis::log("")));
    let curve_pen = lines::series_pen(Style::Solid, Some(0));
    assert_eq!(count(&canvas, |kind| matches!(kind, Kind::Path(pen) if Some(*pen) == curve_pen)), 2);
    assert_eq!(count(&canvas, |kind| matches!(kind, Kind::Polygon(_))), 2);
    assert_eq!(count(&canvas, |kind| matches!(kind, Kind::Disc { .. })), 5);
}

#[test]
fn panels_share_a_legend_only_if_it_is_unambiguous() {
    let figure = |label, colour| {
        figure_of(vec![curve("a", 0, vec![]), curve(label, colour, vec![])], &Axis::default())
    };
    assert_eq!(mentions(&figure("a", 0), "a"), 1);
    assert_eq!(mentions(&figure("a", 1), "a"), 2);
    assert!(legend::Legend::shared(figure("b", 0).rows[0].iter().flatten()).is_none());
}

#[test]
fn markup_in_text_stays_text() {
    let title = "</text><b> & \"ω\" 'x' ]]>\u{0}\u{1b}\u{ffff}".to_owned();
    let picture = Figure { title, ..Figure::default() }.render().unwrap();
    let document = Document::parse(&picture.svg).unwrap();
    let texts: Vec<_> = document.descendants().filter(|node| node.has_tag_name("text")).collect();
    assert_eq!(texts.len(), 1);
    assert_eq!(texts[0].text().unwrap().trim(), "</text><b> & \"ω\" 'x' ]]>\u{fffd}\u{fffd}\u{fffd}");
}

#[test]
fn the_png_shows_text_without_system_fonts() {
    let picture = Figure { title: "ω".into(), ..Figure::default() }.render().unwrap();
    let pixmap = resvg::tiny_skia::Pixmap::decode_png(&picture.png).unwrap();
    assert!(pixmap.pixels().iter().all(|pixel| pixel.is_opaque()));
    assert!(pixmap.pixels().iter().any(|pixel| pixel.red() < 64));
}

#[test]
fn crowded_text_is_thinned_and_wrapped() {
    let long = "a rather long label/with/a/path/that/has/no/spaces/in/it/for/a/very/long/while ".repeat(3);
    let map = |columns: usize, prefix: &str| {
        let column =
            |i| Column { label: format!("{prefix}{i}"), values: vec![i as f64; 64], on_second_scale: i == 1 };
        Content::HeatMap(HeatMap {
            rows: (1..=64).map(|width| width.to_string()).collect(),
            columns: (0..columns).map(column).collect(),
            scale: Axis::linear(&long),
            second_scale: Axis::log(&long),
            marked_row: Some(MarkedRow { row: 12, label: format!("{long}{columns}") }),
        })
    };
    let mut figure = figure_of(vec![map(21, "layer2.0.downsample."), map(72, "")], &Axis::linear(&long));
    figure.caption = long;
    assert_tidy(&figure);
    assert_eq!(mentions(&figure, "layer2.0.downsample.1 †"), 1);
    assert!(mentions(&figure, "13") >= 2, "the marked row keeps its label");
}

#[test]
fn degenerate_data_give_tidy_panels() {
    let cases: [&[f64]; 10] = [
        &[],
        &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY],
        &[0.0],
        &[-3.0, -3.0],
        &[0.3, 0.1 + 0.2],
        &[1e15, 1e15 + 2e9],
        &[f64::MIN, f64::MAX],
        &[5e-324, f64::MAX],
        &[5e-324, 1e-323],
        &[1.0, f64::INFINITY, 2.0],
    ];
    for (values, axis) in
        cases.iter().flat_map(|values| [(values, Axis::linear("")), (values, Axis::log(""))])
    {
        let line = values.iter().map(|&v| Point { x: v, y: v, band: Some((v, v)) }).collect();
        let points = values.iter().map(|&v| ScatterPoint { x: v, y: v, value: v }).collect();
        let map = HeatMap {
            rows: vec!["row".into(); values.len()],
            columns: vec![Column { values: values.to_vec(), ..Column::default() }, Column::default()],
            scale: axis.clone(),
            marked_row: Some(MarkedRow { row: 9, ..MarkedRow::default() }),
            ..HeatMap::default()
        };
        let scatter = Scatter { points, scale: axis.clone() };
        assert_tidy(&figure_of(
            vec![curve("", 0, line), Content::Scatter(scatter), Content::HeatMap(map)],
            &axis,
        ));
    }
    assert_eq!(mentions(&figure_of(vec![Content::default()], &Axis::default()), "no data"), 1);
}
