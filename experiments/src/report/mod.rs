//! One HTML page with all of a store's figures. It has no script, and loads nothing.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use maud::{DOCTYPE, Html, html};

use crate::figures::Name;
use crate::figures::summary::{Correlations, Rank, Summary};
use crate::progress::say;
use crate::store;

/// The rows of a figure's data that are shown. Its file has them all.
const SHOWN_ROWS: usize = 500;

struct Entry {
    stem: String,
    summary: Summary,
    svg: Vec<u8>,
    csv: Vec<u8>,
}

pub fn page(out: &Path, title: &str) -> Result<String> {
    let folder = out.join("figures");
    let mut entries = Vec::new();
    for path in
        store::entries(&folder)?.iter().filter(|path| path.extension().is_some_and(|end| end == "json"))
    {
        match Entry::read(path) {
            Ok(entry) => entries.push(entry),
            Err(error) => say(format_args!("left out until its figure is made again: {error:#}")),
        }
    }
    ensure!(
        !entries.is_empty(),
        "{} has no figures: make some with `lip sweep`, `lip plot` or fig5",
        folder.display()
    );
    // Users' own come first, and then ours in their order.
    entries
        .sort_by_key(|entry| Name::value_variants().iter().position(|name| name.file_stem() == entry.stem));
    let sections =
        entries.iter().enumerate().map(|(index, entry)| entry.section(index)).collect::<Result<Vec<_>>>()?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; font-src data:; style-src 'unsafe-inline'";
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                p.aside {
                    "The interpolation threshold is the smallest width with zero train error. ρ is Spearman's rank "
                    "correlation over the final networks, one for each width and seed. It needs three runs, and is "
                    "left out where either side is constant. Made by lip " (env!("CARGO_PKG_VERSION")) "."
                }
                nav { ul { @for (index, entry) in entries.iter().enumerate() {
                    li { a href={ "#figure-" (index) } { (entry.summary.title) } }
                } } }
                @for section in sections { (section) }
            }
        }
    };
    Ok(page.into_string())
}

impl Entry {
    fn read(path: &Path) -> Result<Self> {
        let summary: Summary = store::read_json(path)?.context("it was removed")?;
        let beside = |ending| {
            let path = path.with_extension(ending);
            let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let is_same = summary.files.get(ending) == Some(&crc32fast::hash(&bytes));
            ensure!(is_same, "{} is damaged, or was changed", path.display());
            Ok(bytes)
        };
        let (svg, csv) = (beside("svg")?, beside("csv")?);
        Ok(Self { stem: store::file_name(&path.with_extension("")), summary, svg, csv })
    }

    fn section(&self, index: usize) -> Result<Html> {
        let Summary { title, caption, settings, correlations, .. } = &self.summary;
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&self.csv[..]);
        let mut records = reader.records();
        let shown = records.by_ref().take(1 + SHOWN_ROWS).collect::<Result<Vec<_>, _>>();
        let shown = shown.with_context(|| format!("cannot read {}.csv", self.stem))?;
        let (header, rows) = shown.split_first().with_context(|| format!("{}.csv is empty", self.stem))?;
        let count = rows.len() + records.count();
        Ok(html! {
            section id={ "figure-" (index) } {
                h2 { (title) }
                figure {
                    img src=(embedded("image/svg+xml", &self.svg)) alt=(title);
                    figcaption { (caption) }
                }
                @if !settings.is_empty() {
                    h3 { "Settings" }
                    .scroll { table {
                        tr { @for name in ["model", "data", "protocol", "widths", "seeds", "threshold"] { th { (name) } } }
                        @for setting in settings { tr {
                            @for cell in [&setting.model, &setting.dataset, &setting.protocol, &setting.widths, &setting.seeds] { td { (cell) } }
                            td { (setting.threshold.map_or("none".into(), |width| width.to_string())) }
                        } }
                    } }
                }
                @if let Some(first) = correlations.first() {
                    h3 { "Rank correlation with " (first.with.replace('_', " ")) }
                    .tables { @for table in correlations { (correlation_table(table)) } }
                }
                h3 { "Data" }
                p { a href=(embedded("text/csv", &self.csv)) download={ (self.stem) ".csv" } { (self.stem) ".csv" } " has " (count) " rows." }
                details {
                    summary { "Show " @if rows.len() < count { "the first " (rows.len()) } @else { "them" } }
                    .scroll { table {
                        tr { @for name in header { th { (name) } } }
                        @for row in rows { tr { @for cell in row { td { (cell) } } } }
                    } }
                }
            }
        })
    }
}

fn correlation_table(Correlations { runs, with, quantities }: &Correlations) -> Html {
    let cells = |Rank { rho, runs }: &Rank| {
        html! { td.number { (rho.map_or("–".into(), |rho| format!("{rho:.2}"))) } td.number { (runs) } }
    };
    html! {
        .scroll { table {
            caption { (runs) }
            tr { th { "against " (with) } @for name in ["ρ", "runs", "ρ, interpolating", "runs"] { th.number { (name) } } }
            @for quantity in quantities {
                tr { td { (quantity.metric) } (cells(&quantity.all)) (cells(&quantity.interpolating)) }
            }
        } }
    }
}

fn embedded(media_type: &str, bytes: &[u8]) -> String {
    format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes))
}
