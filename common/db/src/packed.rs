//! Values stored end to end. A value costs nine bytes and no allocation of its own, where a `Value` costs 32 and one.

use crate::ValueRef;
use std::ops::Range;

#[derive(Clone, Copy)]
enum Tag {
    Null,
    Bool,
    Int,
    Number,
    Text,
    Bytes,
}

/// Where each of the pieces in a buffer ends.
#[derive(Clone, Default)]
struct Ends(Vec<usize>);

impl Ends {
    /// Tells the new piece's number.
    fn add(&mut self, end: usize) -> i64 {
        self.0.push(end);
        self.0.len() as i64 - 1
    }

    #[inline]
    fn of(&self, piece: i64) -> Range<usize> {
        let piece = piece as usize;
        piece.checked_sub(1).map_or(0, |before| self.0[before])..self.0[piece]
    }
}

#[derive(Clone, Default)]
pub(crate) struct Packed {
    tags: Vec<Tag>,
    /// The value itself, or the number of its piece of `text` or `bytes`.
    slots: Vec<i64>,
    text: String,
    text_ends: Ends,
    bytes: Vec<u8>,
    byte_ends: Ends,
}

impl Packed {
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    /// No fewer bytes than its values count for.
    pub fn size(&self) -> usize {
        8 * self.len() + self.text.len() + self.bytes.len()
    }

    #[inline]
    fn store_text(&mut self, text: &str) -> i64 {
        self.text.push_str(text);
        self.text_ends.add(self.text.len())
    }

    #[inline]
    fn store(&mut self, value: ValueRef<'_>) -> (Tag, i64) {
        match value {
            ValueRef::Null => (Tag::Null, 0),
            ValueRef::Bool(flag) => (Tag::Bool, flag.into()),
            ValueRef::Int(number) => (Tag::Int, number),
            ValueRef::Number(digits) => (Tag::Number, self.store_text(digits)),
            ValueRef::Text(text) => (Tag::Text, self.store_text(text)),
            ValueRef::Bytes(bytes) => {
                self.bytes.extend_from_slice(bytes);
                (Tag::Bytes, self.byte_ends.add(self.bytes.len()))
            }
        }
    }

    #[inline]
    pub fn push(&mut self, value: ValueRef<'_>) {
        let (tag, slot) = self.store(value);
        self.tags.push(tag);
        self.slots.push(slot);
    }

    /// The room of the old value is not used again.
    pub fn set(&mut self, at: usize, value: ValueRef<'_>) {
        (self.tags[at], self.slots[at]) = self.store(value);
    }

    /// Cuts it short, or fills it with NULL.
    pub fn resize(&mut self, length: usize) {
        self.tags.resize(length, Tag::Null);
        self.slots.resize(length, 0);
    }

    #[inline]
    pub fn get(&self, at: usize) -> ValueRef<'_> {
        let slot = self.slots[at];
        match self.tags[at] {
            Tag::Null => ValueRef::Null,
            Tag::Bool => ValueRef::Bool(slot != 0),
            Tag::Int => ValueRef::Int(slot),
            Tag::Number => ValueRef::Number(&self.text[self.text_ends.of(slot)]),
            Tag::Text => ValueRef::Text(&self.text[self.text_ends.of(slot)]),
            Tag::Bytes => ValueRef::Bytes(&self.bytes[self.byte_ends.of(slot)]),
        }
    }
}
