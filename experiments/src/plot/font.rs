//! The embedded font, and fitting text to a width with it. Sizes are in pixels.

use std::sync::LazyLock;

use plotters::style::{FontDesc, FontStyle, register_font};

pub const FAMILY: &str = "DejaVu Sans";
pub const BYTES: &[u8] = include_bytes!("../../assets/DejaVuSans-subset.ttf");

pub const TITLE: f64 = 19.0;
pub const PANEL_TITLE: f64 = 14.5;
pub const LABEL: f64 = 13.0;
pub const SMALL: f64 = 12.0;

/// The distance between baselines, in font sizes.
pub const LEADING: f64 = 1.3;

/// The font at `size` in plotters' own units.
pub fn face(size: f64) -> FontDesc<'static> {
    FontDesc::new(FAMILY.into(), size, FontStyle::Normal)
}

/// The width of one line of text.
pub fn width(text: &str, size: f64) -> f64 {
    static REGISTERED: LazyLock<bool> =
        LazyLock::new(|| register_font(FAMILY, FontStyle::Normal, BYTES).is_ok());
    // Plotters measures at a size that spans ascent and descent, and rounds, so measure large and scale down.
    const ASCENT_AND_DESCENT: f64 = 2384.0;
    const EM: f64 = 2048.0;
    assert!(*REGISTERED, "the embedded font is valid");
    face(ASCENT_AND_DESCENT).box_size(text).map_or(0.0, |(width, _)| f64::from(width) * size / EM)
}

/// Replaces the characters that XML forbids even when escaped, and those that would break the line.
pub fn printable(text: &str) -> String {
    let replace = |character: char| match character {
        '\t' | '\n' | '\r' => ' ',
        '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(replace).collect()
}

/// Breaks `text` into lines no wider than `limit`: at newlines, at spaces, and inside a word only if it must.
pub fn wrap(text: &str, size: f64, limit: f64) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::new();
        for character in printable(paragraph).chars() {
            line.push(character);
            if width(&line, size) > limit {
                let rest = line.split_off(line.rfind(' ').unwrap_or(line.len() - character.len_utf8()));
                lines.push(std::mem::replace(&mut line, rest.trim_start().to_owned()));
            }
        }
        lines.push(line);
    }
    lines.retain(|line| !line.is_empty());
    lines
}

/// `text` on one line no wider than `limit`, ending in an ellipsis if it was cut.
pub fn shorten(text: &str, size: f64, limit: f64) -> String {
    match wrap(&printable(text), size, limit - width("…", size)).as_slice() {
        [first, _, ..] => format!("{first}…"),
        whole => whole.concat(),
    }
}
