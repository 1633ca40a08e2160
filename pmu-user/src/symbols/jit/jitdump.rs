//! The `jit-PID.dump` files that a runtime maps to announce them. Each record has its time.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::history::JitSymbol;
use crate::record::Time;
use crate::record::wire::Cursor;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
/// The times are those of the CPU's own counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;
const JIT_CODE_LOAD: u32 = 0;
const JIT_CODE_MOVE: u32 = 1;
/// A record's type, size and time.
const PREFIX_BYTES: u64 = 16;
/// The machine code that follows a name is not read past this.
const MOST_READ: u64 = 16 << 10;

pub struct JitDump {
    pub file: File,
    /// 0 until the header has been read.
    read_to: u64,
    /// Whether its clock is that of the samples.
    timed: bool,
    /// A temporary file with the offset of each load, by its index, since a move does not repeat the
    /// name. Most runtimes never move code, so it is made at the first move.
    loads: Option<File>,
}

impl JitDump {
    pub fn new(file: File, timed: bool) -> Self {
        Self {
            file,
            read_to: 0,
            timed,
            loads: None,
        }
    }

    /// Adds what the records that are whole, and new since the last call, name.
    pub fn read_new(&mut self, out: &mut Vec<JitSymbol>) -> Option<()> {
        self.read(self.read_to, out)
    }

    /// Reads on, and adds what the records from the offset `new` on name.
    fn read(&mut self, new: u64, out: &mut Vec<JitSymbol>) -> Option<()> {
        let len = self.file.metadata().ok()?.len();
        (self.read_to < len).then_some(())?;
        let mut reader = BufReader::new(self.file.try_clone().ok()?);
        if self.read_to == 0 {
            let mut header = [0; HEADER_BYTES];
            reader
                .rewind()
                .and_then(|()| reader.read_exact(&mut header))
                .ok()?;
            self.read_header(Cursor(&header))?;
        }
        reader.seek(SeekFrom::Start(self.read_to)).ok()?;
        let mut body = Vec::new();
        loop {
            let mut prefix = [0; PREFIX_BYTES as usize];
            reader.read_exact(&mut prefix).ok()?;
            let mut prefix = Cursor(&prefix);
            let (kind, size, time) = (prefix.u32().ok()?, prefix.u32().ok()?, prefix.u64().ok()?);
            if kind == JIT_CODE_MOVE
                && self.loads.is_none()
                && let Ok(loads) = tempfile::tempfile()
            {
                self.loads = Some(loads);
                let this_move = std::mem::take(&mut self.read_to);
                return self.read(this_move, out);
            }
            let end = Some(self.read_to + u64::from(size)).filter(|&end| end <= len)?;
            let rest = u64::from(size).checked_sub(PREFIX_BYTES)?;
            body.resize(rest.min(MOST_READ) as usize, 0);
            reader.read_exact(&mut body).ok()?;
            reader
                .seek_relative(rest.saturating_sub(MOST_READ).cast_signed())
                .ok()?;
            let symbol = self.symbol(kind, Time(time), Cursor(&body));
            out.extend(symbol.filter(|_| end > new));
            self.read_to = end;
        }
    }

    fn read_header(&mut self, mut header: Cursor) -> Option<()> {
        let [magic, _version, size, _machine, _, _pid] =
            [(); 6].map(|()| header.u32().unwrap_or(0));
        let (_time, flags) = (header.u64().ok()?, header.u64().ok()?);
        (magic == MAGIC && size as usize >= HEADER_BYTES).then_some(())?;
        self.timed &= flags & FLAG_ARCH_TIMESTAMP == 0;
        self.read_to = size.into();
        Some(())
    }

    /// Of the record at `read_to`.
    fn symbol(&self, kind: u32, time: Time, mut body: Cursor) -> Option<JitSymbol> {
        let (start, size, name) = match kind {
            JIT_CODE_LOAD => {
                let [_task, _vma, start, size, index] = words(&mut body)?;
                if let Some(loads) = &self.loads {
                    _ = loads.write_all_at(&self.read_to.to_ne_bytes(), slot(index));
                }
                (start, size, name(body))
            }
            JIT_CODE_MOVE => {
                let [_task, _vma, _old, start, size, index] = words(&mut body)?;
                (start, size, self.name_of_load(index)?)
            }
            _ => return None,
        };
        Some(JitSymbol {
            addresses: start..start.saturating_add(size),
            name,
            named: if self.timed {
                [time; 2]
            } else {
                JitSymbol::ANY_TIME
            },
        })
    }

    fn name_of_load(&self, index: u64) -> Option<Arc<str>> {
        let (mut offset, mut bytes) = ([0; 8], [0; MOST_READ as usize]);
        (self.loads.as_ref()?.read_exact_at(&mut offset, slot(index))).ok()?;
        let offset = Some(u64::from_ne_bytes(offset)).filter(|&offset| offset > 0)?;
        let read = self.file.read_at(&mut bytes, offset + PREFIX_BYTES).ok()?;
        let mut body = Cursor(&bytes[..read]);
        let [_task, _vma, _start, _size, loaded] = words(&mut body)?;
        (loaded == index).then(|| name(body))
    }
}

/// Where the offset of the load with this index is kept.
fn slot(index: u64) -> u64 {
    u64::from(index as u32) * size_of::<u64>() as u64
}

fn words<const N: usize>(body: &mut Cursor) -> Option<[u64; N]> {
    let mut words = [0; N];
    for word in &mut words {
        *word = body.u64().ok()?;
    }
    Some(words)
}

fn name(mut rest: Cursor) -> Arc<str> {
    String::from_utf8_lossy(rest.until_nul()).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use zerocopy::IntoBytes;

    use super::*;

    /// Code that moves keeps the name of a load that was read earlier, and no load is given twice.
    #[test]
    fn moved_code_keeps_its_name() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all([MAGIC, 1, 40, 0, 0, 0, 0, 0, 0, 0].as_bytes())
            .unwrap();
        let mut dump = JitDump::new(file.reopen().unwrap(), true);
        let mut after = |kind: u32, body: [u64; 6]| {
            let record = [[kind, 64, 0, 0].as_bytes(), body.as_bytes()].concat();
            file.write_all(&record).unwrap();
            let mut symbols = Vec::new();
            dump.read_new(&mut symbols);
            Vec::from_iter(
                symbols
                    .iter()
                    .map(|s| format!("{} {:?}", s.name, s.addresses)),
            )
        };
        assert_eq!(
            after(JIT_CODE_LOAD, [0, 0, 100, 8, 0, b'f'.into()]),
            ["f 100..108"]
        );
        assert_eq!(after(JIT_CODE_MOVE, [0, 0, 100, 200, 8, 0]), ["f 200..208"]);
        after(JIT_CODE_LOAD, [0, 0, 100, 8, 7, b'g'.into()]);
        assert_eq!(after(JIT_CODE_MOVE, [0, 0, 100, 300, 8, 7]), ["g 300..308"]);
        assert_eq!(after(JIT_CODE_MOVE, [0, 0, 200, 400, 8, 0]), ["f 400..408"]);
        assert!(after(JIT_CODE_MOVE, [0, 0, 500, 600, 8, 3]).is_empty());
    }
}
