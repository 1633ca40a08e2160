//! `pmu archive`: a recording and all that names it, in one file.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::input::{Input, InputArgs};
use super::output::Output;
use super::stderr::notice;
use crate::analysis::slice::Slice;
use crate::error::Refusal;
use crate::record::Record;
use crate::symbols::{ArchiveWriter, Options, Resolver};

/// Pack a recording with all that names it, for another machine
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu archive -o db.tar    pack perf.data
  pmu report -i db.tar     read it, on any machine")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Write here; `-` is stdout
    #[arg(short, long, value_name = "FILE", default_value = "perf.data.tar")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        (self.input).refuse_several("archive", "an archive holds one")?;
        let mut source = self.input.first_file()?;
        source.make_seekable()?;
        let recording = source.file.try_clone()?;
        let mut input = Input::new(source, &Slice::default())?;
        let (output, file) = Output::create(&self.output)?;
        if file.is_terminal() {
            let rule = "an archive is not text, and this is a terminal";
            return Err(Refusal::new("-o", rule, "name a file").into());
        }
        let cannot_write = || format!("cannot write {}", self.output.display());
        // What it takes to name everything in full is what goes in.
        let options = Options {
            lines: true,
            ..Options::recorded(input.header())
        };
        let mut resolver = Resolver::new(input.header(), options);
        resolver.note_used_files();
        let (mut archive, mut stack, mut files) = (ArchiveWriter::new(file), Vec::new(), 0);
        input.for_each(|record| {
            resolver.observe(record);
            if let Record::Sample(sample) = record {
                resolver.leaf(sample);
                resolver.stack(sample, &mut stack);
                if let Some((task, address)) = sample.task.zip(sample.addr) {
                    resolver.data(task.pid, address);
                }
            }
            resolver
                .take_used_files()
                .into_iter()
                .try_for_each(|(key, file)| {
                    files += 1;
                    (file.and_then(|file| archive.add(&key, &file))).with_context(cannot_write)
                })
        })?;
        archive.finish(&recording).with_context(cannot_write)?;
        output.commit()?;
        resolver.take_diagnostics().into_iter().for_each(notice);
        notice(format_args!(
            "the recording and {files} files that name it written to {}",
            self.output.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
