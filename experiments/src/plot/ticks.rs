//! Chooses and writes round tick values.

use super::font;
use super::scale::Scale;

const MIN_HORIZONTAL_SPACING: f64 = 34.0;
const MIN_VERTICAL_SPACING: f64 = 25.0;
const LABEL_GAP: f64 = 14.0;

#[derive(Clone, Copy)]
pub enum Direction {
    Horizontal,
    Vertical,
}

pub struct Tick {
    pub fraction: f64,
    pub label: String,
}

/// The densest round ticks whose labels have room along `length` pixels.
pub fn choose(scale: &Scale, length: f64, direction: Direction) -> Vec<Tick> {
    let have_room = |pair: &[Tick]| {
        let needed = match direction {
            Direction::Vertical => MIN_VERTICAL_SPACING,
            Direction::Horizontal => {
                let widths: f64 = pair.iter().map(|tick| font::width(&tick.label, font::SMALL)).sum();
                MIN_HORIZONTAL_SPACING.max(widths / 2.0 + LABEL_GAP)
            }
        };
        (pair[1].fraction - pair[0].fraction) * length >= needed
    };
    let candidates = if scale.log { log_candidates(scale) } else { Vec::new() };
    candidates
        .into_iter()
        .chain(linear_candidates(scale))
        .find(|ticks| !ticks.is_empty() && ticks.windows(2).all(have_room))
        .unwrap_or_default()
}

/// Where the unlabelled marks that show a scale to be logarithmic go, as fractions.
pub fn minor(scale: &Scale) -> Vec<f64> {
    if !scale.log || doubles(scale) || scale.ends.1 - scale.ends.0 > 8.0 {
        return Vec::new();
    }
    let values = decades(scale, &[1, 2, 3, 4, 5, 6, 7, 8, 9], 1);
    values.into_iter().filter_map(|value| place(scale, value)).collect()
}

/// Whether a log scale looks like a sweep of widths, which reads best as 1, 2, 4, 8.
fn doubles(scale: &Scale) -> bool {
    scale.whole
        && scale.largest <= 4096.0
        && (scale.largest < 100.0 || (scale.largest as u32).is_power_of_two())
}

fn log_candidates(scale: &Scale) -> Vec<Vec<Tick>> {
    let powers_of_two = [1, 2].map(|stride| (0..=12).step_by(stride).map(|power| 2f64.powi(power)).collect());
    let within_decades = [&[1, 2, 5][..], &[1, 3]].map(|mantissas| decades(scale, mantissas, 1));
    let powers_of_ten = [1, 2, 3, 5, 10, 20, 50, 100, 200].map(|stride| decades(scale, &[1], stride));
    (powers_of_two.into_iter().filter(|_| doubles(scale)))
        .chain(within_decades)
        .chain(powers_of_ten)
        .map(|values| labelled(scale, values, None))
        // A range too narrow for three of these is better served by evenly stepped values.
        .filter(|ticks| ticks.len() >= 3)
        .collect()
}

fn linear_candidates(scale: &Scale) -> impl Iterator<Item = Vec<Tick>> {
    let (low, high) =
        if scale.log { (10f64.powf(scale.ends.0), 10f64.powf(scale.ends.1)) } else { scale.ends };
    let finest = ((high - low).log10().floor() as i32 - 1).clamp(if scale.whole { 0 } else { -300 }, 300);
    let steps = (finest..finest + 3).flat_map(|exponent| [1, 2, 5].map(|mantissa| (mantissa, exponent)));
    steps.filter(move |&(mantissa, exponent)| (high - low) / decimal(mantissa, exponent) <= 10.0).map(
        move |(mantissa, exponent)| {
            let step = decimal(mantissa, exponent);
            let multiples = (low / step).floor() as i64..=(high / step).ceil() as i64;
            let values = multiples.map(|multiple| decimal(multiple * mantissa, exponent)).collect();
            labelled(scale, values, Some((-exponent).max(0) as usize))
        },
    )
}

/// Each mantissa times every `stride`-th power of ten near a log scale.
fn decades(scale: &Scale, mantissas: &[i64], stride: i32) -> Vec<f64> {
    ((scale.ends.0.floor() as i32).max(-290)..=(scale.ends.1.ceil() as i32).min(290))
        .filter(|exponent| exponent % stride == 0)
        .flat_map(|exponent| mantissas.iter().map(move |&mantissa| decimal(mantissa, exponent)))
        .collect()
}

/// Parsing gives the float that prints as this decimal; multiplying would give 0.30000000000000004.
fn decimal(mantissa: i64, exponent: i32) -> f64 {
    format!("{mantissa}e{exponent}").parse().unwrap_or(f64::NAN)
}

/// The fraction at which `value` may have a tick.
fn place(scale: &Scale, value: f64) -> Option<f64> {
    let fraction = scale.fraction(value).filter(|fraction| (-1e-9..=1.0 + 1e-9).contains(fraction));
    fraction.filter(|_| !scale.whole || value.fract() == 0.0)
}

/// Ticks for those `values` that lie on the scale, all in one notation.
fn labelled(scale: &Scale, values: Vec<f64>, decimals: Option<usize>) -> Vec<Tick> {
    let placed: Vec<_> = values.into_iter().filter_map(|value| Some((value, place(scale, value)?))).collect();
    let plain = placed.iter().all(|&(value, _)| value == 0.0 || (1e-3..1e5).contains(&value.abs()));
    let label = |value: f64| match decimals {
        _ if !plain => scientific(value),
        Some(decimals) => format!("{value:.decimals$}"),
        None => value.to_string(),
    };
    placed
        .into_iter()
        .map(|(value, fraction)| Tick { fraction, label: label(value).replace('-', "−") })
        .collect()
}

fn scientific(value: f64) -> String {
    const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let text = format!("{value:e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    let raise = |character: char| character.to_digit(10).map_or('⁻', |digit| SUPERSCRIPTS[digit as usize]);
    let exponent: String = exponent.chars().map(raise).collect();
    match mantissa {
        "0" => "0".to_owned(),
        "1" => format!("10{exponent}"),
        _ => format!("{mantissa}×10{exponent}"),
    }
}
