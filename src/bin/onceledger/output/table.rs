//! Tables of any length, in constant memory.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Out, text};

/// How many rows are held back to measure the columns. Later rows can only widen them.
const SAMPLE: usize = 256;
/// A longer cell pushes the rest of its own row along, and no other.
const WIDEST: usize = 48;

pub struct Table<'a, const N: usize> {
    out: &'a mut Out,
    widths: [usize; N],
    held: Vec<[String; N]>,
    rows: usize,
}

impl<'a, const N: usize> Table<'a, N> {
    pub fn plain(out: &'a mut Out) -> Self {
        Self { out, widths: [0; N], held: Vec::new(), rows: 0 }
    }

    pub fn new(out: &'a mut Out, headings: [&str; N]) -> io::Result<Self> {
        let mut table = Self::plain(out);
        table.row(headings)?;
        Ok(table)
    }

    pub fn row(&mut self, cells: [impl AsRef<str>; N]) -> io::Result<()> {
        let cells = cells.map(|cell| text::printable(cell.as_ref()));
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = width_of(cell).clamp(*width, WIDEST);
        }
        self.held.push(cells);
        self.rows += 1;
        if self.rows < SAMPLE { Ok(()) } else { self.finish() }
    }

    pub fn out(&mut self) -> &mut Out {
        self.out
    }

    pub fn finish(&mut self) -> io::Result<()> {
        for cells in self.held.drain(..) {
            let mut gap = 0;
            for (cell, width) in cells.iter().zip(self.widths) {
                if !cell.is_empty() {
                    write!(self.out, "{:gap$}{cell}", "")?;
                    gap = 0;
                }
                gap += width.saturating_sub(width_of(cell)) + 2;
            }
            self.out.write_all(b"\n")?;
        }
        Ok(())
    }
}

fn width_of(cell: &str) -> usize {
    if cell.is_ascii() { cell.len() } else { cell.width() }
}
