//! Prints a live stream, on as many threads as it takes. They write their batches in turn.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::printer::{Format, RecordPrinter};
use crate::analysis::{Worker, Workers};
use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record, Summary};
use crate::symbols::Options;

/// How many diagnostics are remembered, so that those of different threads are given once.
const TOLD: usize = 256;

pub struct LivePrinter<W> {
    workers: Workers<Printer<W>>,
    told: VecDeque<Diagnostic>,
    summary: Summary,
}

/// The output itself is passed from printer to printer.
struct Printer<W> {
    lines: RecordPrinter<Vec<u8>>,
    turn: Receiver<W>,
    pass: Sender<W>,
}

impl<W: Write + Send + 'static> LivePrinter<W> {
    /// Returns once all `threads` have read what they need.
    pub fn new(
        header: &Header,
        format: &Format,
        symbols: Options,
        out: W,
        threads: usize,
    ) -> io::Result<Self> {
        let (mut passes, turns): (Vec<_>, Vec<_>) = (0..threads).map(|_| channel()).unzip();
        _ = passes[0].send(out);
        passes.rotate_left(1);
        let makers = turns.into_iter().zip(passes).map(|(turn, pass)| {
            let (header, format) = (header.clone(), format.clone());
            move || Printer {
                lines: RecordPrinter::new(&header, format, symbols, Vec::new()),
                turn,
                pass,
            }
        });
        Ok(Self {
            workers: Workers::new(makers.collect())?,
            told: VecDeque::new(),
            summary: Summary::default(),
        })
    }

    /// Takes the next record, as [`Workers::add`] does.
    #[inline]
    pub fn write(&mut self, record: &mut Record) -> io::Result<()> {
        self.summary.add(record);
        self.workers.add(record)
    }

    /// Writes all lines so far, and says why names are missing. Each reason is given once.
    pub fn flush(&mut self) -> io::Result<Vec<Diagnostic>> {
        let all = self.workers.ask(|printer| printer.lines.take_diagnostics());
        let mut new = all?.concat();
        new.retain(|diagnostic| {
            let is_new = !self.told.contains(diagnostic);
            if is_new {
                self.told.truncate(TOLD);
                self.told.push_front(diagnostic.clone());
            }
            is_new
        });
        Ok(new)
    }

    /// The same, and then the summary.
    pub fn finish(&mut self) -> io::Result<Vec<Diagnostic>> {
        let (diagnostics, summary) = (self.flush()?, self.summary);
        let written = self.workers.ask(move |printer| {
            printer.turn.try_iter().try_for_each(|mut out| {
                printer.lines.finish_with(summary)?;
                out.write_all(printer.lines.output())?;
                out.flush()
            })
        })?;
        written.into_iter().collect::<io::Result<()>>()?;
        Ok(diagnostics)
    }
}

impl<W: Write + 'static> Worker for Printer<W> {
    #[inline]
    fn add(&mut self, record: &Record) -> io::Result<()> {
        self.lines.write(record)
    }

    fn observe(&mut self, record: &Record) {
        self.lines.observe(record);
    }

    /// One that fails keeps the output. Its thread ends, and tells why.
    fn end_batch(&mut self) -> io::Result<()> {
        self.lines.flush()?;
        if let Ok(mut out) = self.turn.recv() {
            out.write_all(self.lines.output())?;
            out.flush()?;
            _ = self.pass.send(out);
        }
        self.lines.output().clear();
        Ok(())
    }
}
