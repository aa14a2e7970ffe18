//! Layers that act only in training, and pass their input on otherwise.

use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ActivityRegularization" | "AlphaDropout" | "Dropout" | "GaussianDropout" | "GaussianNoise" | "SpatialDropout1D"
    | "SpatialDropout2D" | "SpatialDropout3D" | "applications.StochasticDepth" => |c| {
        c.ignore_config();
        c.flow(FIRST)
    },
    "Identity" => |c| {
        let flows = c.flows(FIRST)?.into_iter();
        Ok(flows.map(|flow| masked(c.term(&flow), c.mask_on(&flow).filter(|_| !c.is_keras2()))).collect::<Vec<_>>())
    },
    "AugMix" | "CutMix" | "MixUp" | "RandAugment" | "RandomBrightness" | "RandomColorDegeneration"
    | "RandomColorJitter" | "RandomContrast" | "RandomElasticTransform" | "RandomErasing" | "RandomFlip"
    | "RandomGaussianBlur" | "RandomGrayscale" | "RandomHeight" | "RandomHue" | "RandomInvert" | "RandomPerspective"
    | "RandomPosterization" | "RandomRotation" | "RandomSaturation" | "RandomSharpness" | "RandomShear"
    | "RandomTranslation" | "RandomWidth" | "RandomZoom" | "Solarization" => |c| {
        c.ignore_config();
        c.real_input()
    },
};
