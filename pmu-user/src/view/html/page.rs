//! The page's markup, style and script, and the data that they show.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::Value;

use super::code::Code;
use super::event::Event;
use crate::view::table::Table;

const PAGE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/view.js"),
    include_str!("assets/colours.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/functions.js"),
    include_str!("assets/code.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/narrow.js"),
    include_str!("assets/selection.js"),
    include_str!("assets/page.js"),
);

/// Everything that the page shows. Its texts are printable.
#[derive(Default, Serialize)]
pub struct Page {
    /// The subcommand.
    pub(super) command: &'static str,
    pub(super) title: String,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) caveats: Vec<String>,
    pub(super) unnamed: Vec<String>,
    pub(super) events: Vec<Event>,
    pub(super) code: Vec<Code>,
    pub(super) timeline: Option<Value>,
    pub(super) changes: Option<Tables>,
    pub(super) memory: Option<Tables>,
}

/// A section of tables, each with its title.
#[derive(Serialize)]
pub struct Tables {
    pub summary: String,
    pub tables: Vec<(String, Option<Table>)>,
}

impl Page {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let page = PAGE
            .replace("/*style*/", STYLE)
            .replace("/*script*/", SCRIPT);
        let (before, after) = page.split_once("/*data*/").unwrap_or_default();
        let mut data = Vec::new();
        crate::view::json::write(&mut data, self)?;
        // Without a `<`, no name can end the element that holds the data.
        let mut out = BufWriter::new(out);
        out.write_all(before.as_bytes())?;
        for piece in data.split_inclusive(|&byte| byte == b'<') {
            match piece.strip_suffix(b"<") {
                Some(text) => out.write_all(&[text, br"\u003c"].concat())?,
                None => out.write_all(piece)?,
            }
        }
        out.write_all(after.as_bytes())?;
        out.flush()
    }
}
