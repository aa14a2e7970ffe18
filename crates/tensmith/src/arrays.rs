//! Named arrays in memory, NumPy's files of them, and how they feed a signature.

use std::io::{self, Write};
use std::path::Path;

use tensmith_ir::{ElementType, Function, Module, Signature, Tensor, Value};
use zip::write::SimpleFileOptions;

use crate::data::{self, npy};
use crate::{Error, Result, write_atomically};

/// Arrays by name, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrays(pub Vec<(String, Tensor)>);

impl FromIterator<(String, Tensor)> for Arrays {
    fn from_iter<I: IntoIterator<Item = (String, Tensor)>>(arrays: I) -> Self {
        Self(arrays.into_iter().collect())
    }
}

impl Arrays {
    /// Reads an `.npz` file, or an `.npy` file as `arr_0`.
    pub fn read(path: &Path) -> Result<Self> {
        let arrays = data::arrays_in(path, &Default::default())?;
        arrays.into_iter().map(|(name, array)| Ok((name, array.read(None)?))).collect()
    }

    /// Writes an `.npz` file. Strings become fixed-width bytes, and `bfloat16` becomes `float32`.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, |file, _| self.zip(file).map_err(|cause| Error::Write { path: path.into(), cause }))
    }

    fn zip(&self, file: &mut std::fs::File) -> io::Result<()> {
        let mut archive = zip::ZipWriter::new(io::BufWriter::new(file));
        for (name, array) in &self.0 {
            let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), stored.large_file(array.byte_len() >= 1 << 31))?;
            npy::encode(array, &mut archive)?;
        }
        archive.finish()?.flush()
    }

    /// The array of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, array)| array)
    }

    /// The inputs of a signature, for which every array must be one.
    pub(crate) fn feed(&self, module: &Module, function: Function, signature: &Signature) -> Result<Vec<Tensor>> {
        let names: Vec<&str> = self.0.iter().map(|(name, _)| name.as_str()).collect();
        // The usual case is spared the search, which takes longer than a small model does.
        let in_order = (names == signature.inputs).then(|| (0..names.len()).collect());
        let chosen = in_order.or_else(|| data::choose(&names, std::slice::from_ref(signature)));
        let chosen = chosen.filter(|chosen| chosen.len() == names.len());
        let chosen = chosen.ok_or_else(|| data::misnamed(&names, &signature.inputs))?;
        let typed = |(index, &argument): (usize, _)| {
            let (name, array) = &self.0[index];
            typed_as(array, module, argument).map_err(|cause| Error::Usage(format!("array `{name}` {cause}")))
        };
        chosen.into_iter().zip(module.arguments(function.body)).map(typed).collect()
    }
}

/// An array in the type that a value is stored in, unless that loses something.
pub(crate) fn typed_as(array: &Tensor, module: &Module, value: Value) -> std::result::Result<Tensor, String> {
    data::lossless(array, module.element_type(value).storage().unwrap_or(array.dtype()))
}

/// A float model's inputs, rounded where the function takes integers for them.
pub(crate) fn as_stored(module: &Module, function: Function, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let stored = |(input, &argument): (&Tensor, &Value)| match module.element_type(argument) {
        rounded @ ElementType::Quantized(_) if input.dtype().is_float() => Ok(tensmith_ops::stored(input, rounded)?),
        _ => Ok(input.clone()),
    };
    inputs.iter().zip(module.arguments(function.body)).map(stored).collect()
}
