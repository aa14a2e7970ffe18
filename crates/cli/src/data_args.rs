//! The options that say where samples are, and how images become inputs.

use clap::Args;
use tensmith::{Check, Data, DataSource, Error, ImageOptions, ImageSize, Resize, Result};

#[derive(Args)]
pub struct Calibration {
    /// Typical inputs: an .npz or .npy file, or a folder of arrays or images; NAME is the input to feed (repeatable)
    #[arg(long, value_name = "[NAME=]PATH")]
    pub calibration: Vec<DataSource>,
    #[command(flatten)]
    pub images: Images,
}

#[derive(Args)]
pub struct Checks {
    /// Check on these samples, in place of drawn ones: an .npz or .npy file, or a folder of arrays or images (repeatable)
    #[arg(long, value_name = "[NAME=]PATH", conflicts_with = "no_verify")]
    pub check_inputs: Vec<DataSource>,
    /// Write the file without checking it
    #[arg(long)]
    no_verify: bool,
}

impl Checks {
    /// With the samples that were `given`, if any.
    pub fn on(&self, given: Option<Data>) -> Result<Check> {
        match given {
            Some(_) if self.no_verify => Err(Error::Usage("`--no-verify` contradicts `--check-inputs`".into())),
            Some(data) => Ok(Check::Given(data)),
            None if self.no_verify => Ok(Check::Skip),
            None => Ok(Check::Drawn),
        }
    }
}

#[derive(Args)]
pub struct Images {
    /// How an image gets the input's size: `stretch`, or `crop` to its middle [default: stretch]
    #[arg(long, value_name = "HOW", help_heading = "Images")]
    resize: Option<Resize>,
    /// The size of images, for an input that leaves it open
    #[arg(long, value_name = "HEIGHTxWIDTH", help_heading = "Images")]
    image_size: Option<ImageSize>,
    /// What to subtract from pixels, which run from 0 to 255: one number, or one for each channel [default: 0]
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "M,...", help_heading = "Images")]
    mean: Vec<f32>,
    /// What to divide them by after that: one number, or one for each channel [default: 1]
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "S,...", help_heading = "Images")]
    scale: Vec<f32>,
    /// Order the channels blue, green, red; --mean and --scale follow that order
    #[arg(long, help_heading = "Images")]
    bgr: bool,
}

impl Images {
    /// The data of each of a command's options, or `None` where one is not given.
    pub fn open<const N: usize>(&self, options: [&[DataSource]; N]) -> Result<[Option<Data>; N]> {
        let (mean, scale) = (self.mean.clone(), self.scale.clone());
        Data::open_each(
            options,
            &ImageOptions { resize: self.resize, size: self.image_size, mean, scale, bgr: self.bgr },
        )
    }
}
