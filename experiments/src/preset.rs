//! The three scales at which every figure can be made. Their networks' settings are study files.

use anyhow::Result;

use crate::setting::Setting;
use crate::study::StudyFile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// Seconds, to see that everything runs
    Smoke,
    /// Minutes on a laptop, on built-in images
    #[default]
    Quick,
    /// The paper's protocol, on CIFAR
    Paper,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    /// The networks of most figures
    #[default]
    Main,
    /// Figure 1's Vision Transformer
    Vit,
    /// The runs on the squared loss that Theorem 2 is about
    Squared,
}

impl Preset {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn text(self, part: Part) -> &'static str {
        macro_rules! parts {
            ($name:literal) => {
                match part {
                    Part::Main => include_str!(concat!("../presets/", $name, ".toml")),
                    Part::Vit => include_str!(concat!("../presets/", $name, "-vit.toml")),
                    Part::Squared => include_str!(concat!("../presets/", $name, "-squared.toml")),
                }
            };
        }
        match self {
            Self::Smoke => parts!("smoke"),
            Self::Quick => parts!("quick"),
            Self::Paper => parts!("paper"),
        }
    }

    pub fn settings(self, part: Part) -> Result<Vec<Setting>> {
        Ok(StudyFile::parse(self.text(part), "".as_ref())?.settings)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_preset_is_a_study_file() {
        for preset in Preset::value_variants() {
            assert!(Part::value_variants().iter().all(|&part| !preset.settings(part).unwrap().is_empty()));
        }
    }

    #[test]
    fn the_papers_protocol_is_the_default() {
        let settings = [Part::Main, Part::Vit].map(|part| Preset::Paper.settings(part).unwrap()).concat();
        let runs: Vec<_> = settings.iter().map(Setting::run_count).collect();
        assert_eq!(runs, [3, 3, 5, 3].map(|seeds| 3 * 64 * seeds));
        for setting in settings {
            let default = Setting::new(setting.architecture, setting.data.clone());
            assert_eq!((setting.training, setting.epochs), (default.training, default.epochs));
            assert!(setting.checkpoint_epochs().len().abs_diff(72) <= 1 && !setting.keep_checkpoints);
        }
    }
}
