//! The end of a round, up to which a reader may sort.

use crate::perfdata::format::{Put, kind};

/// Records are in time order, so a round may end anywhere.
pub fn put_round(out: &mut Vec<u8>, misc: u16) {
    out.put_record(kind::FINISHED_ROUND, misc, |_| {});
}
