//! LLVM's bitstream container: nested blocks of records. `None` always means damage.
//! The crates that read it do not tell where a record lies, which changing one needs.

use super::MAGIC;
use std::ops::Range;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

pub enum Entry<'a> {
    End,
    Block(u64, Block<'a>),
    /// Its code. The block holds its operands until the next entry.
    Record(u64),
}

/// Reads blocks that define their own abbreviations, as all that matter here do.
pub struct Block<'a> {
    /// The file up to the end of the block.
    bytes: &'a [u8],
    bit: usize,
    /// In bytes, after the word that holds its length.
    pub body: Range<usize>,
    pub code_width: u32,
    abbreviations: Vec<Vec<Operand>>,
    pub operands: Vec<u64>,
    blob: &'a [u8],
    /// Literals take no space, so only this bounds the work that a small block can ask for.
    operands_left: usize,
}

impl<'a> Block<'a> {
    pub fn top_level(bytes: &'a [u8]) -> Option<Vec<(u64, Self)>> {
        bytes.starts_with(MAGIC).then_some(())?;
        let (mut file, mut blocks) = (Self::new(bytes, MAGIC.len()..bytes.len(), 2)?, Vec::new());
        // Tools may pad the file with less than a block.
        while file.bit / 8 + 8 < bytes.len() {
            let Entry::Block(id, block) = file.next()? else { return None };
            blocks.push((id, block));
        }
        Some(blocks)
    }

    pub fn position(&self) -> usize {
        self.bit
    }

    pub fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            match self.fixed(self.code_width)? {
                END_BLOCK => return Some(Entry::End),
                ENTER_BLOCK => {
                    let (id, code_width) = (self.variable(8)?, self.width(4)?);
                    self.bit = self.bit.next_multiple_of(32);
                    let len = 4 * self.fixed(32)? as usize;
                    let body = self.bit / 8..self.bit / 8 + len;
                    self.bit = 8 * body.end;
                    return Some(Entry::Block(id, Self::new(self.bytes, body, code_width)?));
                }
                DEFINE_ABBREVIATION => self.define_abbreviation()?,
                UNABBREVIATED => {
                    let code = self.variable(6)?;
                    self.operands.clear();
                    self.array(Operand::Variable(6))?;
                    return Some(Entry::Record(code));
                }
                number => return self.abbreviated(number as usize - 4).map(Entry::Record),
            }
        }
    }

    /// The blob of the block's first record.
    pub fn blob(&mut self) -> Option<&'a [u8]> {
        matches!(self.next()?, Entry::Record(_)).then_some(self.blob)
    }

    fn new(file: &'a [u8], body: Range<usize>, code_width: u32) -> Option<Self> {
        let (bytes, bit, operands_left) = (file.get(..body.end)?, 8 * body.start, 64 * body.len());
        Some(Self {
            bytes,
            bit,
            body,
            code_width,
            abbreviations: Vec::new(),
            operands: Vec::new(),
            blob: &[],
            operands_left,
        })
    }

    fn define_abbreviation(&mut self) -> Option<()> {
        let operand = |block: &mut Self| {
            if block.fixed(1)? == 1 {
                return block.variable(8).map(Operand::Literal);
            }
            match block.fixed(3)? {
                1 => block.width(5).map(Operand::Fixed),
                2 => block.width(5).map(Operand::Variable),
                3 => Some(Operand::Array),
                4 => Some(Operand::Char6),
                5 => Some(Operand::Blob),
                _ => None,
            }
        };
        let operands = (0..self.variable(5)?).map(|_| operand(self)).collect::<Option<_>>()?;
        self.abbreviations.push(operands);
        Some(())
    }

    fn abbreviated(&mut self, number: usize) -> Option<u64> {
        self.operands.clear();
        let mut index = 0;
        while let Some(&operand) = self.abbreviations.get(number)?.get(index) {
            index += 1;
            match operand {
                Operand::Array => {
                    self.array(*self.abbreviations[number].get(index)?)?;
                    index += 1;
                }
                Operand::Blob => {
                    let len = usize::try_from(self.variable(6)?).ok()?;
                    let start = self.bit.next_multiple_of(32) / 8;
                    self.blob = self.bytes.get(start..)?.get(..len)?;
                    self.bit = (8 * (start + len)).next_multiple_of(32);
                }
                scalar => self.scalar(scalar)?,
            }
        }
        (!self.operands.is_empty()).then(|| self.operands.remove(0))
    }

    fn array(&mut self, element: Operand) -> Option<()> {
        (0..self.variable(6)?).try_for_each(|_| self.scalar(element))
    }

    fn scalar(&mut self, operand: Operand) -> Option<()> {
        self.operands_left = self.operands_left.checked_sub(1)?;
        let value = match operand {
            Operand::Literal(value) => value,
            Operand::Fixed(width) => self.fixed(width)?,
            Operand::Variable(width) => self.variable(width)?,
            Operand::Char6 => b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
                [self.fixed(6)? as usize]
                .into(),
            Operand::Array | Operand::Blob => return None,
        };
        self.operands.push(value);
        Some(())
    }

    fn width(&mut self, chunk: u32) -> Option<u32> {
        self.variable(chunk).filter(|&width| width <= 32).map(|width| width as u32)
    }

    fn fixed(&mut self, width: u32) -> Option<u64> {
        let end = self.bit + width as usize;
        let bytes = self.bytes.get(self.bit / 8..end.div_ceil(8))?;
        let word =
            bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)) >> (self.bit % 8);
        self.bit = end;
        Some(word & ((1 << width) - 1))
    }

    /// Chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: u32) -> Option<u64> {
        let Some(payload) = width.checked_sub(1) else { return Some(0) };
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << payload) - 1)).checked_shl(shift)?;
            if chunk >> payload == 0 {
                return Some(value);
            }
            shift += payload;
        }
    }
}

pub struct BitWriter {
    bytes: Vec<u8>,
    bit: usize,
}

impl BitWriter {
    /// Starts with the first `bit` bits of `bytes`.
    pub fn continuing(bytes: &[u8], bit: usize) -> Self {
        let mut writer = Self { bytes: Vec::with_capacity(bytes.len() + 8), bit: bit / 8 * 8 };
        writer.bytes.extend(&bytes[..bit / 8]);
        writer.fixed(bytes[bit / 8].into(), (bit % 8) as u32);
        writer
    }

    pub fn record(&mut self, code_width: u32, code: u64, operands: &[u64]) {
        self.fixed(UNABBREVIATED, code_width);
        [code, operands.len() as u64]
            .iter()
            .chain(operands)
            .for_each(|&value| self.variable6(value));
    }

    pub fn end_block(mut self, code_width: u32) -> Vec<u8> {
        self.fixed(END_BLOCK, code_width);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        self.bytes
    }

    fn variable6(&mut self, mut value: u64) {
        while value >= 32 {
            self.fixed(value | 32, 6);
            value >>= 5;
        }
        self.fixed(value, 6);
    }

    fn fixed(&mut self, value: u64, width: u32) {
        for index in 0..width {
            self.bytes.resize(self.bit / 8 + 1, 0);
            self.bytes[self.bit / 8] |= ((value >> index) as u8 & 1) << (self.bit % 8);
            self.bit += 1;
        }
    }
}

/// Whether `text` may be among the operands of an unabbreviated record, which is how LLVM writes
/// assembly. Looking for its bits at each offset is far quicker than decoding every function.
pub fn contains_unabbreviated(bytes: &[u8], text: &str) -> bool {
    (0..8).any(|offset| {
        let mut writer = BitWriter::continuing(&[0], offset);
        text.bytes().for_each(|byte| writer.variable6(byte.into()));
        memchr::memmem::find(bytes, &writer.bytes[usize::from(offset > 0)..writer.bit / 8])
            .is_some()
    })
}
