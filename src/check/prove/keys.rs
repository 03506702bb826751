//! Numbers for operations, shared by both versions. A *key* stands for an opcode with its constant operands.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type Key = u32;
pub type Words = SmallVec<[i64; 8]>;

/// Another way to write an operation: its key, and which of the original's inputs it takes in turn.
#[derive(Clone)]
pub struct Variant {
    pub key: Key,
    pub order: SmallVec<[u8; 4]>,
}

/// The keys that stand for no opcode.
pub const LOAD: Key = 0;
pub const STORE: Key = 1;
pub const LANDING: Key = 2;
const FIRST_FREE: usize = 3;

/// What the words of a key start with, where that is no opcode.
pub const SYMBOL: i64 = -1;
pub const ALIGN_DOWN: i64 = -2;
pub const SHIFT_RIGHT: i64 = -3;
pub const CALL_FRAME: i64 = -4;
pub const BIG_ENDIAN_LOAD: i64 = -5;
pub const SIGN_BITS: i64 = -6;

#[derive(Default)]
pub struct Keys {
    numbers: FxHashMap<Words, Key>,
    texts: FxHashMap<String, i64>,
    /// By key; absent until they have been looked for.
    variants: Vec<Option<Vec<Variant>>>,
}

impl Keys {
    pub fn key(&mut self, words: Words) -> Key {
        let next = (FIRST_FREE + self.numbers.len()) as Key;
        *self.numbers.entry(words).or_insert(next)
    }

    pub fn text(&mut self, text: &str) -> i64 {
        if let Some(&known) = self.texts.get(text) {
            return known;
        }
        let number = self.texts.len() as i64;
        self.texts.insert(text.to_owned(), number);
        number
    }

    pub fn knows_variants(&self, key: Key) -> bool {
        matches!(self.variants.get(key as usize), Some(Some(_)))
    }

    pub fn set_variants(&mut self, key: Key, variants: Vec<Variant>) {
        self.variants.resize(self.variants.len().max(key as usize + 1), None);
        self.variants[key as usize] = Some(variants);
    }

    /// The other ways to write the operation.
    pub fn variants(&self, key: Key) -> &[Variant] {
        self.variants.get(key as usize).and_then(Option::as_deref).unwrap_or_default()
    }
}
