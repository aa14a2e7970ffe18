//! Turns image files into inputs.

use std::path::Path;
use std::str::FromStr;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use tensmith_ir::{Dim, Tensor, TensorType};

use crate::{Error, Result};

/// The shares of red, green and blue in grey, as TensorFlow, Pillow and OpenCV have them.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// The most pixels that an image is resized to.
const MAX_PIXELS: u64 = 1 << 28;

/// How images become inputs. Each value is `(pixel - mean) / scale`, where pixels run from 0 to 255.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageOptions {
    /// How an image gets the input's size. By default it is stretched.
    pub resize: Option<Resize>,
    /// The size, for an input that leaves it open.
    pub size: Option<ImageSize>,
    /// One number, one for each channel, or none for 0.
    pub mean: Vec<f32>,
    /// One number, one for each channel, or none for 1.
    pub scale: Vec<f32>,
    /// Whether the channels are blue, green and red, in that order.
    pub bgr: bool,
}

/// How an image gets another size. Both are bilinear, and smooth what they shrink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    /// All of it is kept, in other proportions.
    Stretch,
    /// Its proportions are kept, and the middle of it.
    Crop,
}

/// A size in pixels. It parses from `HEIGHTxWIDTH`, or from one number for a square.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ImageSize {
    pub height: u32,
    pub width: u32,
}

impl FromStr for Resize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "stretch" => Ok(Self::Stretch),
            "crop" => Ok(Self::Crop),
            _ => Err(Error::Usage("write `stretch` or `crop`".into())),
        }
    }
}

impl FromStr for ImageSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (height, width) = text.split_once(['x', ',']).unwrap_or((text, text));
        let size = height.parse().ok().zip(width.parse().ok()).map(|(height, width)| Self { height, width });
        size.ok_or_else(|| Error::Usage("write a height and a width, as in 480x640".into()))
    }
}

impl ImageOptions {
    pub(super) fn validate(&self, has_images: bool) -> Result<()> {
        let fault = if !has_images && *self != Self::default() {
            "`--resize`, `--image-size`, `--mean`, `--scale` and `--bgr` apply to images, and the data has none; \
             arrays are fed as they are"
        } else if self.mean.iter().chain(&self.scale).any(|number| !number.is_finite()) {
            "`--mean` and `--scale` must be finite"
        } else if self.scale.iter().any(|scale| scale.abs() < 1.0) {
            // Other tools multiply, or start from pixels up to 1, and either habit would give absurd inputs here.
            "`--scale` divides pixels that run from 0 to 255, so it is at least 1: write `--scale 255` for 0 to 1, \
             and `--mean 127.5 --scale 127.5` for -1 to 1"
        } else {
            return Ok(());
        };
        Err(Error::Usage(fault.into()))
    }
}

/// Whether a file is named like an image that can be read.
pub fn is_image(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
}

/// How images are made to fit one input.
#[derive(Debug)]
pub struct Frame {
    size: ImageSize,
    channels: usize,
    channels_first: bool,
    /// The shape of one image, with a batch axis of 1 if the input has one.
    pub shape: Vec<usize>,
    options: ImageOptions,
}

impl Frame {
    pub fn new(input: &str, ty: &TensorType, options: &ImageOptions) -> Result<Self> {
        let refuse = |cause: String| Error::Usage(format!("input `{input}` is {ty}, {cause}"));
        let (one, colours) = (Dim::Fixed(1), |dim: Dim| matches!(dim.fixed(), Some(1 | 3 | 4)));
        let (height_axis, channels, channels_first) = match ty.shape[..] {
            [_, _, _, last] if colours(last) => (1, last, false),
            [_, second, _, _] if colours(second) => (2, second, true),
            [_, _, last] if colours(last) => (0, last, false),
            [first, _, _] if colours(first) => (1, first, true),
            [_, _, _] => (1, one, true),
            _ => return Err(refuse("which is not images of 1, 3 or 4 channels; give it arrays".into())),
        };
        let channels = channels.fixed().expect("it was matched") as usize;
        let side = |axis: usize, asked: Option<u32>| match (ty.shape[axis].fixed().map(|size| size as u32), asked) {
            (Some(own), Some(asked)) if own != asked => Err(refuse("which `--image-size` does not fit".into())),
            (own, asked) => {
                own.or(asked).ok_or_else(|| refuse("so say how large images are: `--image-size 224x224`".into()))
            }
        };
        let height = side(height_axis, options.size.map(|size| size.height))?;
        let width = side(height_axis + 1, options.size.map(|size| size.width))?;
        if !(1..=MAX_PIXELS).contains(&(u64::from(height) * u64::from(width))) {
            return Err(refuse(format!("and images cannot be made {height}x{width}")));
        }
        for (flag, given) in [("--mean", options.mean.len()), ("--scale", options.scale.len())] {
            if given > 1 && given != channels {
                return Err(refuse(format!("but `{flag}` has {given} numbers; give one, or one for each channel")));
            }
        }
        if options.bgr && channels == 1 {
            return Err(refuse("which is grey; leave out `--bgr`".into()));
        }
        let mut shape = vec![1; ty.shape.rank() - 3];
        shape.extend([height as usize, width as usize]);
        shape.insert(if channels_first { shape.len() - 2 } else { shape.len() }, channels);
        Ok(Self { size: ImageSize { height, width }, channels, channels_first, shape, options: options.clone() })
    }

    /// An image as `float32`, in [`shape`](Self::shape).
    pub fn read(&self, path: &Path) -> Result<Tensor> {
        let image = upright(path).map_err(|cause| Error::Format {
            path: path.into(),
            cause: format!("cannot read it as an image: {cause}; replace or remove it"),
        })?;
        let (Self { channels, options, .. }, ImageSize { height, width }) = (self, self.size);
        let image = match options.resize {
            Some(Resize::Crop) => middle(&image, self.size),
            _ => image,
        };
        let pixels = image.resize_exact(width, height, FilterType::Triangle).into_rgba8();
        let of =
            |numbers: &[f32], channel: usize, default| *numbers.get(channel).or(numbers.first()).unwrap_or(&default);
        let mut values = Vec::with_capacity(pixels.len() / 4 * channels);
        for pixel in pixels.pixels() {
            let mut pixel = pixel.0.map(f32::from);
            if *channels == 1 {
                pixel[0] = LUMA.iter().zip(pixel).map(|(share, value)| share * value).sum::<f32>().round();
            } else if options.bgr {
                pixel.swap(0, 2);
            }
            values.extend(
                (0..*channels).map(|at| (pixel[at] - of(&options.mean, at, 0.0)) / of(&options.scale, at, 1.0)),
            );
        }
        let image = Tensor::from_vec(&[height as usize, width as usize, *channels], values);
        Ok(if self.channels_first { image.permuted(&[2, 0, 1]) } else { image }.reshaped(&self.shape))
    }
}

/// An image turned as its EXIF data says. Its content tells the format, since files are often misnamed.
fn upright(path: &Path) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The largest part in the middle of an image that has the proportions of `size`.
fn middle(image: &DynamicImage, size: ImageSize) -> DynamicImage {
    let zoom =
        f64::min(f64::from(image.width()) / f64::from(size.width), f64::from(image.height()) / f64::from(size.height));
    let [width, height] = [size.width, size.height].map(|side| (f64::from(side) * zoom).round().max(1.0) as u32);
    image.crop_imm(image.width().saturating_sub(width) / 2, image.height().saturating_sub(height) / 2, width, height)
}
