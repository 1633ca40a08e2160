//! The planner's words: for each refusal and shortfall, the event, the rule and the fix.

mod names;
mod refusals;
mod shortfalls;

pub use names::group_name;
pub use refusals::*;
pub use shortfalls::*;
