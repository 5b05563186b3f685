//! What Figure 8 trains: its corpora, its three scales and the flags that change them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lip_training::Source;
use lip_training::text::{Corpus, TextSettings};

use crate::overrides::{FitSetting, MOST_EPOCHS, Overrides};
use crate::preset::Preset;

const FAIRSEQ: &str = "https://github.com/facebookresearch/fairseq/tree/main/examples/translation";
const TOY_TEST_SENTENCES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Text {
    Toy,
    Iwslt14,
    Wmt14,
    /// A tab-separated file, or a folder of line-aligned ones.
    Path(PathBuf),
}

/// A Transformer on one corpus: a column of panels, and a run for each width and seed.
#[derive(Clone, Debug)]
pub struct Setting {
    pub text: Text,
    pub train_size: Option<usize>,
    /// The share of wrong words in the toy language's training translations.
    pub noise: f64,
    pub merges: usize,
    pub depth: usize,
    pub heads: usize,
    pub widths: Vec<usize>,
    pub seeds: Vec<u64>,
    pub steps: usize,
    pub training: TextSettings,
    languages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Overrides for fig8")]
pub struct TextOverrides {
    /// For a folder of line-aligned files: the endings of the source's and the target's, as in de,en
    #[arg(long, value_delimiter = ',')]
    languages: Vec<String>,
    /// Merges of the joint byte-pair encoding
    #[arg(long)]
    merges: Option<usize>,
    /// Layers in the encoder, and as many in the decoder
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    depth: Option<u16>,
    /// Attention heads. They must divide each width
    #[arg(long)]
    heads: Option<usize>,
    /// Steps of training
    #[arg(long, value_parser = clap::value_parser!(u64).range(..=MOST_EPOCHS))]
    steps: Option<u64>,
    /// Steps over which the rate rises [default: the preset's share of the steps]
    #[arg(long)]
    warmup_steps: Option<usize>,
    /// The most positions in a batch
    #[arg(long)]
    batch_tokens: Option<usize>,
}

impl Text {
    fn named(source: &Source) -> Self {
        let name = source.to_string();
        let known = [Self::Toy, Self::Iwslt14, Self::Wmt14]
            .into_iter()
            .find(|text| text.name().eq_ignore_ascii_case(&name));
        known.unwrap_or(Self::Path(name.into()))
    }

    /// As in `--datasets`.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            named => format!("{named:?}").to_lowercase(),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Toy => "a generated toy language pair".into(),
            Self::Iwslt14 => "IWSLT'14 De–En".into(),
            Self::Wmt14 => "WMT'14 En–Fr".into(),
            Self::Path(path) => crate::store::file_name(path),
        }
    }
}

impl Setting {
    fn of(preset: Preset, text: Text) -> Self {
        let (merges, train_size) = if text == Text::Wmt14 { (40_000, Some(200_000)) } else { (10_000, None) };
        let paper = Self {
            train_size: if text == Text::Toy { Some(1024) } else { train_size },
            noise: if text == Text::Toy { 0.2 } else { 0.0 },
            merges,
            depth: 6,
            heads: 8,
            widths: (8..=512).step_by(8).collect(),
            seeds: vec![0],
            steps: 80_000,
            training: TextSettings::default(),
            languages: Vec::new(),
            text,
        };
        let small = |steps, batch_tokens, widths: &[usize]| Self {
            merges: 2000,
            depth: 2,
            heads: 2,
            widths: widths.into(),
            steps,
            training: TextSettings { rate: 3e-3, warmup_steps: steps / 10, batch_tokens, ..paper.training },
            ..paper.clone()
        };
        match preset {
            Preset::Smoke => {
                Self { depth: 1, train_size: paper.train_size.map(|_| 24), ..small(40, 72, &[2, 4, 8, 12]) }
            }
            Preset::Quick => {
                Self { seeds: vec![0, 1], ..small(5000, 512, &[4, 8, 10, 12, 14, 16, 20, 24, 32, 48]) }
            }
            Preset::Paper => paper,
        }
    }

    /// The preset's settings, with every flag applied.
    pub fn all(preset: Preset, overrides: &Overrides, own: &TextOverrides) -> Result<Vec<Self>> {
        let given = overrides.apply_to_fits(FitSetting::default())?;
        let texts = match (&given.sources[..], preset) {
            ([], Preset::Paper) => vec![Text::Iwslt14, Text::Wmt14],
            ([], _) => vec![Text::Toy],
            (sources, _) => sources.iter().map(Text::named).collect(),
        };
        let (mut settings, mut has_folder) = (Vec::new(), false);
        for base in texts.into_iter().map(|text| Self::of(preset, text)) {
            ensure!(
                given.noise.is_empty() || base.text == Text::Toy,
                "--noise only applies to the toy language pair"
            );
            has_folder |= matches!(&base.text, Text::Path(path) if path.is_dir());
            let steps = own.steps.map_or(base.steps, |steps| steps as usize);
            let training = TextSettings {
                rate: overrides.rate.unwrap_or(base.training.rate),
                warmup_steps: own.warmup_steps.unwrap_or(base.training.warmup_steps * steps / base.steps),
                batch_tokens: own.batch_tokens.unwrap_or(base.training.batch_tokens),
                ..base.training
            };
            training.check()?;
            let setting = Self {
                train_size: overrides.train_size.or(base.train_size),
                merges: own.merges.unwrap_or(base.merges),
                depth: own.depth.map_or(base.depth, usize::from),
                heads: own.heads.unwrap_or(base.heads),
                widths: given.widths_or(base.widths.clone()),
                seeds: if given.seeds.is_empty() { &base.seeds } else { &given.seeds }.clone(),
                languages: own.languages.clone(),
                steps,
                training,
                ..base
            };
            let levels = if given.noise.is_empty() { &[setting.noise][..] } else { &given.noise };
            settings.extend(levels.iter().map(|&noise| Self { noise, ..setting.clone() }));
        }
        ensure!(
            has_folder || own.languages.is_empty(),
            "--languages only applies to a folder given as a path"
        );
        Ok(settings)
    }

    pub fn corpus(&self, data_dir: &Path) -> Result<Corpus> {
        let prepared = |folder: &str, script: &str, languages| {
            let folder = data_dir.join(folder);
            let advice = format!("run {script} from {FAIRSEQ}, and move the folder that it makes there");
            ensure!(folder.exists(), "{} is not in {}: {advice}", self.text.title(), folder.display());
            anyhow::Ok(Corpus::read_aligned(folder, languages, self.train_size)?)
        };
        Ok(match (&self.text, &self.languages[..]) {
            (Text::Toy, _) => {
                let size = self.train_size.context("the toy language pair needs --train-size")?;
                Corpus::toy(size, TOY_TEST_SENTENCES.min(size.saturating_mul(2)), self.noise)?
            }
            (Text::Iwslt14, _) => prepared("iwslt14.tokenized.de-en", "prepare-iwslt14.sh", ["de", "en"])?,
            (Text::Wmt14, _) => prepared("wmt14_en_fr", "prepare-wmt14en2fr.sh", ["en", "fr"])?,
            (Text::Path(path), _) if !path.is_dir() => Corpus::read_tab_separated(path, self.train_size)?,
            (Text::Path(path), [source, target]) => {
                Corpus::read_aligned(path, [source, target], self.train_size)?
            }
            (Text::Path(path), _) => {
                bail!("{} is a folder: name its two languages, as in --languages de,en", path.display())
            }
        })
    }
}
