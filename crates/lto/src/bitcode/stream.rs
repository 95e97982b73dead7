//! LLVM's bitstream container: nested blocks of records. `None` always means damage.
//! The crates that read it do not tell where a record lies, which changing one needs.

use super::MAGIC;
use std::ops::Range;
use std::rc::Rc;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

/// Holds abbreviations for other blocks, each run of them after a record that names the block.
const INFO_BLOCK: u64 = 0;
const SET_BLOCK_RECORD: u64 = 1;

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

type Abbreviation = Rc<[Operand]>;

pub enum Entry<'a> {
    End,
    Block(u64, Block<'a>),
    /// Its code. The block holds its operands until the next entry.
    Record(u64),
}

pub struct Block<'a> {
    bits: Bits<'a>,
    /// In bytes, after the word that holds its length.
    pub body: Range<usize>,
    pub code_width: u32,
    abbreviations: Vec<Abbreviation>,
    /// Those that blocks within this one start with, by the block's id.
    inherited: Rc<[(u64, Abbreviation)]>,
    pub operands: Vec<u64>,
    /// Where the last blob lies in the file.
    pub blob: Range<usize>,
    /// Literals take no space, so only this bounds the work that a small block can ask for.
    operands_left: usize,
}

impl<'a> Block<'a> {
    pub fn top_level(bytes: &'a [u8]) -> Option<Vec<(u64, Self)>> {
        bytes.starts_with(MAGIC).then_some(())?;
        let (mut file, mut blocks) = (Self::over(bytes, MAGIC.len()..bytes.len())?, Vec::new());
        // Tools may pad the file with less than a block.
        while file.bits.bit / 8 + 8 < bytes.len() {
            let Entry::Block(id, block) = file.next()? else { return None };
            blocks.push((id, block));
        }
        Some(blocks)
    }

    fn over(file: &'a [u8], body: Range<usize>) -> Option<Self> {
        Some(Self {
            bits: Bits::over(file, &body)?,
            operands_left: 64 * body.len(),
            body,
            code_width: 2,
            abbreviations: Vec::new(),
            inherited: Rc::default(),
            operands: Vec::new(),
            blob: 0..0,
        })
    }

    pub fn position(&self) -> usize {
        self.bits.bit
    }

    pub fn file(&self) -> &'a [u8] {
        self.bits.bytes
    }

    pub fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            match self.bits.fixed(self.code_width)? {
                END_BLOCK => return Some(Entry::End),
                ENTER_BLOCK => match self.enter()? {
                    (INFO_BLOCK, block) => self.inherited = block.read_info()?.into(),
                    (id, block) => return Some(Entry::Block(id, block)),
                },
                DEFINE_ABBREVIATION => {
                    let abbreviation = self.abbreviation()?;
                    self.abbreviations.push(abbreviation);
                }
                UNABBREVIATED => return self.unabbreviated().map(Entry::Record),
                number => return self.abbreviated(number as usize - 4).map(Entry::Record),
            }
        }
    }

    /// The code of the next record in a block that holds no others, or `Some(None)` at its end.
    pub fn record(&mut self) -> Option<Option<u64>> {
        match self.next()? {
            Entry::Record(code) => Some(Some(code)),
            Entry::End => Some(None),
            Entry::Block(..) => None,
        }
    }

    /// The blob of the block's first record.
    pub fn first_blob(&mut self) -> Option<&'a [u8]> {
        self.record()??;
        self.bits.bytes.get(self.blob.clone())
    }

    /// The operands from `start` on, each of which is a byte.
    pub fn text(&self, start: usize) -> Vec<u8> {
        self.operands.iter().skip(start).map(|&byte| byte as u8).collect()
    }

    fn enter(&mut self) -> Option<(u64, Self)> {
        let (id, code_width) = (self.bits.variable(8)?, self.width(4)?);
        self.bits.bit = self.bits.bit.next_multiple_of(32);
        let len = 4 * self.bits.fixed(32)? as usize;
        let body = self.bits.bit / 8..self.bits.bit / 8 + len;
        self.bits.bit = 8 * body.end;
        self.operands_left = self.operands_left.checked_sub(self.inherited.len())?;
        let own = self.inherited.iter().filter(|(block, _)| *block == id);
        let block = Self {
            code_width,
            abbreviations: own.map(|(_, abbreviation)| abbreviation.clone()).collect(),
            inherited: self.inherited.clone(),
            ..Self::over(self.bits.bytes, body)?
        };
        Some((id, block))
    }

    fn read_info(mut self) -> Option<Vec<(u64, Abbreviation)>> {
        let (mut defined, mut block) = (Vec::new(), None);
        loop {
            match self.bits.fixed(self.code_width)? {
                END_BLOCK => return Some(defined),
                DEFINE_ABBREVIATION => defined.push((block?, self.abbreviation()?)),
                UNABBREVIATED => {
                    if self.unabbreviated()? == SET_BLOCK_RECORD {
                        block = self.operands.first().copied();
                    }
                }
                _ => return None,
            }
        }
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let operand = |block: &mut Self| {
            if block.bits.fixed(1)? == 1 {
                return block.bits.variable(8).map(Operand::Literal);
            }
            match block.bits.fixed(3)? {
                1 => block.width(5).map(Operand::Fixed),
                2 => block.width(5).map(Operand::Variable),
                3 => Some(Operand::Array),
                4 => Some(Operand::Char6),
                5 => Some(Operand::Blob),
                _ => None,
            }
        };
        (0..self.bits.variable(5)?).map(|_| operand(self)).collect()
    }

    fn unabbreviated(&mut self) -> Option<u64> {
        let code = self.bits.variable(6)?;
        self.operands.clear();
        self.array(Operand::Variable(6)).map(|()| code)
    }

    fn abbreviated(&mut self, number: usize) -> Option<u64> {
        let abbreviation = self.abbreviations.get(number)?.clone();
        self.operands_left = self.operands_left.checked_sub(abbreviation.len())?;
        self.operands.clear();
        let mut operands = abbreviation.iter().copied();
        let code = self.bits.scalar(operands.next()?)?;
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => self.array(operands.next()?)?,
                Operand::Blob => {
                    let len = usize::try_from(self.bits.variable(6)?).ok()?;
                    let start = self.bits.bit.next_multiple_of(32) / 8;
                    self.bits.bytes.get(start..)?.get(..len)?;
                    self.blob = start..start + len;
                    self.bits.bit = (8 * self.blob.end).next_multiple_of(32);
                }
                scalar => {
                    let value = self.bits.scalar(scalar)?;
                    self.operands.push(value);
                }
            }
        }
        Some(code)
    }

    fn array(&mut self, element: Operand) -> Option<()> {
        let len = usize::try_from(self.bits.variable(6)?).ok()?;
        self.operands_left = self.operands_left.checked_sub(len)?;
        // Most of a file is in arrays, so each common kind has a loop of its own.
        match element {
            Operand::Variable(6) => self.repeat(len, |bits| bits.variable(6)),
            Operand::Fixed(width) => self.repeat(len, |bits| bits.fixed(width)),
            _ => self.repeat(len, |bits| bits.scalar(element)),
        }
    }

    #[inline(always)]
    fn repeat(&mut self, len: usize, read: impl Fn(&mut Bits<'a>) -> Option<u64>) -> Option<()> {
        let mut bits = self.bits;
        for _ in 0..len {
            self.operands.push(read(&mut bits)?);
        }
        self.bits = bits;
        Some(())
    }

    fn width(&mut self, chunk: u32) -> Option<u32> {
        self.bits.variable(chunk).filter(|&width| width <= 32).map(|width| width as u32)
    }
}

/// A place in a file, from which to read.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    /// The file up to the end of what may be read.
    bytes: &'a [u8],
    bit: usize,
}

impl<'a> Bits<'a> {
    pub fn over(file: &'a [u8], part: &Range<usize>) -> Option<Self> {
        Some(Self { bytes: file.get(..part.end)?, bit: 8 * part.start })
    }

    /// Chunks of `width` bits, whose top bit says that another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u32) -> Option<u64> {
        let Some(payload) = width.checked_sub(1) else { return Some(0) };
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << payload) - 1)).checked_shl(shift)?;
            if chunk >> payload == 0 {
                return Some(value);
            }
            shift += payload.max(1);
        }
    }

    #[inline(always)]
    fn scalar(&mut self, operand: Operand) -> Option<u64> {
        const CHAR6: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Operand::Literal(value) => Some(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => self.fixed(6).map(|index| CHAR6[index as usize].into()),
            Operand::Array | Operand::Blob => None,
        }
    }

    #[inline(always)]
    fn fixed(&mut self, width: u32) -> Option<u64> {
        let (rest, end) = (self.bytes.get(self.bit / 8..)?, self.bit + width as usize);
        let word = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None if end > 8 * self.bytes.len() => return None,
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = word >> (self.bit % 8) & ((1 << width) - 1);
        self.bit = end;
        Some(value)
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

/// The whole bytes that `text` takes among the operands of an unabbreviated record, at each of the
/// eight offsets where it can start.
pub fn unabbreviated_forms(text: &str) -> impl Iterator<Item = Vec<u8>> {
    (0..8).map(move |offset| {
        let mut writer = BitWriter::continuing(&[0], offset);
        text.bytes().for_each(|byte| writer.variable6(byte.into()));
        writer.bytes[usize::from(offset > 0)..writer.bit / 8].to_vec()
    })
}
