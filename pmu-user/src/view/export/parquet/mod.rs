//! Parquet: a row for each sample. Every file has the same columns, so a fleet's go together.

mod columns;
mod writer;

pub use writer::Parquet;
