//! Every colour a figure uses.

use plotters::style::RGBColor;

pub const INK: RGBColor = RGBColor(0x1a, 0x1a, 0x1a);
pub const MUTED: RGBColor = RGBColor(0x55, 0x55, 0x55);
pub const GRID: RGBColor = RGBColor(0xe8, 0xe8, 0xe8);
pub const MISSING: RGBColor = RGBColor(0xcc, 0xcc, 0xcc);

/// Six of Okabe and Ito's colours, then three of Paul Tol's in place of a yellow too pale for thin lines.
const PALETTE: [u32; 9] =
    [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x332288, 0x882255, 0x999933];

/// The colour of a series or guide.
pub fn of_series(index: Option<usize>) -> RGBColor {
    index.map_or(MUTED, |index| {
        let [_, red, green, blue] = PALETTE[index % PALETTE.len()].to_be_bytes();
        RGBColor(red, green, blue)
    })
}

/// Two maps with no hue in common, both running from dark to light.
#[derive(Clone, Copy, PartialEq)]
pub enum ColourMap {
    Viridis,
    Reds,
}

impl ColourMap {
    /// The colour `fraction` of the way up the map, or grey for a missing value.
    pub fn at(self, fraction: Option<f64>) -> RGBColor {
        let Some(fraction) = fraction else { return MISSING };
        let colour = match self {
            Self::Viridis => colorous::VIRIDIS.eval_continuous(fraction),
            // Stops short of white, which would read as a gap.
            Self::Reds => colorous::REDS.eval_continuous(1.0 - 0.85 * fraction),
        };
        RGBColor(colour.r, colour.g, colour.b)
    }

    /// A label and its colour, tied to this map in a way that survives printing in grey.
    pub fn tag(self, label: &str) -> (String, RGBColor) {
        match self {
            Self::Viridis => (label.to_owned(), INK),
            Self::Reds => (format!("{label} †"), RGBColor(0xa5, 0x0f, 0x15)),
        }
    }
}
