//! LLVM's bitstream container: nested blocks of records. `None` always means damage.
//! The crates that read it do not tell where a record lies, which changing one needs.

use super::codes::MAGIC;
use foldhash::HashMap;
use std::ops::Range;
use std::rc::Rc;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

/// Holds abbreviations for other blocks, each run of them after a record that names the block.
const INFO_BLOCK: u64 = 0;
const SET_BLOCK_RECORD: u64 = 1;

/// How many bits one load gives, wherever in a byte it starts.
const AHEAD: usize = 56;
/// The top bit of each chunk of six among them.
const CONTINUED: u64 = 0o40_40_40_40_40_40_40_40_40;

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

/// In one array, because a file of a few thousand bytes defines dozens.
#[derive(Clone, Default)]
struct Abbreviations {
    operands: Vec<Operand>,
    ends: Vec<usize>,
}

impl Abbreviations {
    fn get(&self, number: usize) -> Option<&[Operand]> {
        let end = *self.ends.get(number)?;
        Some(&self.operands[number.checked_sub(1).map_or(0, |last| self.ends[last])..end])
    }

    fn define(&mut self, bits: &mut Bits<'_>) -> Option<()> {
        if self.ends.is_empty() {
            self.ends.reserve(16);
            self.operands.reserve(60);
        }
        for _ in 0..bits.variable(5)? {
            self.operands.push(match bits.fixed(1)? {
                1 => Operand::Literal(bits.variable(8)?),
                _ => match bits.fixed(3)? {
                    1 => Operand::Fixed(bits.width(5)?),
                    2 => Operand::Variable(bits.width(5)?),
                    3 => Operand::Array,
                    4 => Operand::Char6,
                    5 => Operand::Blob,
                    _ => return None,
                },
            });
        }
        self.ends.push(self.operands.len());
        Some(())
    }
}

/// The abbreviations that blocks start with, by their ids.
type Info = HashMap<u64, Rc<Abbreviations>>;

pub enum Entry<'a> {
    End,
    Block(u64, Box<Block<'a>>),
    /// Its code. The block holds its operands until the next entry.
    Record(u64),
}

#[derive(Clone)]
pub struct Block<'a> {
    bits: Bits<'a>,
    /// In bytes, after the word that holds its length.
    pub body: Range<usize>,
    pub code_width: u32,
    info: Option<Rc<Info>>,
    /// The abbreviations from the info block, which are numbered before the block's own.
    inherited: Option<Rc<Abbreviations>>,
    abbreviations: Abbreviations,
    pub operands: Vec<u64>,
    /// Where the last blob lies in the file.
    pub blob: Range<usize>,
    /// The bit at which the last record's operands start, unless it was abbreviated.
    operands_start: Option<usize>,
    /// The last record's trailing operands, if they were not decoded.
    pub skipped: Option<Skipped<'a>>,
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
            blocks.push((id, *block));
        }
        Some(blocks)
    }

    fn over(file: &'a [u8], body: Range<usize>) -> Option<Self> {
        Some(Self {
            bits: Bits::over(file, &body)?,
            operands_left: 64 * body.len(),
            body,
            code_width: 2,
            info: None,
            inherited: None,
            abbreviations: Abbreviations::default(),
            operands: Vec::new(),
            blob: 0..0,
            operands_start: None,
            skipped: None,
        })
    }

    pub fn position(&self) -> usize {
        self.bits.bit
    }

    pub fn file(&self) -> &'a [u8] {
        self.bits.bytes
    }

    /// The bit at which an operand of the last record starts, unless the record was abbreviated.
    pub fn position_of(&self, operand: usize) -> Option<usize> {
        let mut bits = Bits { bit: self.operands_start?, ..self.bits };
        bits.skip_variable6(operand).map(|()| bits.bit)
    }

    pub fn next(&mut self) -> Option<Entry<'a>> {
        self.next_decoding(|_| true)
    }

    /// Unless `decodes` accepts a record's code, its trailing operands may be left in `skipped`.
    pub fn next_decoding(&mut self, decodes: impl Fn(u64) -> bool) -> Option<Entry<'a>> {
        loop {
            match self.bits.fixed(self.code_width)? {
                END_BLOCK => return Some(Entry::End),
                ENTER_BLOCK => match self.enter()? {
                    (INFO_BLOCK, block) => self.info = Some(block.read_info()?.into()),
                    (id, block) => return Some(Entry::Block(id, Box::new(block))),
                },
                DEFINE_ABBREVIATION => self.abbreviations.define(&mut self.bits)?,
                UNABBREVIATED => return self.unabbreviated(decodes).map(Entry::Record),
                number => return self.abbreviated(number as usize - 4, decodes).map(Entry::Record),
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
        let (id, code_width) = (self.bits.variable(8)?, self.bits.width(4)?);
        self.bits.bit = self.bits.bit.next_multiple_of(32);
        let len = 4 * self.bits.fixed(32)? as usize;
        let body = self.bits.bit / 8..self.bits.bit / 8 + len;
        self.bits.bit = 8 * body.end;
        let block = Self {
            code_width,
            info: self.info.clone(),
            inherited: self.info.as_ref().and_then(|info| info.get(&id).cloned()),
            ..Self::over(self.bits.bytes, body)?
        };
        Some((id, block))
    }

    fn read_info(mut self) -> Option<Info> {
        let (mut info, mut block) = (Info::default(), None);
        loop {
            match self.bits.fixed(self.code_width)? {
                END_BLOCK => return Some(info),
                DEFINE_ABBREVIATION => {
                    Rc::make_mut(info.entry(block?).or_default()).define(&mut self.bits)?
                }
                UNABBREVIATED => {
                    if self.unabbreviated(|_| true)? == SET_BLOCK_RECORD {
                        block = self.operands.first().copied();
                    }
                }
                _ => return None,
            }
        }
    }

    fn unabbreviated(&mut self, decodes: impl Fn(u64) -> bool) -> Option<u64> {
        let (code, len) = (self.bits.variable(6)?, self.bits.variable(6)? as usize);
        self.operands_left = self.operands_left.checked_sub(len)?;
        self.operands.clear();
        self.operands_start = Some(self.bits.bit);
        let (mut bits, element) = (self.bits, Operand::Variable(6));
        self.skipped = (!decodes(code)).then_some(Skipped { bits, element, len });
        match self.skipped {
            None => bits.array(element, len, &mut self.operands)?,
            Some(_) => bits.skip_variable6(len)?,
        }
        self.bits = bits;
        Some(code)
    }

    fn abbreviated(&mut self, number: usize, decodes: impl Fn(u64) -> bool) -> Option<u64> {
        let abbreviation = match &self.inherited {
            Some(first) => {
                (first.get(number)).or_else(|| self.abbreviations.get(number - first.ends.len()))
            }
            None => self.abbreviations.get(number),
        };
        let (abbreviation, mut bits) = (abbreviation?, self.bits);
        self.operands_left = self.operands_left.checked_sub(abbreviation.len())?;
        self.operands.clear();
        (self.operands_start, self.skipped) = (None, None);
        let mut operands = abbreviation.iter().copied();
        let code = bits.scalar(operands.next()?)?;
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    let len = bits.variable(6)? as usize;
                    self.operands_left = self.operands_left.checked_sub(len)?;
                    match operands.next()? {
                        element @ Operand::Fixed(width)
                            if operands.len() == 0 && !decodes(code) =>
                        {
                            self.skipped = Some(Skipped { bits, element, len });
                            bits.advance(len * width as usize)?;
                        }
                        element => bits.array(element, len, &mut self.operands)?,
                    }
                }
                Operand::Blob => {
                    let len = bits.variable(6)? as usize;
                    let start = bits.bit.next_multiple_of(32) / 8;
                    bits.bytes.get(start..)?.get(..len)?;
                    self.blob = start..start + len;
                    bits.bit = (8 * self.blob.end).next_multiple_of(32);
                }
                scalar => self.operands.push(bits.scalar(scalar)?),
            }
        }
        self.bits = bits;
        Some(code)
    }
}

/// Operands that can be read later.
#[derive(Clone, Copy)]
pub struct Skipped<'a> {
    bits: Bits<'a>,
    element: Operand,
    len: usize,
}

impl Skipped<'_> {
    pub fn read(mut self, max_len: usize, to: &mut Vec<u64>) -> Option<()> {
        self.bits.array(self.element, self.len.min(max_len), to)
    }

    /// For operands that are bytes.
    pub fn read_text(mut self, to: &mut Vec<u8>) -> Option<()> {
        let end = to.len() + self.len;
        while to.len() < end {
            match self.element {
                // Moves eight characters apart at once: in halves, in quarters, and singly.
                Operand::Fixed(7) => {
                    let mut word = self.bits.ahead();
                    word = word & 0xfff_ffff | (word & 0xff_ffff_f000_0000) << 4;
                    word = word & 0x3fff_0000_3fff | (word & 0xfff_c000_0fff_c000) << 2;
                    word = word & 0x7f_007f_007f_007f | (word & 0x3f80_3f80_3f80_3f80) << 1;
                    to.extend_from_slice(&word.to_le_bytes());
                    self.bits.bit += AHEAD;
                }
                element => to.push(self.bits.scalar(element)? as u8),
            }
        }
        to.truncate(end);
        Some(())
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

    fn width(&mut self, chunk: u32) -> Option<u32> {
        self.variable(chunk).filter(|&width| width <= 32).map(|width| width as u32)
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
        let value = self.ahead() & ((1 << width) - 1);
        self.advance(width as usize).map(|()| value)
    }

    /// Most of a file is in arrays, so the commonest kind is read a word at a time.
    #[inline(always)]
    fn array(&mut self, element: Operand, len: usize, to: &mut Vec<u64>) -> Option<()> {
        if len < 8 {
            return (0..len).try_for_each(|_| self.scalar(element).map(|value| to.push(value)));
        }
        let start = to.len();
        to.resize(start + len, 0);
        let to = &mut to[start..];
        match element {
            Operand::Variable(6) => self.variable6s(to),
            _ => to.iter_mut().try_for_each(|slot| self.scalar(element).map(|it| *slot = it)),
        }
    }

    #[inline(always)]
    fn variable6s(&mut self, mut to: &mut [u64]) -> Option<()> {
        while !to.is_empty() {
            let word = self.ahead();
            let short = ((word & CONTINUED).trailing_zeros() as usize / 6).min(AHEAD / 6);
            let slots = to.split_off_mut(..short.min(to.len()))?;
            for (place, slot) in slots.iter_mut().enumerate() {
                *slot = word >> (6 * place) & 31;
            }
            self.advance(6 * slots.len())?;
            if let Some(slot) = to.split_off_first_mut() {
                *slot = self.variable(6)?;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn skip_variable6(&mut self, mut count: usize) -> Option<()> {
        while count > 0 {
            let mut ends = !self.ahead() & CONTINUED;
            if let Some(left @ 1..) = count.checked_sub(ends.count_ones() as usize) {
                count = left;
                self.advance(AHEAD / 6 * 6)?;
                continue;
            }
            (1..count).for_each(|_| ends &= ends - 1);
            return self.advance(ends.trailing_zeros() as usize + 1);
        }
        Some(())
    }

    /// The next `AHEAD` bits at least, with zeros for any beyond the end.
    #[inline(always)]
    fn ahead(&self) -> u64 {
        let rest = self.bytes.get(self.bit / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.bit % 8)
    }

    #[inline(always)]
    fn advance(&mut self, bits: usize) -> Option<()> {
        self.bit += bits;
        (self.bit <= 8 * self.bytes.len()).then_some(())
    }
}

/// Replaces an operand of an unabbreviated record. Both must be below 32.
pub fn overwrite_small(bytes: &mut [u8], bit: usize, value: u8) {
    for index in 0..6 {
        let (byte, place) = (&mut bytes[(bit + index) / 8], (bit + index) % 8);
        *byte = *byte & !(1 << place) | (value >> index & 1) << place;
    }
}

#[derive(Default)]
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
        for &value in [code, operands.len() as u64].iter().chain(operands) {
            self.variable6(value);
        }
    }

    /// `body` is what [`Self::end_block`] has given for a block whose codes have `inner_width` bits.
    pub fn block(&mut self, code_width: u32, id: u64, inner_width: u32, body: &[u8]) {
        self.fixed(ENTER_BLOCK, code_width);
        self.fixed(id, 8);
        self.fixed(inner_width.into(), 4);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        self.bytes.extend((body.len() as u32 / 4).to_le_bytes().iter().chain(body));
        self.bit = 8 * self.bytes.len();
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
        let (start, mut bits) = (self.bit / 8, (value & ((1 << width) - 1)) << (self.bit % 8));
        self.bit += width as usize;
        self.bytes.resize(self.bit.div_ceil(8), 0);
        for byte in &mut self.bytes[start..] {
            *byte |= bits as u8;
            bits >>= 8;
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn an_array_is_read_and_skipped_as_its_elements_are_one_by_one(
            bytes in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..48),
            bit in 0..8usize,
            len in 1..40usize,
        ) {
            for element in [Operand::Variable(6), Operand::Fixed(7), Operand::Fixed(8)] {
                let [mut single, mut whole, mut skipped] = [Bits { bytes: &bytes, bit }; 3];
                let expected: Option<Vec<_>> = (0..len).map(|_| single.scalar(element)).collect();
                let mut found = Vec::new();
                let found = whole.array(element, len, &mut found).map(|()| (found, whole.bit));
                prop_assert_eq!(&found, &expected.map(|values| (values, single.bit)));
                let Some((values, end)) = found else { continue };
                let mut text = Vec::new();
                Skipped { bits: skipped, element, len }.read_text(&mut text);
                prop_assert!(text.iter().copied().eq(values.iter().map(|&value| value as u8)));
                if let Operand::Variable(_) = element {
                    prop_assert_eq!(skipped.skip_variable6(len).map(|()| skipped.bit), Some(end));
                }
            }
        }
    }
}
