//! From an image file to a model's input, as the model's own files prescribe.

use std::path::Path;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use lip_autodiff::files;
use serde::Deserialize;

use super::{PREPROCESSOR, read_json, unsupported};
use crate::error::Fault;
use crate::{Device, Result, Shape, Tensor};

/// The longest side of an input, and of an image on its way there.
const MOST_PIXELS: u32 = 1 << 15;

/// Resizing, a crop of the centre, and standardisation.
#[derive(Clone, Debug)]
pub struct Preprocessing {
    side: u32,
    /// The share of the shorter side that the crop keeps. `None` squeezes the whole image into the square.
    crop: Option<f64>,
    /// How half of an odd margin becomes the crop's offset. timm and Transformers differ.
    round: fn(f64) -> f64,
    filter: FilterType,
    mean: [f32; 3],
    deviation: [f32; 3],
}

impl Preprocessing {
    pub(super) fn of_timm(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outer {
            pretrained_cfg: Config,
        }
        #[derive(Deserialize)]
        struct Config {
            input_size: [u32; 3],
            interpolation: String,
            crop_pct: f64,
            crop_mode: Option<String>,
            mean: [f32; 3],
            std: [f32; 3],
        }
        let Config { input_size, interpolation, crop_pct, crop_mode, mean, std } =
            read_json::<Outer>(path)?.pretrained_cfg;
        let filter = match (interpolation.as_str(), crop_mode.as_deref().unwrap_or("center")) {
            ("bilinear", "center") => FilterType::Triangle,
            ("bicubic", "center") => FilterType::CatmullRom,
            _ => {
                return Err(unsupported(
                    path,
                    "images must be resized bilinearly or bicubically, and cropped at the centre",
                ));
            }
        };
        if input_size != [3, input_size[2], input_size[2]] {
            return Err(unsupported(path, "the input must be a square colour image"));
        }
        Self {
            side: input_size[2],
            crop: Some(crop_pct),
            round: f64::round_ties_even,
            filter,
            mean,
            deviation: std,
        }
        .checked(path)
    }

    pub(super) fn of_transformers(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Size {
            Side(u32),
            Named {
                #[serde(alias = "shortest_edge")]
                height: u32,
                width: Option<u32>,
            },
        }
        #[derive(Deserialize)]
        struct Config {
            size: Size,
            crop_pct: Option<f64>,
            /// Pillow's number of the filter.
            resample: Option<u32>,
            do_resize: Option<bool>,
            do_center_crop: Option<bool>,
            do_rescale: Option<bool>,
            rescale_factor: Option<f64>,
            do_normalize: Option<bool>,
            image_mean: [f32; 3],
            image_std: [f32; 3],
        }
        let path = folder.join(PREPROCESSOR);
        let config: Config = read_json(&path)?;
        let Config { size, crop_pct, resample, do_normalize, image_mean, image_std, .. } = config;
        let is_usual = ![config.do_resize, config.do_rescale].contains(&Some(false))
            && config.do_center_crop != Some(true)
            && config.rescale_factor.is_none_or(|factor| (255.0 * factor - 1.0).abs() < 1e-6)
            && !matches!(size, Size::Named { height, width: Some(width) } if height != width);
        if !is_usual {
            return Err(unsupported(
                &path,
                "images must be resized to a square, without do_center_crop, and rescaled by 1/255",
            ));
        }
        let filter = match resample {
            None | Some(2) => FilterType::Triangle,
            Some(3) => FilterType::CatmullRom,
            _ => return Err(unsupported(&path, "images must be resized bilinearly or bicubically")),
        };
        let (Size::Side(side) | Size::Named { height: side, .. }) = size;
        let (mean, deviation) =
            if do_normalize == Some(false) { ([0.0; 3], [1.0; 3]) } else { (image_mean, image_std) };
        // Transformers crops only below this size.
        Self { side, crop: crop_pct.filter(|_| side < 384), round: f64::floor, filter, mean, deviation }
            .checked(&path)
    }

    fn checked(self, path: &Path) -> Result<Self> {
        let is_sound = (1..=MOST_PIXELS).contains(&self.side)
            && self.crop.is_none_or(|crop| (0.1..=1.0).contains(&crop))
            && self.deviation.iter().all(|&deviation| deviation > 0.0);
        if is_sound {
            Ok(self)
        } else {
            Err(unsupported(path, "its image size, crop or deviations are out of range"))
        }
    }

    /// The shape of the model's input.
    pub fn shape(&self) -> Shape {
        Shape::new(3, self.side as usize, self.side as usize)
    }

    /// A JPEG or PNG file as a 3×H×W float32 input. A photograph is first turned upright by its Exif tag.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Tensor> {
        let (path, side) = (path.as_ref(), self.side);
        let image = upright(path).map_err(|error| unsupported(path, error))?.into_rgb8();
        let sides = [image.width(), image.height()];
        let [width, height] = self.crop.map_or([side; 2], |crop| {
            let (shorter, wanted) = (sides[0].min(sides[1]).max(1), (f64::from(side) / crop).floor());
            sides.map(|length| (wanted * f64::from(length) / f64::from(shorter)) as u32)
        });
        if width.max(height) > MOST_PIXELS || width.min(height) < side {
            return Err(unsupported(path, "the image is too thin to resize"));
        }
        // One axis at a time, rounding in between as Pillow does: a level of difference moves a ResNet's Jacobian.
        let resized = imageops::resize(
            &imageops::resize(&image, width, sides[1], self.filter),
            width,
            height,
            self.filter,
        );
        let [left, top] = [width, height].map(|length| (self.round)(f64::from(length - side) / 2.0) as u32);
        let values = (0..3).flat_map(|channel| {
            let pixels =
                (0..side * side).map(|pixel| resized.get_pixel(left + pixel % side, top + pixel / side));
            pixels.map(move |pixel| {
                (f32::from(pixel[channel]) / 255.0 - self.mean[channel]) / self.deviation[channel]
            })
        });
        let dims = (3, side as usize, side as usize);
        Ok(Tensor::from_vec(values.collect(), dims, &Device::Cpu).map_err(lip_autodiff::Error::from)?)
    }
}

fn upright(path: &Path) -> Result<DynamicImage, Fault> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    if reader.format() == Some(ImageFormat::Jpeg) && files::jpeg_is_cut_short(&std::fs::read(path)?) {
        return Err("it is cut short".into());
    }
    let mut decoder = reader.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
