//! Rows gathered into Parquet's columns.

use std::io::Write;

use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};

/// One value. Its variant must be the physical type of its column.
pub enum Value {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Text(ByteArray),
}

/// One leaf of the schema, in which only the vector of its own type fills.
#[derive(Default)]
struct Column {
    bools: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    texts: Vec<ByteArray>,
    /// For each entry, how many of the optional and repeated levels above it exist.
    definitions: Vec<i16>,
    /// For each entry of a list, whether it continues a row.
    repetitions: Vec<i16>,
}

impl Column {
    /// Adds an entry at `depth`, or one level above it for a null.
    fn push(&mut self, depth: i16, value: Option<Value>) {
        self.definitions.push(depth - i16::from(value.is_none()));
        match value {
            Some(Value::Bool(value)) => self.bools.push(value),
            Some(Value::Int32(value)) => self.ints.push(value),
            Some(Value::Int64(value)) => self.longs.push(value),
            Some(Value::Text(value)) => self.texts.push(value),
            None => {}
        }
    }

    fn write<T: DataType>(
        &self,
        out: &mut SerializedColumnWriter,
        values: &[T::T],
    ) -> Result<usize> {
        let repetitions = Some(&*self.repetitions).filter(|levels| !levels.is_empty());
        out.typed::<T>()
            .write_batch(values, Some(&self.definitions), repetitions)
    }
}

/// One row group. Each row gives its cells in the order of the schema.
#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
    next: usize,
    /// The entries of all columns together.
    pub entries: usize,
}

impl Columns {
    pub fn start_row(&mut self) {
        self.next = 0;
    }

    fn advance(&mut self) -> &mut Column {
        self.next += 1;
        if self.columns.len() < self.next {
            self.columns.push(Column::default());
        }
        &mut self.columns[self.next - 1]
    }

    /// The cell of an `optional` field.
    pub fn cell(&mut self, value: Option<Value>) {
        self.advance().push(1, value);
        self.entries += 1;
    }

    /// The cell of an `optional` leaf in an `optional` list or map, which is null if empty.
    pub fn list(&mut self, values: impl Iterator<Item = Option<Value>>) {
        self.repeated(3, values);
    }

    /// Likewise for a map's keys, which are `required`.
    pub fn keys(&mut self, keys: impl Iterator<Item = Value>) {
        self.repeated(2, keys.map(Some));
    }

    fn repeated(&mut self, depth: i16, values: impl Iterator<Item = Option<Value>>) {
        let (column, mut count) = (self.advance(), 0);
        for value in values {
            column.repetitions.push((count > 0).into());
            column.push(depth, value);
            count += 1;
        }
        if count == 0 {
            column.repetitions.push(0);
            column.definitions.push(0);
        }
        self.entries += count.max(1);
    }

    /// Writes the rows as a group, if there are any.
    pub fn write<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> Result<()> {
        use parquet::column::writer::ColumnWriter::{
            BoolColumnWriter, Int32ColumnWriter, Int64ColumnWriter,
        };
        if self.columns.is_empty() {
            return Ok(());
        }
        let mut group = file.next_row_group()?;
        for column in self.columns {
            let unknown = || ParquetError::General("a row has more cells than the schema".into());
            let mut out = group.next_column()?.ok_or_else(unknown)?;
            match out.untyped() {
                BoolColumnWriter(_) => column.write::<BoolType>(&mut out, &column.bools),
                Int32ColumnWriter(_) => column.write::<Int32Type>(&mut out, &column.ints),
                Int64ColumnWriter(_) => column.write::<Int64Type>(&mut out, &column.longs),
                _ => column.write::<ByteArrayType>(&mut out, &column.texts),
            }?;
            out.close()?;
        }
        group.close().map(drop)
    }
}
