//! What the exports call a frame.

use std::borrow::Cow;

use crate::symbols::file_name;
use crate::view::text::UNKNOWN;

/// Its function, or else its library in brackets.
pub fn frame_name<'a>(symbol: Option<&'a str>, dso: Option<&str>) -> Cow<'a, str> {
    match (symbol, dso) {
        (Some(name), _) => name.into(),
        (None, Some(dso)) => format!("[{}]", file_name(dso).trim_matches(['[', ']'])).into(),
        (None, None) => UNKNOWN.into(),
    }
}
