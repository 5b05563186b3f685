//! Decoding one JPEG or PNG file.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use lip_autodiff::{Shape, files};

use crate::error::Fault;

/// The most pixels in one image: a network takes 2²⁶ values.
const MOST_PIXELS: u64 = 1 << 26;
const MOST_FILE_BYTES: u64 = 1 << 29;

/// One image, as a plane of bytes for each of its one or three channels.
pub(super) struct Picture {
    pub shape: Shape,
    pub planes: Vec<u8>,
}

/// An image, upright by its Exif tag and without its alpha. It must have the sides of `model`'s image.
pub(super) fn decode(path: &Path, model: Option<(&Path, Shape)>) -> Result<Picture, Fault> {
    if path.metadata()?.len() > MOST_FILE_BYTES {
        return Err(format!("it is past the limit of {MOST_FILE_BYTES} bytes").into());
    }
    let bytes = std::fs::read(path)?;
    let format = image::guess_format(&bytes).map_err(|_| "it is neither a JPEG nor a PNG image")?;
    if format == ImageFormat::Jpeg && files::jpeg_is_cut_short(&bytes) {
        return Err("it is cut short".into());
    }
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    if !(1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Err(format!("it is {width} by {height}, but must have from 1 to {MOST_PIXELS} pixels").into());
    }
    if colour.bytes_per_pixel() != colour.channel_count() {
        return Err(
            "it has 16 bits to a value, which bytes would lose: save the images as floats in an .npz".into(),
        );
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let channels = if colour.has_color() { 3 } else { 1 };
    let shape = Shape::new(channels, image.height() as usize, image.width() as usize);
    if let Some((other, wanted)) = model.filter(|&(_, wanted)| shape != Shape { channels, ..wanted }) {
        let reason =
            format!("it is {shape}, but {} is {wanted}: resize all images to one size", other.display());
        return Err(reason.into());
    }
    let pixels = image.as_bytes().chunks(colour.channel_count().into());
    let planes = (0..channels).flat_map(|channel| pixels.clone().map(move |pixel| pixel[channel]));
    Ok(Picture { shape, planes: planes.collect() })
}
