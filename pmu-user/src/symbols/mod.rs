//! Addresses to frames, and unwinding.
