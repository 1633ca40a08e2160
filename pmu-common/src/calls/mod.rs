//! What `pmu calls` and its BPF programs share: the probed instructions, and the sums of calls.

mod histogram;
mod site;
mod state;
mod totals;

pub use histogram::{BUCKETS, bucket_of, bucket_range};
pub use site::{Actions, Execution, SITES_PER_TRACEPOINT, Site};
pub use state::{StateKey, owner_of};
pub use totals::{CallBucket, CallControl, CallTotals, FRACTION_BITS, LANES, Lanes, Sum, lane};
