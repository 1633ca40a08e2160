//! Counts what two ways of filling a vector cost. It needs no root.

use std::hint::black_box;

use pmu_user::{Error, Region};

const LENGTH: u64 = 4_000_000;

fn main() -> Result<(), Error> {
    let mut region = Region::new("task-clock,page-faults,instructions")?;
    let mut numbers = Vec::new();
    for memory in ["fresh memory", "reused memory"] {
        region.start()?;
        numbers.clear();
        numbers.extend(0..LENGTH);
        black_box(&numbers);
        let counts = region.stop()?;

        println!("{memory}:");
        for (event, count) in counts {
            match count.value {
                Some(value) => println!("  {event:16}{value:12} ({})", count.status),
                None => println!("  {event:16}{}", count.reason.unwrap_or_default()),
            }
        }
    }
    Ok(())
}
