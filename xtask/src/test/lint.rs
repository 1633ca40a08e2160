//! Checks that run no test.

use super::tally::Tally;
use super::{layers, licences};
use crate::ebpf;
use crate::shell::{Finish, cargo};

pub fn run(tally: &Tally) {
    tally.check("rustfmt", || {
        cargo("fmt --all --check").run()?;
        cargo("fmt --check --manifest-path pmu-ebpf/Cargo.toml").run()
    });
    tally.check("clippy", || {
        // `--all-targets` leaves out the tests that plain `cargo test` must not run, even if named.
        ["--all-targets", "--test *"]
            .into_iter()
            .try_for_each(|targets| {
                cargo(&format!(
                    "clippy --workspace --locked {targets} -- -Dwarnings"
                ))
                .run()
            })
    });
    tally.check("rustdoc", || {
        let mut doc = cargo("doc --workspace --lib --no-deps --document-private-items");
        doc.env("RUSTDOCFLAGS", "-Dwarnings").run()
    });
    tally.check("imports", layers::check_imports);
    tally.check("light library", layers::check_library);
    tally.check("licences", licences::check);
    tally.check("BPF source hash", ebpf::check_source_hash);
    tally.check("BPF clippy", ebpf::clippy);
}
