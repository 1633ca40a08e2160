//! The flags that say how addresses are named.

use crate::record::Header;
use crate::symbols;

/// How much is told of each frame.
#[derive(clap::Args)]
pub struct SymbolArgs {
    /// Look up each frame's source file and line
    #[arg(long)]
    pub lines: bool,
    #[command(flatten)]
    inline: InlineArgs,
}

/// Whether inlined functions are shown.
#[derive(clap::Args)]
pub struct InlineArgs {
    /// Show inlined functions on their own [default: with --call-graph dwarf]
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Count inlined functions as part of their callers
    #[arg(long)]
    no_inline: bool,
}

impl SymbolArgs {
    /// For a recording with this header.
    pub fn options(&self, header: &Header) -> symbols::Options {
        symbols::Options {
            lines: self.lines,
            ..self.inline.options(header)
        }
    }
}

impl InlineArgs {
    /// For a recording with this header.
    pub fn options(&self, header: &Header) -> symbols::Options {
        let mut options = symbols::Options::recorded(header);
        options.inlined = self.inline || (options.inlined && !self.no_inline);
        options
    }
}
