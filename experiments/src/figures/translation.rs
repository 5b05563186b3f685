//! Figure 8: the translation Transformer against its width.

use std::fmt::Write;

use anyhow::Result;
use lip_autodiff::Loss;

use super::panels::{from_zero, series, spaced_axis, threshold_guide};
use super::{Drawing, Study, labels};
use crate::plot::{Axis, Content, Lines, Panel, Style};
use crate::table::Table;
use crate::translation::{Outcome, Prepared, Setting, Text, sweep};

pub fn figure(study: &mut Study) -> Result<Drawing> {
    let arguments = study.arguments;
    let settings = Setting::all(arguments.preset, &arguments.overrides, &arguments.text)?;
    // All corpora are read first, so that a missing one shows before any training.
    let corpora = settings
        .iter()
        .map(|setting| Prepared::new(setting, &arguments.venue.data_dir))
        .collect::<Result<Vec<_>>>()?;
    let mut drawing = Drawing::default();
    let outcomes =
        sweep(&settings, &corpora, &mut study.sweep.dispatcher, arguments.samples.map(usize::from))?;
    for ((setting, data), outcomes) in settings.iter().zip(&corpora).zip(outcomes) {
        drawing.text += &translations(data, &outcomes)?;
        let table = Table {
            network: "transformer".into(),
            architecture: format!("transformer,depth={},heads={}", setting.depth, setting.heads),
            dataset: setting.text.name(),
            noise: Some(setting.noise),
            loss: Loss::CrossEntropy,
            train_count: data.train.count(),
            training: None,
            rows: outcomes.into_iter().flat_map(|outcome| outcome.rows).collect(),
        };
        drawing.columns.extend(columns(setting, &table, settings.len() == 1));
        drawing.caption += &provenance(setting, data);
        drawing.tables.push(table);
    }
    drawing.caption += "Errors are per token, given the true tokens before it. The gradient is that of a sentence's \
                        mean loss in its source, as a root mean square over the training set";
    drawing.caption += &arguments.samples.map_or(".".into(), |samples| format!(", from {samples} pairs."));
    Ok(drawing)
}

fn provenance(setting: &Setting, data: &Prepared) -> String {
    let Setting { text, depth, heads, steps, training, seeds, .. } = setting;
    let (pairs, tokens, rate) = (data.train.count(), data.vocabulary.size(), training.rate);
    let dropped = match data.corpus.train.len() + data.corpus.test.len() - pairs - data.test.count() {
        0 => String::new(),
        count => format!(" {count} pairs were too long, and are left out."),
    };
    let bands = if seeds.len() > 1 { format!(" {}", labels::BANDS) } else { String::new() };
    format!(
        "{depth} + {depth} layers with {heads} heads on {pairs} pairs of {}, in {tokens} tokens: {steps} steps of Adam, \
         rate {rate}, {}.{dropped}{bands} ",
        text.title(),
        labels::seeds(seeds)
    )
}

/// Those of the widest network that did not diverge.
fn translations(data: &Prepared, outcomes: &[Outcome]) -> Result<String> {
    let mut text = String::new();
    if let Some(Outcome { rows, translations }) =
        outcomes.iter().rfind(|outcome| !outcome.translations.is_empty())
    {
        writeln!(text, "Greedy translations of test sentences at width {}:", rows[0].width)?;
        for ([source, reference], translation) in data.shown().zip(translations) {
            writeln!(
                text,
                "  source      {source}\n  reference   {reference}\n  translation {translation}\n"
            )?;
        }
    }
    Ok(text)
}

/// One column of panels, or a row if the corpus `is_alone`.
fn columns(setting: &Setting, table: &Table, is_alone: bool) -> Vec<Vec<Panel>> {
    let curve = |metric: &str| table.curve_at(&setting.widths, metric, "");
    let threshold = table.threshold();
    let note = labels::remarks(threshold.is_some(), &table.rows, &[]);
    let title = match setting.text {
        Text::Toy => format!("Generated toy language, {}", labels::noise(setting.noise)),
        _ => setting.text.title(),
    };
    let panel = |y: Axis, [solid, dashed]: [(&str, &str); 2]| {
        let lines = Lines {
            series: vec![
                series(solid.0, 0, Style::Solid, curve(solid.1)),
                series(dashed.0, 0, Style::Dashed, curve(dashed.1)),
            ],
            markers: threshold.map(|width| threshold_guide(width, None)).into_iter().collect(),
            ..Lines::default()
        };
        Panel {
            title: title.clone(),
            note: note.clone(),
            x: spaced_axis("width d", &setting.widths),
            y,
            content: Content::Lines(lines),
        }
    };
    let panels = vec![
        panel(from_zero("token error"), [("test", "test_error"), ("train", "train_error")]),
        panel(Axis::log("perplexity"), [("test", "test_perplexity"), ("train", "train_perplexity")]),
        panel(
            Axis::log("input gradient ‖∂ℓ/∂x‖"),
            [("one-hot tokens", "loss_jacobian"), ("embeddings", "loss_jacobian_embedded")],
        ),
    ];
    if is_alone { panels.into_iter().map(|panel| vec![panel]).collect() } else { vec![panels] }
}
