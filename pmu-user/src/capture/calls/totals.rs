//! A function's sums, copied out of BPF's map.

use pmu_common::calls::{CallTotals, FRACTION_BITS, LANES, Lanes, Sum, bucket_range};

const ONE: f64 = (1 << FRACTION_BITS) as f64;

/// Amounts by [`lane`](pmu_common::calls::lane).
pub type Amounts = [f64; LANES];

/// What one function's calls add up to. [`CallTotals`] describes the fields.
#[derive(Clone, Debug, Default)]
pub struct FunctionTotals {
    pub calls: u64,
    pub left: u64,
    pub dropped: u64,
    pub uncounted: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub sum: Amounts,
    pub nested: Amounts,
    /// The buckets that have calls, in order.
    pub histogram: Vec<Bucket>,
}

/// The calls that took at least `from_ns`, and less than `to_ns`.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub calls: u64,
    /// What the probes added to one of them, and was taken out.
    pub probes_ns: u64,
}

impl FunctionTotals {
    pub(super) fn read(totals: &CallTotals, least_probe_ns: u64) -> Self {
        let buckets = totals
            .histogram
            .iter()
            .enumerate()
            .filter_map(|(position, bucket)| {
                let (calls, range) = (bucket.calls.get(), bucket_range(position));
                // One probe may be both the start and the end of a call.
                let probes_ns = bucket
                    .probe_ns
                    .get()
                    .checked_div(calls)?
                    .max(least_probe_ns);
                Some(Bucket {
                    from_ns: range.start,
                    to_ns: range.end,
                    calls,
                    probes_ns,
                })
            });
        Self {
            calls: totals.calls.get(),
            left: totals.left.get(),
            dropped: totals.dropped.get(),
            uncounted: totals.uncounted.get(),
            min_ns: !totals.inverted_min.get(),
            max_ns: totals.max.get(),
            sum: read_sums(&totals.sum),
            nested: read_sums(&totals.nested),
            histogram: buckets.collect(),
        }
    }

    /// A lane's sum, in which a call inside another of the same function is only once.
    pub fn total(&self, lane: usize) -> u64 {
        (self.sum[lane] - self.nested[lane]).round() as u64
    }

    /// How many calls were seen to return.
    pub fn returned(&self) -> u64 {
        self.histogram.iter().map(|bucket| bucket.calls).sum()
    }
}

pub(super) fn read_sums(sums: &[Sum; LANES]) -> Amounts {
    sums.each_ref().map(|sum| {
        let [low, overflows] = [&sum.low, &sum.overflows].map(|word| word.get().cast_signed());
        ((i128::from(overflows) << 64) + i128::from(low)) as f64 / ONE
    })
}

pub(super) fn write_lanes(lanes: &Lanes, amounts: &Amounts) {
    for (lane, amount) in lanes.iter().zip(amounts) {
        lane.set((amount * ONE).round() as u64);
    }
}
