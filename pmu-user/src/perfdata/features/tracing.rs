//! The feature that holds the formats of tracepoints. perf rejects a tracepoint without it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{count, list, put_list};
use crate::perfdata::format::Put;
use crate::perfdata::write::Attr;
use crate::record::wire::{Cursor, Malformed};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The layout of a page of ftrace's ring. No sample depends on it, but perf insists on one.
const PAGE_LAYOUT: &str = "\
\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;
";

fn put_name(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(name.as_bytes());
    out.push(0);
}

fn put_file(out: &mut Vec<u8>, text: &str) {
    out.put(text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

pub fn put(out: &mut Vec<u8>, attrs: &[Attr]) {
    let mut systems = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (system, format) in attrs
        .iter()
        .filter_map(|attr| attr.info.tracepoint.as_ref())
    {
        systems.entry(system).or_default().insert(format);
    }
    out.extend_from_slice(MAGIC);
    put_name(out, "0.6");
    let (big_endian, long_size, page_size) = (0_u8, 8, 4096_u32);
    out.put([big_endian, long_size]);
    out.put(page_size);
    put_name(out, "header_page");
    put_file(out, PAGE_LAYOUT);
    put_name(out, "header_event");
    put_file(out, "");
    let ftrace = systems.remove("ftrace").unwrap_or_default();
    put_list(out, ftrace, put_file);
    put_list(out, systems, |out, (system, formats)| {
        put_name(out, system);
        put_list(out, formats, put_file);
    });
    let (kallsyms_size, printk_size, command_lines_size) = (0_u32, 0, 0_u64);
    out.put([kallsyms_size, printk_size]);
    out.put(command_lines_size);
}

fn file<'a>(body: &mut Cursor<'a>) -> Result<&'a [u8], Malformed> {
    let len = body.u64()?;
    body.bytes(len)
}

/// A tracepoint's system and format, by its id.
pub type Tracepoints<'a> = HashMap<u64, (&'a str, &'a str)>;

pub fn tracepoints<'a>(body: &'a [u8]) -> Result<Tracepoints<'a>, Malformed> {
    let body = &mut Cursor(body.strip_prefix(MAGIC).ok_or(Malformed)?);
    let (_version, _sizes) = (body.until_nul(), body.array::<6>()?);
    for _header in ["header_page", "header_event"] {
        body.until_nul();
        file(body)?;
    }
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Malformed);
    let mut found = Tracepoints::new();
    let mut read_system = |system: &'a str, body: &mut Cursor<'a>| {
        for format in list(body, |body| text(file(body)?))? {
            let id = format.lines().find_map(|line| line.strip_prefix("ID: "));
            let id = id.and_then(|id| id.parse().ok()).ok_or(Malformed)?;
            found.insert(id, (system, format));
        }
        Ok(())
    };
    read_system("ftrace", body)?;
    for _ in 0..count(body)? {
        read_system(text(body.until_nul())?, body)?;
    }
    Ok(found)
}
