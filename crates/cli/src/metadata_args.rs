//! The options that tell apps how to feed and read a model.

use std::path::PathBuf;

use clap::Args;
use tensmith::{DataSource, MetadataOptions, Normalization};

#[derive(Args)]
pub struct Metadata {
    /// Pack the names of an output's classes, one on each line (repeatable)
    #[arg(long, value_name = "[OUTPUT=]FILE", help_heading = "Metadata")]
    labels: Vec<DataSource>,
    /// Say that an input is an image, fed as (pixel - MEAN) / SCALE, as in 127.5/127.5 (repeatable)
    #[arg(long, value_name = "[INPUT=]MEAN/SCALE", help_heading = "Metadata")]
    normalization: Vec<Normalization>,
    /// Pack any other file, such as a vocabulary (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Metadata")]
    attach: Vec<PathBuf>,
    /// Leave out the metadata of a .tflite source
    #[arg(long, help_heading = "Metadata")]
    drop_metadata: bool,
}

impl Metadata {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.labels.iter().map(|labels| &labels.path).chain(&self.attach)
    }
}

impl From<Metadata> for MetadataOptions {
    fn from(Metadata { labels, normalization, attach, drop_metadata }: Metadata) -> Self {
        Self { labels, normalizations: normalization, attachments: attach, drop_source: drop_metadata }
    }
}
