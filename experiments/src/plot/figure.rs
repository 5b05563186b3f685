//! What a figure shows. Everywhere, an empty string means "no text".

/// A grid of panels under a heading.
#[derive(Clone, Debug, Default)]
pub struct Figure {
    /// The heading.
    pub title: String,
    /// Smaller text under the heading.
    pub caption: String,
    /// The grid, top row first. `None` leaves a cell empty, and rows may differ in length.
    pub rows: Vec<Vec<Option<Panel>>>,
}

/// One framed plot.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    /// The heading.
    pub title: String,
    /// A remark between the heading and the frame. It wraps, and breaks at `\n`.
    pub note: String,
    /// The horizontal axis. A heat map uses only its label.
    pub x: Axis,
    /// The vertical axis. A heat map uses only its label.
    pub y: Axis,
    /// The data.
    pub content: Content,
}

/// An axis or a colour scale. It fits its data, and if those are all whole numbers, so are its ticks.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// The quantity's name.
    pub label: String,
    /// Whether the scale is logarithmic, which makes gaps of values that are not positive.
    pub log: bool,
    /// Values to cover besides the data: zero, say, or a range that several panels share.
    pub include: Vec<f64>,
}

impl Axis {
    /// A linear axis.
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// A logarithmic axis.
    pub fn log(label: impl Into<String>) -> Self {
        Self { log: true, ..Self::linear(label) }
    }
}

/// The kinds of panel.
#[derive(Clone, Debug)]
pub enum Content {
    /// Curves.
    Lines(Lines),
    /// A table of coloured cells.
    HeatMap(HeatMap),
    /// Points coloured by a third value.
    Scatter(Scatter),
}

impl Default for Content {
    fn default() -> Self {
        Self::Lines(Lines::default())
    }
}

/// Curves and the straight lines that annotate them.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// The curves, later ones on top.
    pub series: Vec<Series>,
    /// Vertical dashed lines.
    pub markers: Vec<Guide>,
    /// Horizontal reference lines.
    pub references: Vec<Guide>,
}

/// One curve. Without points it is only a legend entry, which can explain a style: "dashed is train".
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// The legend's text. Equal labels appear once, in grey if their colours differ.
    pub label: String,
    /// An index into a colour-blind-safe palette, which repeats after nine; `None` is dark grey.
    pub colour: Option<usize>,
    /// How the points are joined.
    pub style: Style,
    /// The points, in the order they are joined.
    pub points: Vec<Point>,
}

/// How a series' points are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// By an unbroken line.
    #[default]
    Solid,
    /// By dashes.
    Dashed,
    /// By dots.
    Dotted,
    /// Not at all; bands become error bars.
    Markers,
}

/// A point of a series. A coordinate that is not finite makes a gap in the line and its band.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// The horizontal coordinate.
    pub x: f64,
    /// The vertical coordinate.
    pub y: f64,
    /// The low and high edges of a shaded band.
    pub band: Option<(f64, f64)>,
}

impl Point {
    /// A point without a band.
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y, band: None }
    }
}

/// A straight line across a panel.
#[derive(Clone, Debug, Default)]
pub struct Guide {
    /// Where it meets its axis.
    pub at: f64,
    /// As [`Series::label`].
    pub label: String,
    /// As [`Series::colour`].
    pub colour: Option<usize>,
}

/// A table of coloured cells.
#[derive(Clone, Debug, Default)]
pub struct HeatMap {
    /// The rows' labels, bottom first.
    pub rows: Vec<String>,
    /// The columns, left first.
    pub columns: Vec<Column>,
    /// The main colour scale, in viridis.
    pub scale: Axis,
    /// The scale, in reds, of the columns that ask for it. Their labels and its own are red and carry a dagger.
    pub second_scale: Axis,
    /// A row to draw a dashed line through.
    pub marked_row: Option<MarkedRow>,
}

/// One column of a heat map.
#[derive(Clone, Debug, Default)]
pub struct Column {
    /// The text under it.
    pub label: String,
    /// One value per row, bottom first. Missing and non-finite ones are grey.
    pub values: Vec<f64>,
    /// Whether [`HeatMap::second_scale`] colours it.
    pub on_second_scale: bool,
}

/// A dashed line through one row of a heat map.
#[derive(Clone, Debug, Default)]
pub struct MarkedRow {
    /// An index into [`HeatMap::rows`].
    pub row: usize,
    /// The legend's text.
    pub label: String,
}

/// Points coloured by a third value.
#[derive(Clone, Debug, Default)]
pub struct Scatter {
    /// The points, later ones on top.
    pub points: Vec<ScatterPoint>,
    /// The colour scale, in viridis.
    pub scale: Axis,
}

/// A point of a scatter panel.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScatterPoint {
    /// The horizontal coordinate.
    pub x: f64,
    /// The vertical coordinate.
    pub y: f64,
    /// What the colour shows; grey if it is not finite.
    pub value: f64,
}
