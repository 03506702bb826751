//! What the IR module says about a function: its calling convention, its attributes and the module's flags.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The keyword attributes that are kept. A string of the same spelling is another attribute, which means nothing.
const KEYWORDS: [&str; 19] = [
    "alignstack",
    "minsize",
    "naked",
    "noredzone",
    "nounwind",
    "optnone",
    "optsize",
    "sanitize_address",
    "sanitize_hwaddress",
    "sanitize_memory",
    "sanitize_memtag",
    "sanitize_thread",
    "sanitize_type",
    "shadowcallstack",
    "speculative_load_hardening",
    "strictfp",
    "swiftasync",
    "swifterror",
    "uwtable",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    /// As the IR spells it; empty for the C convention.
    pub convention: String,
    /// Keywords such as `nounwind` have an empty value; `uwtable(sync)` has the value `sync`.
    values: Arc<BTreeMap<String, String>>,
    /// Each value is without its type or quotes.
    pub module_flags: Arc<BTreeMap<String, String>>,
    pub has_personality: bool,
    pub has_debug_info: bool,
    /// An argument or the result is a scalable vector, or holds one.
    pub has_scalable_signature: bool,
    pub argument_count: usize,
    /// Those of [`Attributes::TRACELESS_INTRINSICS`] that the function calls.
    pub intrinsics: Vec<&'static str>,
}

impl Attributes {
    /// Intrinsics that change llc's frame through state which its text omits.
    pub const TRACELESS_INTRINSICS: [&str; 3] =
        ["llvm.gcroot", "llvm.swift.async.context.addr", "llvm.call.preallocated.setup"];

    pub fn is_keyword(name: &str) -> bool {
        KEYWORDS.contains(&name)
    }

    pub fn add_keyword(&mut self, keyword: &str, argument: &str) {
        if Self::is_keyword(keyword) {
            Arc::make_mut(&mut self.values).insert(keyword.to_owned(), argument.to_owned());
        }
    }

    pub fn add_string(&mut self, key: &str, value: &str) {
        if !Self::is_keyword(key) {
            Arc::make_mut(&mut self.values).insert(key.to_owned(), value.to_owned());
        }
    }

    /// Most functions have the attributes of one group, and share its table.
    pub fn add_group(&mut self, group: &Attributes) {
        if self.values.is_empty() {
            self.values = Arc::clone(&group.values);
        } else {
            Arc::make_mut(&mut self.values).extend(BTreeMap::clone(&group.values));
        }
        self.has_personality |= group.has_personality;
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn module_flag(&self, key: &str) -> Option<&str> {
        self.module_flags.get(key).map(String::as_str)
    }

    /// The attribute, or else the module flag of the same name.
    pub fn own_or_inherited(&self, key: &str) -> Option<&str> {
        self.get(key).or_else(|| self.module_flag(key))
    }

    pub fn optimises_for_size(&self) -> bool {
        self.has("optsize") || self.has("minsize")
    }

    pub fn needs_unwind_table(&self) -> bool {
        self.has("uwtable") || !self.has("nounwind") || self.has_personality
    }

    /// Whether the table must be right at every instruction, and not just at calls.
    pub fn has_asynchronous_unwind_table(&self) -> bool {
        self.get("uwtable").is_some_and(|kind| kind != "sync")
    }

    pub fn needs_call_frame_information(&self) -> bool {
        self.needs_unwind_table() || self.has_debug_info
    }
}
