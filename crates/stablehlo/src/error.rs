//! Why a file cannot be read.

/// Why MLIR bytecode, or an export that holds some, cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReadError {
    #[error("the file is truncated or damaged ({0}); copy or export it again")]
    Damaged(&'static str),
    #[error("{0} is not supported; convert the module's text instead, as `Exported.mlir_module()` gives it")]
    Unsupported(String),
}

impl From<tensmith_ir::flatbuffer::Fault> for ReadError {
    fn from(_: tensmith_ir::flatbuffer::Fault) -> Self {
        Self::Damaged("an offset leads nowhere")
    }
}
